"""From the names that users give (scenario, data, split, suite) to a running engine."""

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import torch

from trajsim.checked import parse
from trajsim.data import cache, leakage
from trajsim.data.dataset import Dataset
from trajsim.data.recording import SPLITS, Recording
from trajsim.data.timeline import Timeline
from trajsim.engine.accelerate import Compiling
from trajsim.engine.engine import Engine
from trajsim.engine.loop import Loop, View
from trajsim.engine.observation import Observation
from trajsim.engine.reactive import Reactive
from trajsim.engine.state import Episodes
from trajsim.engine.terrain import Terrain
from trajsim.engine.traffic import Replay, Steered
from trajsim.episodes.mining import Miner
from trajsim.episodes.suite import Suite, time_limit
from trajsim.episodes.variants import Variants, original
from trajsim.errors import InputError, check_choice, check_count
from trajsim.predictor import Predictor, Task, load_predictor
from trajsim.scenario import DEMO, Scenario, load_scenario
from trajsim.settings import MapRules, RewardWeights, Sensing, Settings
from trajsim.tensors import to_device

SUITES = ("hard", "all", "mix")
TRAFFIC = {"replay": Replay, "reactive": Reactive, "learned": Steered}
MAX_LATENCY = 50  # steps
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
    traffic: str = "replay"  # a mode; `learned:PREDICTOR` says which one drives
    variants: Variants | None = None  # if the suite has recordings of its own

    @classmethod
    def load(
        cls,
        scenario: str | Path | Scenario,
        data: str | Path = DEMO,
        split: str = "test",
        suite: str | Path = "hard",
        *,
        traffic: str = "replay",
        sensing: Mapping[str, float] | None = None,
        neighbours: int | None = None,
        samples: int | None = None,
        forecast_every: int | None = None,
        reward: Mapping[str, float] | None = None,
    ) -> Self:
        check_choice("split", split, SPLITS)
        _mode(traffic)
        if suite not in SUITES and not Path(suite).expanduser().is_file():
            check_choice("suite", str(suite), [*SUITES, "a file from trajsim stress"])
        scenario = load_scenario(scenario)
        weights = parse(
            RewardWeights, {**asdict(scenario.settings.reward), **(reward or {})}, "reward"
        )
        sensor = parse(Sensing, {**asdict(scenario.settings.sensing), **(sensing or {})}, "sensing")
        settings = replace(scenario.settings, reward=weights, sensing=sensor)
        if settings.latency > MAX_LATENCY:
            raise InputError(f"sensing: latency: at most {MAX_LATENCY * settings.dt:g} s here")
        for name, value, most in (
            ("neighbours", neighbours, 256),
            ("samples", samples, 256),
            ("forecast_every", forecast_every, settings.stride * settings.forecast.future // 2),
        ):
            if value is not None:
                check_count(name, value, most=most)
                settings = replace(settings, **{name: int(value)})  # type: ignore[arg-type]
        if suite in SUITES:
            dataset, name = scenario.load(data), str(suite)
            mined = _suite(scenario, dataset, split, name)
            return cls(scenario, settings, dataset, split, name, mined, traffic)
        variants, origin = Variants.load(Path(suite).expanduser())
        if (origin.scenario, origin.dt) != (settings.name, settings.dt):
            raise InputError(f"{suite} is a suite of {origin.scenario}, at steps of {origin.dt} s")
        dataset = scenario.load(origin.data if data == DEMO else data)
        world = cls(
            scenario, settings, dataset, origin.split, str(suite), variants.suite, traffic, variants
        )
        if world.maps != origin.maps:
            raise InputError(f"{suite} was made on other maps than those of {dataset.name}")
        return world

    def with_traffic(self, traffic: str) -> Self:
        _mode(traffic)
        return replace(self, traffic=traffic)

    def with_variants(self, variants: Variants) -> Self:
        return replace(self, suite=variants.suite, variants=variants)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @cached_property
    def recordings(self) -> list[Recording]:
        return self.variants.recordings if self.variants else self.dataset.split(self.split)

    @property
    def maps(self) -> str:
        """A fingerprint of where the robot may go."""
        return cache.fingerprint([layout.to_text()["free"] for layout in self.dataset.layouts])

    @cached_property
    def timeline(self) -> Timeline:
        ends = self.suite.start + time_limit(self.settings, self.suite.duration)
        return Timeline.of(self.recordings, int(ends.max()) + 1 if self.variants else 0)

    @cached_property
    def episodes(self) -> Episodes:
        return self.suite.tensors(self.settings, self.recordings, self.timeline)

    def terrain(self, device: torch.device | str = "cpu") -> Terrain:
        return _terrain(self.dataset, self.settings.map, torch.device(device))

    @property
    def task(self) -> Task:
        return self.scenario.task()._replace(samples=self.settings.samples)

    def check_unseen(self, model: object, name: str) -> None:
        """Refuse a predictor or a policy that has learned from the traffic of these episodes."""
        spans = self._variant_spans() if self.variants and self.dataset.scenes else None
        leakage.check_unseen(model, name, self.dataset, self.split, spans)

    def _variant_spans(self) -> list[leakage.Span]:
        """A suite file keeps its traffic however the splits change. Its ids say whence it came."""
        spans, dt = [], self.settings.dt
        for id, copy, steps in zip(
            self.suite.ids, self.recordings, self.suite.duration.tolist(), strict=True
        ):
            name = original(copy.name)
            if start := re.match(rf"{re.escape(name)}@(\d+)", id):
                spans.append(leakage.Span(name, int(start[1]) * dt, (int(start[1]) + steps) * dt))
        return spans

    def loop(
        self,
        predictor: Predictor | None,
        view: Callable[[Observation], View],
        device: torch.device,
        *,
        compile: Compiling = False,
        history: bool = False,
        free_motion: bool = False,
        single: bool = False,
    ) -> Loop[View]:
        mode, name = _mode(self.traffic)
        driver = load_predictor(name, self.task, device)
        if mode is Steered and (driver is None or driver.looks_ahead):
            raise InputError(f"{name} cannot drive traffic; name a predictor that forecasts")
        self.check_unseen(driver, f"the traffic's predictor {name}")
        engine = Engine(
            self.settings,
            to_device(self.timeline, device),
            self.terrain(device),
            to_device(self.episodes, device),
            history=history or predictor is not None or driver is not None,
            free_motion=free_motion,
            mode=mode,
        )
        return Loop(engine, predictor, view, compile, driver, single)


@lru_cache(maxsize=2)
def _terrain(dataset: Dataset, rules: MapRules, device: torch.device) -> Terrain:
    assert dataset.grids
    return Terrain(dataset.grids, rules, device)


def _mode(traffic: str) -> tuple[type[Replay], str | None]:
    """How the others move, and the predictor that drives them."""
    name, _, driver = str(traffic).partition(":")
    check_choice("traffic", name if name == "learned" else traffic, TRAFFIC)
    return TRAFFIC[name], (driver or "joint") if name == "learned" else None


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
