"""A checkpoint is never scored on rows that it learned from, however its scenario file changes."""

import shutil

import gymnasium as gym
import numpy as np
import pytest
from tables import walkers

import trajsim
from trajsim import InputError
from trajsim.agents.training import train as train_agent
from trajsim.config.options import Options
from trajsim.data.importing.create import import_files
from trajsim.data.importing.options import ImportOptions
from trajsim.episodes.perturbations import Origin, Perturbation, PerturbedSuite
from trajsim.episodes.world import World
from trajsim.predictors.training import train as train_predictor

BRIEF = {"steps": 2, "validations": 1, "validation_windows": 16}
SHARES = "train = 60", "val = 20"


def imported(folder, table):
    table.to_csv(folder.with_suffix(".csv"), index=False)
    import_files([folder.with_suffix(".csv")], folder, ImportOptions(rate=2.5, unit="m"))
    return folder / "scenario.toml"


def edited(site, folder, *changes):
    """A copy of the site elsewhere, with these (old, new) texts replaced."""
    path = shutil.copytree(site.parent, folder / "copy") / site.name
    for old, new in changes:
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))
    return path


def shares(train, val):
    return zip(SHARES, (f"train = {train}", f"val = {val}"), strict=True)


@pytest.fixture(scope="module", autouse=True)
def _small_suites():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("trajsim.episodes.mined.suite_size", lambda *_: 8)
        yield


@pytest.fixture(scope="module")
def site(tmp_path_factory, _small_suites):
    """With a predictor and a policy beside it."""
    folder = tmp_path_factory.mktemp("sites")
    path = imported(folder / "plaza", walkers(60, 120))
    train_predictor(
        "joint", str(path), folder / "predictor", start="joint", settings=BRIEF, progress=False
    )
    recipe = {
        "steps": 16,
        "rounds": 1,
        "envs": 2,
        "rollout": 8,
        "batch": 8,
        "validation_episodes": 2,
    }
    train_agent(path, folder / "policy", predictor=None, settings=recipe, progress=False)
    return path


def uses(site, scenario, split="test"):
    """Each way to score the checkpoints that were trained on the site."""
    predictor, policy = (site.parent.parent / name for name in ("predictor", "policy"))

    def evaluate(**options):
        options = {"agent": "blind", "predictor": None, "suite": "all"} | options
        return lambda: trajsim.evaluate(scenario, split=split, episodes=1, **options)

    return [
        lambda: trajsim.forecast(str(scenario), predictor=predictor, split=split, windows=4),
        evaluate(predictor=predictor, agent=lambda _: np.zeros(2)),
        evaluate(agent=policy),
        evaluate(traffic=f"learned:{predictor}"),
        lambda: gym.make(
            "trajsim/Scenario-v0", scenario=scenario, predictor=predictor, split=split, suite="all"
        ),
    ]


@pytest.mark.parametrize(
    ("train", "val", "split", "how"),
    [(20, 10, "test", "trained"), (60, 10, "test", "validated"), (40, 40, "val", "trained")],
)
def test_rows_that_were_learned_from_are_refused(site, tmp_path, train, val, split, how):
    for use in uses(site, edited(site, tmp_path, *shares(train, val)), split):
        with pytest.raises(InputError, match=f"was {how} on .* the {split} split"):
            use()


@pytest.mark.parametrize(
    ("changes", "split"),
    [([], "train"), ([], "val"), (list(shares(70, 15)), "test")],
)
def test_other_rows_are_scored_and_train_is_on_request(site, tmp_path, changes, split):
    obstacle = "obstacles = []", 'obstacles = ["POINT (5.5 5.5)"]'
    for use in uses(site, edited(site, tmp_path, obstacle, *changes), split):
        use()


def test_rows_are_known_when_imported_anew_and_others_are_not_mistaken_for_them(site, tmp_path):
    table = walkers(60, 120)
    shorter = imported(tmp_path / "shorter", table[table["frame"] < 150])
    with pytest.raises(InputError, match="was trained on"):
        uses(site, shorter)[0]()
    uses(site, imported(tmp_path / "another", walkers(30, 50)))[0]()


def test_fine_tuning_does_not_forget_what_came_before(site, tmp_path):
    scenario = str(edited(site, tmp_path, *shares(20, 20)))
    start = site.parent.parent / "predictor"
    train_predictor(
        "joint", scenario, tmp_path / "tuned", start=start, settings=BRIEF, progress=False
    )
    with pytest.raises(InputError, match="was trained on"):
        trajsim.forecast(scenario, predictor=tmp_path / "tuned", windows=4)


def test_a_suite_file_is_judged_by_its_own_traffic(site, tmp_path):
    world = World.load(Options(edited(site, tmp_path, *shares(10, 10)), suite="all"))
    first, change = int(world.suite.start.argmin()), Perturbation(0, 1, 0, 0, 1)
    origin = Origin(world.settings.name, world.settings.dt, "demo", "test", world.maps, {})
    perturbed = PerturbedSuite.of(world.settings, world.suite, world.recordings, [first], [change])
    perturbed.save(suite := tmp_path / "early.suite", origin)
    with pytest.raises(InputError, match="was trained on"):
        trajsim.evaluate(site, agent=site.parent.parent / "policy", predictor=None, suite=suite)
