"""The Scenario interface: where recordings come from, and which routes they offer."""

import inspect
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from trajsim import registry
from trajsim.checked import parse
from trajsim.data import cache
from trajsim.data.dataset import Contents, Dataset, cached_dataset, locate
from trajsim.data.layout import Photo
from trajsim.data.provenance import Sources
from trajsim.data.recording import Array, Recording
from trajsim.errors import InputError
from trajsim.predictor import Task
from trajsim.registry import SCENARIO_FILE
from trajsim.settings import Settings

if TYPE_CHECKING:
    from trajsim.viewer.look import Look

DEMO = "demo"


class Leg(NamedTuple):
    """A piece of a recorded track that a robot can be asked to travel."""

    recording: Recording
    rows: slice
    goal_heading: float = 0.0  # radians, where the rules ask for one


class Scenario(ABC):
    """A folder with a `scenario.toml` and a subclass of this. The engine sees only its data."""

    @cached_property
    def folder(self) -> Path:
        return Path(inspect.getfile(type(self))).parent

    @cached_property
    def settings(self) -> Settings:
        path = self.folder / SCENARIO_FILE
        return parse(Settings, tomllib.loads(path.read_text(encoding="utf-8")), path)

    @abstractmethod
    def files(self, folder: Path) -> list[Path]:
        """Every file that `read` depends on."""

    @abstractmethod
    def read(self, folder: Path) -> Contents:
        """Cleaned recordings at the scenario's step, split, with their layouts."""

    @abstractmethod
    def generate(self, rng: np.random.Generator) -> Contents:
        """Demo traffic, in the same form as `read` gives."""

    @abstractmethod
    def legs(self, dataset: Dataset, recording: Recording) -> Iterable[Leg]:
        """The routes that this recording offers."""

    def waypoints(self, dataset: Dataset, layout: int, leg: Leg) -> Array | None:
        """(W, D) metres, ending at the goal; None if the leg cannot be travelled in this layout."""
        return leg.recording.position[leg.rows][-1:]

    def admits(self, recording: Recording, steps: Array, legs: Sequence[Leg]) -> Array:
        """Whether each leg may be inserted into the recording at the matching step."""
        return np.ones(len(steps), dtype=bool)

    def route_rules(self) -> object:
        """Whatever routes depend on beside code and settings, so that suites notice a change."""
        return None

    def look(self) -> "Look":
        """How it is drawn. Import it here, so that pygame loads only for those who draw."""
        from trajsim.viewer.look import Look

        return Look()

    def photo(self, data: str | Path, recording: str) -> Photo | None:
        """A picture of the place from above, if the dataset is at hand and has one."""
        return None

    def task(self) -> Task:
        """What a predictor does in this scenario's loop."""
        s, dimensions = self.settings, self.settings.robot.dimensions
        return Task(s.name, s.forecast, dimensions, tuple(s.classes), s.wind, s.samples, s.symmetry)

    def load(self, data: str | Path = DEMO) -> Dataset:
        settings = self.settings
        identity, code = (settings.name, settings.dt), cache.code_stamp(self.folder)
        if data == DEMO:
            rng = np.random.default_rng(0)
            return cached_dataset(
                DEMO, identity, code, lambda: self.generate(rng), settings.map.cell
            )
        folder = locate(data, settings.dataset)
        files = self.files(folder)
        if not files:
            raise InputError(
                f"{folder} holds no {settings.name} recordings; it must be laid out like the "
                f"dataset {settings.dataset!r} (see docs/data.md). Other tracks need "
                "`trajsim data import`"
            )
        stamp = (code, cache.files_stamp(files))
        return cached_dataset(
            str(data),
            (identity, folder),
            stamp,
            lambda: self.read(folder),
            settings.map.cell,
            Sources(files, folder, settings.dataset),
        )


def scenario_file(name: str | Path) -> Path | None:
    """The file that this stands for, given as itself or its folder. A built-in name wins."""
    path = Path(name).expanduser()
    if name in registry.SCENARIOS:
        return None
    if path.suffix.lower() == ".toml":
        return path
    return path / SCENARIO_FILE if (path / SCENARIO_FILE).is_file() else None


def load_scenario(scenario: str | Path | Scenario) -> Scenario:
    if isinstance(scenario, Scenario):
        return scenario
    if path := scenario_file(scenario):
        return registry.load(registry.OWN_SCENARIO)(path)
    if ":" not in str(scenario) and scenario not in registry.SCENARIOS:
        raise InputError(
            f"unknown scenario {str(scenario)!r}; choose from {', '.join(registry.SCENARIOS)}, "
            "or give a scenario file that `trajsim data import` wrote"
        )
    return registry.find("scenario", str(scenario), registry.SCENARIOS)()


def scenario_to_draw(settings: Settings) -> Scenario:
    """That of a saved run. Unless it is built in, it is drawn as any site is.

    The scenario's file or class may be gone, and a run must not choose which code is imported.
    """
    if settings.name in registry.SCENARIOS:
        return load_scenario(settings.name)
    return registry.load(registry.OWN_SCENARIO)(Path(SCENARIO_FILE), settings)
