"""The Metric interface: one number for each finished episode."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from trajsim.datatypes.arrays import Array

if TYPE_CHECKING:
    from trajsim.config.settings import Settings


class OtherTracks(NamedTuple):
    """The N other agents that were in the scene during an episode."""

    id: Array  # (N,)
    kind: Array  # (N,) class names
    position: Array  # (N, T + 1, D) metres; NaN while one is absent


@dataclass(frozen=True, eq=False)
class Episode:
    """What really happened in one episode of T steps, in the world frame and in SI units."""

    id: str
    settings: "Settings"
    outcome: str  # success, collision, out_of_bounds, timeout or error
    position: Array  # (T + 1, D) metres, the robot's
    velocity: Array  # (T + 1, D) m/s
    heading: Array  # (T + 1,) radians
    extra: Array | None  # (T + 1, E) the further state of its Dynamics
    action: Array  # (T, A)
    reward: Array  # (T,)
    gap: Array  # (T,) metres to the nearest other during each step; infinite with nobody there
    time_to_collision: Array  # (T,) seconds at constant velocities; infinite if never
    recorded: Array  # (steps + 1, D) metres: the path of the agent whose route this was
    route_length: float  # metres over the ground
    _others: Callable[[], OtherTracks]

    @property
    def dt(self) -> float:
        """The seconds of a step."""
        return self.settings.dt

    @cached_property
    def others(self) -> OtherTracks:
        """Where everyone else was, whether or not the robot saw them."""
        return self._others()


class Metric(ABC):
    """A measure of one episode. It becomes a column of a run, and a mean with an interval."""

    name: str = ""  # of its column; by default the class's name in lower case
    title: str = ""  # in tables; by default its name
    unit: str = ""

    @abstractmethod
    def measure(self, episode: Episode) -> float:
        """Measure one finished episode.

        Args:
            episode: What happened in it.

        Returns:
            A finite number, or NaN to leave the episode out of the mean.
        """


class FunctionMetric(Metric):
    """A Metric from a plain function of an Episode."""

    def __init__(self, function: Callable[[Episode], float], title: str = "", unit: str = ""):
        self.function, self.title, self.unit = function, title, unit
        self.name = getattr(function, "__name__", "")

    def measure(self, episode: Episode) -> float:
        return self.function(episode)
