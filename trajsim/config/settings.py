"""The description of a scenario, as its TOML file gives it. Metres, seconds and degrees."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    PlainValidator,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
)

from trajsim._util.errors import InputError
from trajsim._util.validation import Checked
from trajsim.config import registry

LIDAR_RAYS, LIDAR_RANGE = 64, 10.0
GRID_CELLS, GRID_CELL = 48, 0.25
# A number; false for no limit; or, until the data are loaded, that the recorded agents set it.
Limit = Literal["recorded", False] | Annotated[float, Field(ge=0, strict=True)]


def bound(limit: Limit) -> float:
    """A limit as a number, which is infinite if none is in force."""
    return math.inf if limit is False or limit == "recorded" else float(limit)


def _dynamics(given: Any) -> Any:
    """The built-in robot that a table's `kind` names, with that table's limits."""
    if not isinstance(given, dict):
        raise ValueError("expected a table")
    if str(given.get("kind")) not in registry.DYNAMICS:
        kinds = ", ".join(kind for kind in registry.DYNAMICS if kind != "own")
        raise ValueError(f"its kind must be one of {kinds}")
    return TypeAdapter(registry.load(registry.DYNAMICS[given["kind"]])).validate_python(given)


if TYPE_CHECKING:
    from trajsim.interfaces.dynamics import Dynamics

    RobotTable = Dynamics
else:
    RobotTable = Annotated[Any, PlainValidator(_dynamics)]


@dataclass(frozen=True)
class ContactRules(Checked):
    """The robot's size, and the rules for contact and fault."""

    robot_radius: PositiveFloat
    newcomer_time: NonNegativeFloat  # one who comes near so soon after appearing cannot be hit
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
    goal_speed: Limit = False  # over the ground; a robot that is any faster has not arrived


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
class Circulation(Checked):
    """Where traffic goes round one way: about an island, or in the air a traffic pattern."""

    radius: PositiveFloat  # of the zone in which the rule holds
    angle: PositiveFloat  # going this far round the other way breaks it
    centre: tuple[float, float] = (0.0, 0.0)
    clockwise: bool = False  # the right way


@dataclass(frozen=True)
class ConductRules(Checked):
    """The limits within which a success is clean. docs/metrics.md defines what each bounds."""

    smoothing: PositiveFloat | None = None  # the Gaussian's width; by default the forecast's step
    acceleration: Limit = "recorded"
    jerk: Limit = "recorded"
    passing_speed: Limit = "recorded"  # on the ground
    push: Limit = "recorded"  # among traffic that reacts
    climb: Limit = "recorded"  # in the air, where the goal has a heading
    wrong_way: Circulation | None = None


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
class Yielding(Checked):
    """How agents of some class make way for a robot. docs/traffic.md defines each trait."""

    anticipation: PositiveFloat
    room: NonNegativeFloat
    headway: NonNegativeFloat = 0.0
    eagerness: NonNegativeFloat = 1.5
    braking: NonNegativeFloat = 1.0
    lean: float = 0.05
    rejoining: PositiveFloat = 0.6
    variety: NonNegativeFloat = 0.4
    heedless: Annotated[float, Field(ge=0, le=1)] = 0.05


@dataclass(frozen=True)
class Reactions(Checked):
    """Settings of reactive traffic. Defaults follow from the robot and its planning horizon."""

    anticipation: PositiveFloat | None = None  # of the classes that have no `yielding`
    classes: dict[str, Agility] = field(default_factory=dict)
    yielding: dict[str, Yielding] = field(default_factory=dict)


@dataclass(frozen=True)
class Sensing(Checked):
    """The imperfections of the robot's sensor. The defaults are perfect sensing."""

    range: PositiveFloat | None = None  # over the ground
    noise: NonNegativeFloat = 0.0  # standard deviation on each axis
    dropout: Annotated[float, Field(ge=0, le=1)] = 0.0  # chance that a detection is missed
    field_of_view: Annotated[float, Field(gt=0, le=360)] | None = None  # centred on the heading
    occlusion: bool = False  # other agents and obstacles hide what is behind them
    lidar: Annotated[int, Field(gt=1, le=2048)] | None = None  # rays; with None there is no lidar
    lidar_range: PositiveFloat | None = None  # by default `range`, or else LIDAR_RANGE
    grid: Annotated[int, Field(ge=4, le=256)] | None = None  # cells across; by default GRID_CELLS
    grid_cell: PositiveFloat | None = None  # by default GRID_CELL
    latency: NonNegativeFloat = 0.0

    @property
    def needs_sight(self) -> bool:
        """Whether an agent can be out of view, or hidden."""
        return bool(self.field_of_view or self.occlusion)

    @property
    def is_perfect(self) -> bool:
        """Whether everyone is seen, at once and exactly."""
        return not (self.needs_sight or self.range or self.noise or self.dropout or self.latency)

    @property
    def grid_shape(self) -> tuple[int, float]:
        """The occupancy grid's cells across, and the metres of one."""
        return self.grid or GRID_CELLS, self.grid_cell or GRID_CELL

    @property
    def lidar_angles(self) -> list[float]:
        """Each ray's radians from the heading: the middles of equal sectors, from right to left."""
        count, width = self.lidar or 0, math.radians(self.field_of_view or 360)
        return [((ray + 0.5) / count - 0.5) * width for ray in range(count)]

    @property
    def lidar_reach(self) -> float:
        """Metres that a ray of the lidar goes."""
        return self.lidar_range or self.range or LIDAR_RANGE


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
    wrong_way: float = -0.5  # for breaking that rule of conduct
    harsh: float = -0.1  # for spending the whole time limit at the limits of comfort
    fast_pass: float = -0.5
    unstable_approach: float = -0.5
    pushy: float = -0.5


@dataclass(frozen=True)
class Settings(Checked):
    """All that describes a scenario: its robot, classes, rules, forecast horizon and rewards.

    The fields are the keys and tables of its `scenario.toml`, in metres, seconds and degrees.
    """

    name: str
    dataset: str  # the usual name of the real recordings
    dt: PositiveFloat
    classes: dict[str, NonNegativeFloat]  # radius by name; 0 is seen but cannot be hit
    robot: RobotTable
    contact: ContactRules
    map: MapRules
    route: RouteRules
    episodes: EpisodeRules
    forecast: Horizon
    symmetry: Symmetry
    planning: Planning
    conduct: ConductRules = field(default_factory=ConductRules)
    reward: RewardWeights = field(default_factory=RewardWeights)
    reactions: Reactions = field(default_factory=Reactions)
    sensing: Sensing = field(default_factory=Sensing)
    neighbours: PositiveInt = 16  # how many of the nearest others the robot sees
    samples: PositiveInt = 6  # futures in a forecast
    forecast_every: PositiveInt | None = None  # engine steps; by default one predictor step
    # The classes that are boxes, each with the length and width to use where a recording has none.
    bodies: dict[str, tuple[PositiveFloat, PositiveFloat]] = field(default_factory=dict)
    other_robot: str | None = None  # set when the robot is not the scenario's own: which it is

    def __post_init__(self) -> None:
        sensing, flying = self.sensing, self.robot.dimensions == 3
        for name in self.bodies:
            if not self.classes.get(name):
                raise InputError(f"bodies: {name!r} is not a class with a radius")
        for name in self.reactions.yielding.keys() - self.classes.keys():
            raise InputError(f"reactions.yielding: {name!r} is not a class")
        if flying and (self.has_boxes or sensing.occlusion or sensing.lidar or sensing.grid):
            raise InputError("boxes, occlusion, the lidar and the grid are for the ground only")
        unfit = "passing_speed" if flying else "climb"
        if bound(getattr(self.conduct, unfit)) < math.inf:
            raise InputError(f"conduct: {unfit} is not for robots in {self.robot.dimensions}-D")
        if sensing.lidar_range and not sensing.lidar:
            raise InputError("sensing: lidar_range would have no effect with no lidar")
        if sensing.lidar and sensing.latency:
            raise InputError("sensing: the lidar cannot have a latency")

    @property
    def has_boxes(self) -> bool:
        """Whether the robot or any class is an oriented box, and not a disc."""
        return bool(self.bodies or self.robot.length)

    @property
    def class_boxes(self) -> list[tuple[float, float]] | None:
        """Each class's usual length and width, or zeros for a disc; None with no boxes at all."""
        boxes = [self.bodies.get(name, (0.0, 0.0)) for name in self.classes]
        return boxes if self.has_boxes else None

    @property
    def robot_reach(self) -> float:
        """Metres from the robot's centre to the farthest point of its body."""
        length, width = self.robot.length, self.robot.width
        return math.hypot(length, width) / 2 if length and width else self.contact.robot_radius

    def steps(self, seconds: float) -> int:
        """The whole number of engine steps nearest to a duration."""
        return round(seconds / self.dt)

    def agility(self, name: str) -> Agility:
        """A class's limits in reactive traffic. With none of its own, it has the robot's."""
        top, slowest = self.robot.max_speed, self.robot.min_speed / self.robot.max_speed
        like_robot = Agility(self.robot.acceleration, top, top / 5, slowest=slowest)
        return self.reactions.classes.get(name, like_robot)

    def yielding(self, name: str) -> Yielding:
        """How a class makes way. With no fit of its own, it does so much as walkers do."""
        anticipation = self.reactions.anticipation or 0.6 * self.planning.horizon
        usual = Yielding(anticipation, 0.5 * self.contact.personal_space)
        return self.reactions.yielding.get(name, usual)

    @property
    def latency(self) -> int:
        """The sensor's latency, rounded up to whole steps."""
        return math.ceil(self.sensing.latency / self.dt - 1e-6)

    @property
    def stride(self) -> int:
        """Engine steps in one predictor step."""
        return self.steps(self.forecast.dt)

    @property
    def planned_forecast_steps(self) -> int:
        """The predictor's steps that lie within the planning horizon."""
        return min(round(self.planning.horizon / self.forecast.dt), self.forecast.future)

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
