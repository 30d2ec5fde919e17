"""`World`: the settings, recordings and episodes that a set of options names."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import torch
from shapely import Geometry

from trajsim._util import cache
from trajsim._util.errors import InputError, check_choice, check_count, check_unused
from trajsim._util.trees import to_device
from trajsim._util.validation import parse
from trajsim._util.vectors import bearing
from trajsim.config.options import DEMO, SUITES, Chosen, EnvOptions, Options
from trajsim.config.settings import (
    GRID_CELLS,
    LIDAR_RAYS,
    MapRules,
    RewardWeights,
    Sensing,
    Settings,
)
from trajsim.data import leakage
from trajsim.data.scenarios import load_dataset, load_scenario
from trajsim.datatypes.dataset import Dataset
from trajsim.datatypes.layout import Layout, bake
from trajsim.datatypes.recording import SPLITS, Recording
from trajsim.datatypes.route import Route
from trajsim.datatypes.state import Episodes
from trajsim.datatypes.terrain import Terrain
from trajsim.datatypes.timeline import Timeline
from trajsim.dynamics.loading import with_robot
from trajsim.engine.engine import Engine
from trajsim.episodes import limits, standard
from trajsim.episodes.encounters import Crowds, Paths
from trajsim.episodes.mined import mined_suite, mining_settings, owners_of
from trajsim.episodes.perturbations import MARK, PerturbedSuite, original
from trajsim.episodes.scripts import is_scripted, read_scripts
from trajsim.episodes.staging import staged
from trajsim.episodes.suite import Suite, time_limit
from trajsim.episodes.tags import tags_of
from trajsim.interfaces.predictor import Task
from trajsim.interfaces.scenario import Scenario
from trajsim.traffic.learned import Learned
from trajsim.traffic.loading import load_traffic

MAX_LATENCY = 50  # steps


@dataclass(frozen=True, eq=False)
class World:
    """A scenario, one split of a dataset, and a suite of episodes in it."""

    scenario: Scenario
    settings: Settings  # the scenario's, with the user's changes
    dataset: Dataset
    split: str
    suite_name: str
    suite: Suite
    traffic: Any = "replay"  # as the option of that name
    perturbed: PerturbedSuite | None = None  # if the suite has recordings of its own

    @classmethod
    def load(cls, options: Options) -> Self:
        """The world that the options name. By default it is the `hard` suite of `test`."""
        split, suite, traffic = options.split or "test", options.suite or "hard", options.traffic
        check_choice("split", split, SPLITS)
        load_traffic(traffic)
        is_written = suite == standard.NAME or is_scripted(suite)
        if not is_written and suite not in SUITES and not Path(str(suite)).expanduser().is_file():
            files = "a TOML file of episodes", "a file from trajsim stress"
            check_choice("suite", str(suite), [*SUITES, standard.NAME, *files])
        scenario = load_scenario(options.scenario)
        settings = settings_for(scenario.settings, options)
        if suite in SUITES:
            dataset, name = load_dataset(scenario, options.data), str(suite)
            owners = owners_of(scenario, dataset)
            own, settings = (limits.with_limits(s, owners) for s in (scenario.settings, settings))
            mined = mined_suite(scenario, mining_settings(own, settings), dataset, split, name)
            return cls(scenario, settings, dataset, split, name, mined, traffic)
        if is_written:
            dataset = load_dataset(scenario, options.data)
            settings = limits.with_limits(settings, owners_of(scenario, dataset))
            scripts = (
                read_scripts(suite)
                if is_scripted(suite)
                else standard.standard_scripts(scenario, settings)
            )
            made = staged(settings, scripts, dataset, split)
            place = scenario, settings, dataset, split, suite_name(suite)
            return cls(*place, made.suite, traffic).with_perturbed(made).checked_and_tagged()
        perturbed, origin = PerturbedSuite.load(Path(str(suite)).expanduser())
        if (origin.scenario, origin.dt) != (settings.name, settings.dt):
            raise InputError(f"{suite} is a suite of {origin.scenario}, at steps of {origin.dt} s")
        if options.split != origin.split:
            check_unused(
                {"split": options.split}, f"on {suite}, whose episodes are {origin.split}'s"
            )
        dataset = load_dataset(scenario, origin.data if options.data == DEMO else options.data)
        world = cls(
            scenario,
            limits.with_limits(settings, owners_of(scenario, dataset)),
            dataset,
            origin.split,
            str(suite),
            perturbed.suite,
            traffic,
        ).with_perturbed(perturbed)
        # A dataset may have gained further maps since.
        if all(
            _maps(dataset.layouts[:n]) != origin.maps for n in range(len(dataset.layouts), 0, -1)
        ):
            raise InputError(f"{suite} was made on other maps than those of {dataset.name}")
        return world

    def with_traffic(self, traffic: Any) -> Self:
        """The same episodes among other traffic."""
        load_traffic(traffic)
        return replace(self, traffic=traffic)

    def with_perturbed(self, perturbed: PerturbedSuite) -> Self:
        """The same world, with a perturbed suite and its recordings in place of its own."""
        settings = self.settings
        if perturbed.layouts:  # open ground has no island to go round
            settings = replace(settings, conduct=replace(settings.conduct, wrong_way=None))
        return replace(self, settings=settings, suite=perturbed.suite, perturbed=perturbed)

    def with_episodes(self, chosen: Chosen) -> Self:
        """The same world with only these episodes. One that is listed twice is there twice."""
        return (
            self
            if chosen is None
            else replace(self, suite=self.suite.take(self.suite.places(chosen)))
        )

    def checked_and_tagged(self) -> Self:
        """With the tags of its scripted episodes. One that starts amiss raises InputError."""
        suite, episodes, settings = self.suite, self.episodes, self.settings
        crowds, start, steps = (
            Crowds(settings, self.timeline),
            episodes.start,
            torch.tensor(suite.duration),
        )
        ends = torch.stack([start.position, Route(episodes.route).goal], 1)
        is_inside = (self.terrain().clearance(episodes.layout, ends) >= 0).all(1)
        for row in (~is_inside).nonzero()[:, 0].tolist():
            raise InputError(f"episode {suite.ids[row]}: its start or its goal is out of bounds")
        moves = episodes.recorded.diff(dim=1)
        heading = bearing(torch.cat([moves[:, :1], moves], 1))
        paths = Paths(episodes.recorded, heading, steps, episodes.frame, episodes.hidden)
        for row in (crowds.first_contact(paths) == 0).nonzero()[:, 0].tolist():
            raise InputError(f"episode {suite.ids[row]}: the robot starts in a collision")
        assert self.perturbed
        tagged = replace(suite, tags=tags_of(crowds, paths))
        return self.with_perturbed(self.perturbed._replace(suite=tagged))

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @cached_property
    def suite_fingerprint(self) -> str:
        """A hash of the episodes' ids; or of all that they hold, if they were written by hand."""
        if not self.perturbed or any(MARK in id for id in self.suite.ids):
            return self.suite.fingerprint
        suite, names = self.suite, [recording.name for recording in self.recordings]
        return cache.fingerprint(
            names, _maps(self.layouts), suite.route, suite.velocity, suite.duration, suite.recorded
        )

    @cached_property
    def recordings(self) -> list[Recording]:
        """The recordings that the episodes run in: the split's, or a perturbed suite's own."""
        return self.perturbed.recordings if self.perturbed else self.dataset.split(self.split)

    @property
    def is_on_site(self) -> bool:
        """Whether its episodes are on the dataset's maps, and not on open ground."""
        return not (self.perturbed and self.perturbed.layouts)

    @property
    def layouts(self) -> Sequence[Layout]:
        """The maps that its recordings number."""
        return (self.perturbed and self.perturbed.layouts) or self.dataset.layouts

    @property
    def maps(self) -> str:
        """A fingerprint of where the robot may go."""
        return _maps(self.dataset.layouts)

    @cached_property
    def recorded_clean_share(self) -> float | None:
        """The share of the split's legs in which their owners broke no rule; None with no leg."""
        measured = owners_of(self.scenario, self.dataset).get(self.split)
        return None if measured is None else limits.clean_share(self.settings, measured)

    @cached_property
    def timeline(self) -> Timeline:
        """The recordings as dense tensors, on the CPU."""
        ends = self.suite.start + time_limit(self.settings, self.suite.duration)
        least = int(ends.max()) + 1 if self.perturbed else 0
        return Timeline.of(self.recordings, least, self.settings.class_boxes)

    @cached_property
    def episodes(self) -> Episodes:
        """The suite as tensors, on the CPU."""
        return self.suite.tensors(self.settings, self.recordings, self.timeline)

    def terrain(self, device: torch.device | str = "cpu") -> Terrain:
        """Its maps on a device. The latest are cached."""
        if self.is_on_site:
            return terrain_of(self.dataset, self.settings.map, torch.device(device))
        shapes = tuple(layout.free for layout in self.layouts)
        return _open_terrain(shapes, self.settings.map, torch.device(device))

    @property
    def task(self) -> Task:
        """The predictor's task in this world, with its number of samples."""
        return self.scenario.task()._replace(samples=self.settings.samples)

    def check_unseen(self, model: object, name: str) -> None:
        """Refuse a predictor or a policy that has learned from the traffic of these episodes."""
        if self.dataset.name != DEMO and self.split != "train":
            leakage.check_other_cuts(model, name, self.settings.dataset, self.settings.name)
        spans = self._perturbed_spans() if self.perturbed and self.dataset.scenes else None
        leakage.check_unseen(model, name, self.dataset, self.split, spans or None)

    def _perturbed_spans(self) -> list[leakage.Span]:
        """The spans of the source recordings that a perturbed suite holds, read from its ids.

        A suite file keeps its traffic however the splits change.
        """
        spans, dt = [], self.settings.dt
        for id, copy, steps in zip(
            self.suite.ids, self.recordings, self.suite.duration.tolist(), strict=True
        ):
            name = original(copy.name)
            if start := re.match(rf"{re.escape(name)}@(\d+)", id):
                spans.append(leakage.Span(name, int(start[1]) * dt, (int(start[1]) + steps) * dt))
        return spans

    def engine(self, device: torch.device, *, history: bool, free_motion: bool = False) -> Engine:
        """An engine for these episodes; see `Engine` for the arguments."""
        traffic = load_traffic(self.traffic)
        return Engine(
            self.settings,
            to_device(self.timeline, device),
            self.terrain(device),
            to_device(self.episodes, device),
            traffic,
            self.layouts,
            history=history or isinstance(traffic, Learned),
            free_motion=free_motion,
        )


def check_forecast_options(runs: Sequence[Options]) -> None:
    """Refuse options about forecasts, unless one of these runs has a predictor to use them."""
    if not any(
        each.predictor not in (None, "none") or isinstance(load_traffic(each.traffic), Learned)
        for each in runs
    ):
        unused = {"samples": runs[0].samples, "forecast_every": runs[0].forecast_every}
        check_unused(unused, "with no predictor")


def settings_for(settings: Settings, options: Options) -> Settings:
    """A scenario's settings, with the changes that the options ask for."""
    weights = asdict(settings.reward)
    if isinstance(options, EnvOptions):
        for name, term in (options.reward or {}).items():
            if not callable(term) or name in weights:
                weights[name] = 0.0 if callable(term) else term
    sensed = {**asdict(settings.sensing), **(options.sensing or {})}
    blocks = getattr(options, "observation", None)
    for name, usual in (("lidar", LIDAR_RAYS), ("grid", GRID_CELLS)):
        if isinstance(blocks, list | tuple) and name in blocks and sensed[name] is None:
            sensed[name] = usual
    sensing = parse(Sensing, sensed, "sensing")
    settings = replace(settings, reward=parse(RewardWeights, weights, "reward"), sensing=sensing)
    if settings.latency > MAX_LATENCY:
        raise InputError(f"sensing: latency: at most {MAX_LATENCY * settings.dt:g} s here")
    longest = settings.stride * settings.forecast.future // 2
    for name, most in {"neighbours": 256, "samples": 256, "forecast_every": longest}.items():
        if (value := getattr(options, name)) is not None:
            check_count(name, value, most=most)
            settings = replace(settings, **{name: int(value)})  # type: ignore[arg-type]
    return with_robot(settings, options.robot)


def _maps(layouts: Sequence[Layout]) -> str:
    return cache.fingerprint([layout.to_text()["free"] for layout in layouts])


@lru_cache(maxsize=2)
def terrain_of(dataset: Dataset, rules: MapRules, device: torch.device) -> Terrain:
    """A dataset's maps on a device. The latest are cached."""
    assert dataset.grids
    return Terrain(dataset.grids, rules, device)


@lru_cache(maxsize=2)
def _open_terrain(shapes: tuple[Geometry, ...], rules: MapRules, device: torch.device) -> Terrain:
    return Terrain(bake([Layout(shape) for shape in shapes], rules.cell), rules, device)


def suite_name(suite: object) -> str:
    """What outputs call the option `suite`."""
    return str(suite or "hard") if isinstance(suite, str | Path | None) else "scripts"
