"""The mined suites and the recorded agents' conduct, through the cache."""

import inspect
from dataclasses import replace
from pathlib import Path

import numpy as np

from trajsim._util import cache
from trajsim._util.errors import InputError
from trajsim.config.options import DEMO
from trajsim.config.settings import (
    Settings,
)
from trajsim.data.scenarios import load_dataset, load_scenario
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Dataset
from trajsim.dynamics.actuators import bare
from trajsim.dynamics.loading import behaviour
from trajsim.episodes import limits
from trajsim.episodes.mining import Miner
from trajsim.episodes.suite import Suite
from trajsim.interfaces.scenario import Scenario

HARDEST = 0.4  # of the usual number of episodes
NOTHING_HARD = "a blind robot meets nobody there, so use --suite all, or add busier recordings"
NO_EPISODE = "it needs longer recordings, or in a scenario file shorter [routes] or a faster robot"
MINING_CODE = (
    *("_util/noise.py", "_util/vectors.py", "data/paths.py", "data/routes.py"),
    *("datatypes", "dynamics", "engine", "episodes"),
)


def mined_suite(
    scenario: Scenario, settings: Settings, dataset: Dataset, split: str, name: str
) -> Suite:
    """The suite of this name, from the cache or mined now."""

    def mine() -> cache.Entry:
        if name == "mix":
            hard, easy = (
                mined_suite(scenario, settings, dataset, split, part) for part in ("hard", "all")
            )
            both = Suite.join([hard, easy])
            suite = both.take(np.array(list({id: i for i, id in enumerate(both.ids)}.values())))
        elif mined := Miner(scenario, settings, dataset, split, size).mine(name):
            suite = mined
        else:
            raise InputError(
                f"the {split} split of {dataset.name} gives no episode for the suite {name!r}; "
                + (NO_EPISODE if name == "all" else NOTHING_HARD)
            )
        return suite.arrays(), {"ids": suite.ids}

    if name == "hardest" and split != "train":
        raise InputError("the suite `hardest` is for the train split; elsewhere `hard` is as hard")
    s, size = settings, suite_size(dataset, split)
    size = max(round(HARDEST * size), 1) if name == "hardest" else size
    rules = (
        s.dt,
        s.forecast.dt,
        s.classes,
        s.bodies,
        s.other_robot or s.robot,
        s.contact,
        s.map,
        s.route,
        s.episodes,
        s.conduct,
        s.planning,
    )
    code = _mining_code(scenario)
    identity = (s.name, dataset.fingerprint, split, name, size, s.other_robot)
    arrays, details = cache.cached("suite", identity, (rules, scenario.route_rules(), code), mine)
    return Suite(details["ids"], **arrays)


def suite_size(dataset: Dataset, split: str) -> int:
    """The most episodes to mine for a suite of this split."""
    if dataset.name == DEMO:
        return 1000 if split == "train" else 100
    return 10_000 if split == "train" else 500


def count_episodes(name: str | Path) -> dict[str, int]:
    """The episodes of a scenario's `test` split: in the suite `all`, and at most in `hard`."""
    scenario = load_scenario(name)
    dataset = load_dataset(scenario, DEMO)
    if all(recording.split != "test" for recording in dataset.recordings):
        return {"all": 0, "hard": 0}
    miner = Miner(scenario, scenario.settings, dataset, "test", suite_size(dataset, "test"))
    return {suite: len(miner.mine(suite, rough=True) or ()) for suite in ("all", "hard")}


def owners_of(scenario: Scenario, dataset: Dataset) -> dict[str, Array]:
    """By split, the measures of conduct of the recorded agents whose routes a robot takes."""
    s = scenario.settings
    rules = s.dt, s.forecast.dt, s.classes, s.bodies, s.robot, s.contact, s.conduct
    traffic = s.reactions, s.planning, cache.code_stamp(cache.CORE / "traffic")
    stamp = rules, traffic, scenario.route_rules(), _mining_code(scenario)
    return cache.cached(
        "owners",
        (s.name, dataset.fingerprint),
        stamp,
        lambda: (limits.measure_owners(scenario, dataset), {}),
    )[0]


def mining_settings(own: Settings, run: Settings) -> Settings:
    """The scenario's settings with the run's robot, as far as that changes the episodes.

    Actuators do not, so that their effect shows on the same episodes. A robot with no `steer`
    cannot be driven blind, and keeps the scenario's.
    """
    robot = bare(run.robot)
    if not robot.steers:
        return own
    if run.other_robot and (drives := behaviour(robot, own.dt)) != behaviour(own.robot, own.dt):
        return replace(own, robot=robot, contact=run.contact, other_robot=drives)
    return replace(own, contact=run.contact)


def _mining_code(scenario: Scenario) -> str:
    """A stamp of the code that episodes depend on, the scenario's base classes included."""
    bases = (kind for kind in type(scenario).__mro__[1:] if kind.__module__.startswith("trajsim."))
    files = [Path(inspect.getfile(kind)) for kind in bases]
    return cache.code_stamp(scenario.folder, *files, *(cache.CORE / name for name in MINING_CODE))
