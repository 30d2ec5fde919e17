"""Episodes that are written by hand: a start, a goal, and others who keep to a script."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat

from trajsim._util.validation import Checked

MOST_STEPS = 100  # of a sweep


@dataclass(frozen=True)
class Sweep(Checked):
    """Stands for any number of a Script, and gives an episode for each of `steps` even values."""

    low: float
    high: float
    steps: Annotated[int, Field(ge=2, le=MOST_STEPS)] = 3


Point = Annotated[Sequence[float | Sweep], Field(min_length=2, max_length=3)]  # metres


@dataclass(frozen=True)
class Actor(Checked):
    """Another agent, who goes along a path and then stands at its end.

    Args:
        kind: One of the scenario's classes.
        path: Its points. It is at the first when the episode begins.
        speed: m/s: one for the whole path, or one for each of its legs.
        wait: The seconds for which it first stands. With none, it has been on its way for a while.
    """

    kind: str
    path: Annotated[Sequence[Point], Field(min_length=1, max_length=1000)]
    speed: PositiveFloat | Sweep | Sequence[PositiveFloat | Sweep] = 1.0
    wait: NonNegativeFloat | Sweep = 0.0


@dataclass(frozen=True)
class Script(Checked):
    """An episode that is written by hand, or with Sweeps a family of them.

    Args:
        name: Its id.
        start: Where the robot begins.
        goal: Where it must go.
        others: The scripted agents.
        via: Waypoints between the start and the goal.
        speed: The route's pace in m/s, which sets the time limit. By default 2/3 of the top.
        start_speed: m/s along the route; by default `speed`.
        walls: Obstacles on open ground, each as the corners of a polygon.
        recording: The name of one of the split's, whose map it takes in place of open ground.
        at: The second of that recording at which to begin, among its traffic. With none, the
            scripted agents are alone.
    """

    name: Annotated[str, Field(pattern=r"^[\w. -]{1,60}$")]
    start: Point
    goal: Point
    others: Annotated[Sequence[Actor], Field(max_length=256)] = field(default_factory=list)
    via: Annotated[Sequence[Point], Field(max_length=1000)] = field(default_factory=list)
    speed: PositiveFloat | Sweep | None = None
    start_speed: NonNegativeFloat | Sweep | None = None
    walls: Sequence[Annotated[Sequence[Point], Field(min_length=3)]] = field(default_factory=list)
    recording: str | None = None
    at: NonNegativeFloat | Sweep | None = None
