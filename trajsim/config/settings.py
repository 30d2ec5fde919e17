"""The description of a scenario, as its TOML file gives it. Metres, seconds and degrees."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import (
    Field,
    NonNegativeFloat,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
)

from trajsim._util.validation import Checked
from trajsim.config import registry


def _dynamics(given: Any) -> Any:
    """The built-in robot that a table's `kind` names, with that table's limits."""
    if not isinstance(given, dict):
        raise ValueError("expected a table")
    if str(given.get("kind")) not in registry.DYNAMICS:
        raise ValueError("its kind must be unicycle, point-mass or fixed-wing")
    return TypeAdapter(registry.load(registry.DYNAMICS[given["kind"]])).validate_python(given)


if TYPE_CHECKING:
    from trajsim.interfaces.dynamics import Dynamics
else:
    Dynamics = Annotated[Any, PlainValidator(_dynamics)]


@dataclass(frozen=True)
class ContactRules(Checked):
    """The robot's size, and the rules for contact and fault."""

    robot_radius: PositiveFloat
    newcomer_time: NonNegativeFloat  # an agent that appeared this recently is not the robot's fault
    personal_space: PositiveFloat  # a gap under this counts as being in another's space
    height: PositiveFloat | None = None  # vertical separation; makes the discs cylinders


@dataclass(frozen=True)
class MapRules(Checked):
    """The resolution of the map, and the altitude limits in the air."""

    cell: PositiveFloat  # of the distance grid
    floor: float | None = None  # 3-D: the least altitude anywhere
    floor_outside: float | None = None  # 3-D: the least altitude outside free space


@dataclass(frozen=True)
class RouteRules(Checked):
    """The tolerances for passing a waypoint and arriving at the goal."""

    goal_radius: PositiveFloat
    waypoint_radius: PositiveFloat  # the next waypoint takes over at this distance
    goal_height: PositiveFloat | None = None
    goal_angle: PositiveFloat | None = None  # the heading on arrival may be off by this much
    waypoint_height: PositiveFloat | None = None  # makes waypoints gates that must be passed


@dataclass(frozen=True)
class SurpriseRule(Checked):
    """Rules out a hard episode if a track begins this near the blind robot's path."""

    radius: PositiveFloat
    height: PositiveFloat
    time: PositiveFloat


@dataclass(frozen=True)
class EpisodeRules(Checked):
    """The time limit of episodes, and the rules by which they are mined and grouped."""

    time_limit: Annotated[float, Field(gt=1)]  # times the recorded agent's time
    grace: NonNegativeFloat  # a hard episode's collision comes later than this
    stretch: PositiveFloat | None = None  # seconds of correlated traffic; else a whole recording
    surprise: SurpriseRule | None = None


@dataclass(frozen=True)
class Horizon(Checked):
    """A predictor's time step, and how many steps it reads and forecasts."""

    dt: PositiveFloat
    observed: Annotated[int, Field(ge=2)]  # steps, the present included
    future: Annotated[int, Field(ge=2)]


@dataclass(frozen=True)
class Symmetry(Checked):
    """Changes that turn a scene into another plausible one."""

    fixed_map: bool = True  # absolute positions mean something
    centre: tuple[float, float] = (0.0, 0.0)
    mirror: bool = False  # y to -y
    half_turn: bool = False
    rotation: NonNegativeFloat = 0.0  # up to this many degrees
    shift: NonNegativeFloat = 0.0  # standard deviation
    zoom: NonNegativeFloat = 0.0  # standard deviation of the logarithm


@dataclass(frozen=True)
class Planning(Checked):
    """How many seconds planners and observations look ahead."""

    horizon: PositiveFloat


@dataclass(frozen=True)
class Agility(Checked):
    """How far an agent of some class may depart from its recorded motion."""

    acceleration: PositiveFloat  # on top of the recorded
    max_speed: PositiveFloat  # when it catches up
    sidestep: NonNegativeFloat  # speed away from its path
    steering: NonNegativeFloat = 1e9  # that speed over its speed along the path, for vehicles
    slowest: Annotated[float, Field(ge=0, le=1)] = 0.0  # times its recorded speed


@dataclass(frozen=True)
class Reactions(Checked):
    """Settings of reactive traffic. Defaults follow from the robot and its planning horizon."""

    anticipation: PositiveFloat | None = None  # how far ahead they look
    classes: dict[str, Agility] = field(default_factory=dict)


@dataclass(frozen=True)
class Sensing(Checked):
    """The imperfections of the robot's sensor. The defaults are perfect sensing."""

    range: PositiveFloat | None = None  # over the ground
    noise: NonNegativeFloat = 0.0  # standard deviation on each axis
    dropout: Annotated[float, Field(ge=0, le=1)] = 0.0  # chance that a detection is missed
    latency: NonNegativeFloat = 0.0


@dataclass(frozen=True)
class RewardWeights(Checked):
    """The weight of each built-in reward term."""

    progress: float = 1.0  # for the whole route
    success: float = 1.0
    collision: float = -1.0
    out_of_bounds: float = -1.0
    timeout: float = -1.0
    time: float = -0.1  # for the whole time limit
    intrusion: float = -0.2  # for spending the whole time limit at the point of touching
    effort: float = -0.05  # for spending the whole time limit at full controls


@dataclass(frozen=True)
class Settings(Checked):
    """All that describes a scenario: its robot, classes, rules, forecast horizon and rewards.

    The fields are the keys and tables of its `scenario.toml`, in metres, seconds and degrees.
    """

    name: str
    dataset: str  # the usual name of the real recordings
    dt: PositiveFloat
    classes: dict[str, NonNegativeFloat]  # radius by name; 0 is seen but cannot be hit
    robot: Dynamics
    contact: ContactRules
    map: MapRules
    route: RouteRules
    episodes: EpisodeRules
    forecast: Horizon
    symmetry: Symmetry
    planning: Planning
    reward: RewardWeights = field(default_factory=RewardWeights)
    reactions: Reactions = field(default_factory=Reactions)
    sensing: Sensing = field(default_factory=Sensing)
    neighbours: PositiveInt = 16  # how many of the nearest others the robot sees
    samples: PositiveInt = 6  # futures in a forecast
    forecast_every: PositiveInt | None = None  # engine steps; by default one predictor step

    def steps(self, seconds: float) -> int:
        """The whole number of engine steps nearest to a duration."""
        return round(seconds / self.dt)

    def agility(self, name: str) -> Agility:
        """A class's limits in reactive traffic. With none of its own, it has the robot's."""
        top, slowest = self.robot.max_speed, self.robot.min_speed / self.robot.max_speed
        like_robot = Agility(self.robot.acceleration, top, top / 5, slowest=slowest)
        return self.reactions.classes.get(name, like_robot)

    @property
    def latency(self) -> int:
        """The sensor's latency, rounded up to whole steps."""
        return math.ceil(self.sensing.latency / self.dt - 1e-6)

    @property
    def stride(self) -> int:
        """Engine steps in one predictor step."""
        return self.steps(self.forecast.dt)

    @property
    def frame_rate(self) -> int:
        """Steps to show in a second: real time, unless that would be too slow to watch."""
        return round(1 / self.dt) if self.dt <= 0.5 else 4

    @property
    def steps_between_forecasts(self) -> int:
        """Engine steps between forecasts: `forecast_every`, or else one predictor step."""
        return self.forecast_every or self.stride

    @property
    def wind(self) -> int:
        """The number of wind components that are observed: 2 in the air, else 0."""
        return 2 if self.robot.dimensions == 3 else 0
