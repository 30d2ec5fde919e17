"""Files written by a release open whole in every later one. Add samples; never rewrite them."""

from pathlib import Path

import pytest
from helpers import line, play, random_history, staged

import trajsim
from trajsim.data.scenarios import load_dataset, load_scenario
from trajsim.predictors import checkpoint
from trajsim.viewer import export, window
from trajsim.viewer.player import Player
from trajsim.viewer.playlists import Runs

STORED = Path(__file__).parent / "stored"


@pytest.fixture(params=["1", "2"])
def stored(request):
    return STORED / request.param


@pytest.mark.parametrize("name", ["1/run", "2/run", "2/run-with-checksums", "3/run", "4/run"])
def test_a_run_opens_plays_and_is_reported(name, tmp_path):
    run = trajsim.Run.load(STORED / name)
    trajsim.report([run, run], tmp_path / "report.html")
    assert run.episodes["error"].tolist() == [""] and len(run.detours) >= (
        run.summary["traffic"] != "replay"
    )
    assert run.summary["episodes"] == len(run.episodes) == 1
    clip = (player := Player(Runs([run]), window.surface((480, 320), None))).clip
    player.seek(clip.steps)
    assert clip.drives[0].struck in clip.crowd(clip.steps).id
    assert bool(clip.foresight(0) and clip.drives[0].plans) == (run.summary["agent"] == "mppi")
    assert export.picture(player).std() > 5


def test_a_run_that_was_scored_by_other_rules_is_not_compared():
    with pytest.raises(trajsim.InputError, match="scor"):
        trajsim.compare(STORED / "2/run", STORED / "3/run")


def test_a_predictor_still_forecasts_the_same(stored):
    model = checkpoint.load(stored / "predictor.safetensors")
    end = model.predict(random_history(model.task), 20, 6).position[0, 0, 0, -1]
    assert end.tolist() == pytest.approx([-1767.1, -1748.5, 553.3], abs=0.2)


def test_a_policy_still_acts_the_same(stored):
    world = staged("court", {5: (0, line((3, 1), (0, 0), 60))}, (0, 0), (3, 1), [(9, 0)])
    _, action, _ = next(play(world, stored / "policy.safetensors"))
    assert action[0].tolist() == pytest.approx([0.010915, 0.025476], abs=1e-5)


def test_a_scenario_file_and_its_tracks_open(stored):
    scenario = load_scenario(stored / "site" / "scenario.toml")
    dataset = load_dataset(scenario)
    assert (scenario.settings.name, list(scenario.settings.classes)) == ("own/site", ["pedestrian"])
    assert [len(recording) for recording in dataset.recordings] == [166, 55, 53]
    assert dataset.recordings[0].position[1] == pytest.approx([-3.77, -4.39], abs=1e-3)
    assert dataset.layouts[0].features["obstacles"].area == pytest.approx(1)


def test_a_suite_still_fails_the_planner_that_it_was_found_for(stored):
    suite = stored / "court.suite"
    run = trajsim.evaluate("court", agent="swerve", predictor=None, suite=suite)
    assert run.episodes["outcome"].tolist() == ["collision"]
