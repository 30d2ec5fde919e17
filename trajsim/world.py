"""From the names that users give (scenario, data, split, suite) to a running engine."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch

from trajsim.checked import parse
from trajsim.data import cache
from trajsim.data.dataset import Dataset
from trajsim.data.recording import SPLITS, Recording
from trajsim.data.timeline import Timeline
from trajsim.engine.engine import Engine
from trajsim.engine.loop import Loop, View
from trajsim.engine.observation import Observation
from trajsim.engine.state import Episodes
from trajsim.engine.terrain import Terrain
from trajsim.episodes.mining import Miner
from trajsim.episodes.suite import Suite
from trajsim.errors import InputError, check_choice, check_count
from trajsim.predictor import Predictor, Task
from trajsim.scenario import DEMO, Scenario, load_scenario
from trajsim.settings import RewardWeights, Settings
from trajsim.tensors import to_device

SUITES = ("hard", "all", "mix")
TRAFFIC = ("replay",)
NOTHING_HARD = "a blind robot meets nobody there, so use --suite all, or add busier recordings"
NO_EPISODE = "it needs longer recordings, or in a scenario file shorter [routes] or a faster robot"
MINING_CODE = (
    *(f"episodes/{name}.py" for name in ("filters", "mining", "suite", "trips")),
    *(f"engine/{name}.py" for name in ("contact", "dynamics", "noise", "route", "terrain")),
)


@dataclass(frozen=True, eq=False)
class World:
    """A scenario, one split of a dataset, and a suite of episodes in it."""

    scenario: Scenario
    settings: Settings  # the scenario's, with the user's changes
    dataset: Dataset
    split: str
    suite_name: str
    suite: Suite

    @classmethod
    def load(
        cls,
        scenario: str | Path | Scenario,
        data: str | Path = DEMO,
        split: str = "test",
        suite: str = "hard",
        *,
        traffic: str = "replay",
        neighbours: int | None = None,
        samples: int | None = None,
        forecast_every: int | None = None,
        reward: Mapping[str, float] | None = None,
    ) -> Self:
        check_choice("split", split, SPLITS)
        check_choice("suite", suite, SUITES)
        check_choice("traffic", traffic, TRAFFIC)
        scenario = load_scenario(scenario)
        weights = parse(
            RewardWeights, {**asdict(scenario.settings.reward), **(reward or {})}, "reward"
        )
        settings = replace(scenario.settings, reward=weights)
        for name, value, most in (
            ("neighbours", neighbours, 256),
            ("samples", samples, 256),
            ("forecast_every", forecast_every, settings.stride * settings.forecast.future // 2),
        ):
            if value is not None:
                check_count(name, value, most=most)
                settings = replace(settings, **{name: int(value)})  # type: ignore[arg-type]
        dataset = scenario.load(data)
        return cls(
            scenario, settings, dataset, split, suite, _suite(scenario, dataset, split, suite)
        )

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @cached_property
    def recordings(self) -> list[Recording]:
        return self.dataset.split(self.split)

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline.of(self.recordings)

    @cached_property
    def episodes(self) -> Episodes:
        return self.suite.tensors(self.settings, self.recordings, self.timeline)

    def terrain(self, device: torch.device) -> Terrain:
        assert self.dataset.grids
        return Terrain(self.dataset.grids, self.settings.map, device)

    @property
    def task(self) -> Task:
        return self.scenario.task()._replace(samples=self.settings.samples)

    def loop(
        self,
        predictor: Predictor | None,
        view: Callable[[Observation], View],
        device: torch.device,
        *,
        compile: bool = False,
        history: bool = False,
        free_motion: bool = False,
    ) -> Loop[View]:
        settings = self.settings
        engine = Engine(
            settings,
            to_device(self.timeline, device),
            self.terrain(device),
            to_device(self.episodes, device),
            history=history or predictor is not None,
            free_motion=free_motion,
        )
        return Loop(engine, predictor, view, compile)


def suite_size(dataset: Dataset, split: str) -> int:
    if dataset.name == DEMO:
        return 1000 if split == "train" else 100
    return 10_000 if split == "train" else 500


def _suite(scenario: Scenario, dataset: Dataset, split: str, name: str) -> Suite:
    def mine() -> cache.Entry:
        if name == "mix":
            hard, easy = (_suite(scenario, dataset, split, part) for part in ("hard", "all"))
            both = Suite.join([hard, easy])
            suite = both.take(np.array(list({id: i for i, id in enumerate(both.ids)}.values())))
        elif mined := Miner(scenario, dataset, split, name == "hard").mine(size):
            suite = mined
        else:
            raise InputError(
                f"the {split} split of {dataset.name} gives no episode for the suite {name!r}; "
                + (NOTHING_HARD if name == "hard" else NO_EPISODE)
            )
        return suite.arrays(), {"ids": suite.ids}

    s, size = scenario.settings, suite_size(dataset, split)
    rules = (s.dt, s.forecast.dt, s.classes, s.robot, s.contact, s.map, s.route, s.episodes)
    code = cache.code_stamp(scenario.folder, *(cache.CORE / name for name in MINING_CODE))
    identity = (s.name, dataset.fingerprint, split, name, size)
    arrays, details = cache.cached("suite", identity, (rules, scenario.route_rules(), code), mine)
    return Suite(details["ids"], **arrays)
