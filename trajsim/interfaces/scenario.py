"""The Scenario interface: where recordings come from, and which routes they offer."""

import inspect
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from trajsim._util.errors import InputError
from trajsim._util.validation import parse
from trajsim.config.registry import SCENARIO_FILE
from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Contents, Dataset
from trajsim.datatypes.layout import Photo
from trajsim.datatypes.recording import Recording
from trajsim.interfaces.predictor import Task

if TYPE_CHECKING:
    from trajsim.viewer.look import Look


class Leg(NamedTuple):
    """A piece of a recorded track that a robot can be asked to travel.

    Args:
        recording: The one that holds the track.
        rows: Its rows, from the start to the goal.
        goal_heading: The heading on arrival.
    """

    recording: Recording
    rows: slice
    goal_heading: float = 0.0  # radians, where the rules ask for one


class Scenario(ABC):
    """A source of recordings and routes: a subclass of this, with a `scenario.toml` beside it.

    The engine sees only its data.
    """

    @cached_property
    def folder(self) -> Path:
        """The folder of the file that defines the class."""
        return Path(inspect.getfile(type(self))).parent

    @cached_property
    def settings(self) -> Settings:
        """The settings in the `scenario.toml` beside the class."""
        if not (path := self.folder / SCENARIO_FILE).is_file():
            raise InputError(f"{type(self).__name__} needs its settings in {path}")
        return parse(Settings, tomllib.loads(path.read_text(encoding="utf-8")), path)

    def files(self, folder: Path) -> list[Path]:
        """Every file that `read` depends on; by default, all in the folder."""
        return sorted(filter(Path.is_file, folder.rglob("*")))

    def read(self, folder: Path) -> Contents:
        """Cleaned recordings at the scenario's step, split, with their layouts."""
        raise InputError(f"{self.settings.name} reads no recordings; leave out `data`")

    def generate(self, rng: np.random.Generator) -> Contents:
        """Demo traffic, in the same form as `read` gives."""
        raise InputError(f"{self.settings.name} has no demo traffic; give its recordings as `data`")

    @abstractmethod
    def legs(self, dataset: Dataset, recording: Recording) -> Iterable[Leg]:
        """The routes that this recording offers."""

    def waypoints(self, dataset: Dataset, layout: int, leg: Leg) -> Array | None:
        """(W, D) metres, ending at the goal; None if the leg cannot be travelled in its layout."""
        return leg.recording.position[leg.rows][-1:]

    def admits(self, recording: Recording, steps: Array, legs: Sequence[Leg]) -> Array:
        """Whether each leg may be inserted into the recording at the matching step."""
        return np.ones(len(steps), dtype=bool)

    def route_rules(self) -> object:
        """Whatever routes depend on beside code and settings, so that suites notice a change."""
        return None

    def site(self, recording: str) -> str:
        """The place that the recording of this name shows: an episode's tag `site`."""
        return self.settings.name

    def look(self) -> "Look | None":
        """Its own drawing style, if any. Import that here, so that pygame loads only if needed."""
        return None

    def photo(self, data: str | Path, recording: str) -> Photo | None:
        """A picture of the place from above, if the dataset is at hand and has one."""
        return None

    def task(self) -> Task:
        """What a predictor does in this scenario's loop."""
        s, dimensions = self.settings, self.settings.robot.dimensions
        return Task(s.name, s.forecast, dimensions, tuple(s.classes), s.wind, s.samples, s.symmetry)
