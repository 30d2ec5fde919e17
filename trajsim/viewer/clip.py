"""What the renderer draws: a stretch of traffic and what robots did in it, as NumPy arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.layout import Layout, Photo
from trajsim.datatypes.timeline import AGE, AGENT, KIND
from trajsim.interfaces.debug import Drawing

HEADING_STEPS = 3


class Foresight(NamedTuple):
    """A forecast to draw: K joint futures of N agents, and any patterns of the predictor's."""

    step: int  # of the clip, when it was made
    agents: Array  # (N,) ids
    position: Array  # (K, N, F, D) metres
    weight: Array  # (K,)
    patterns: Array | None  # (N, P, D) metres
    radius: Array | None = None  # (K, N, F) metres, of its regions


class Drive(NamedTuple):
    """One robot's episode; entry t is at the clip's time t."""

    label: str
    position: Array  # (T, D) metres
    velocity: Array  # (T, D) m/s
    heading: Array  # (T,) radians
    gap: Array  # (T,) metres, NaN where unknown
    time_to_collision: Array  # (T,) seconds, NaN where never
    route: Array  # (W, D) metres, ending at the goal
    recorded: Array  # (steps, D) the route's owner
    time_limit: float  # seconds
    outcome: str = "running"
    at_fault: bool = False
    struck: int | None = None  # the id of the agent that it touched
    plans: dict[int, Array] | None = None  # by step: (M, horizon, D), the chosen one first
    breaches: Sequence[tuple[int, str]] = ()  # in order: when it broke each rule of conduct
    drawings: Mapping[int, list[Drawing]] = {}  # by step
    values: Mapping[str, Array] = {}  # (T,) each: what its planner logged, and its latency

    @property
    def failed(self) -> bool:
        """Whether the episode has ended in anything but success."""
        return self.outcome not in ("running", "success")


class Crowd(NamedTuple):
    """The agents present at one moment."""

    slot: Array  # (n,)
    id: Array
    kind: Array
    position: Array  # (n, D) metres
    velocity: Array  # (n, D) m/s
    heading: Array  # (n,) radians
    half_size: Array  # (n, 2) metres; zeros for a disc


@dataclass(eq=False)
class Clip:
    """A stretch of traffic, with any robots' drives and forecasts in it.

    Time is in steps, and may fall between two. Row `lead + t` of the traffic is at time t.
    """

    title: str
    source: str  # the data, and whether anything looked ahead
    settings: Settings
    layout: Layout
    position: Array  # (rows, D, S) metres
    tags: Array  # (rows, 3, S) as in Timeline
    wind: Array  # (rows, C) m/s
    lead: int
    steps: int  # the last time that can be shown
    drives: list[Drive] = field(default_factory=list)
    foresight: Callable[[int], Foresight | None] = lambda step: None  # the latest by that step
    photo: Photo | None = None
    body: Array | None = None  # (rows, 3, S) as in Timeline

    @property
    def failure_step(self) -> int:
        """The step at which the first robot failed; if none did, the last."""
        ends = (len(drive.position) - 1 for drive in self.drives if drive.failed)
        return min(ends, default=self.steps)

    def crowd(self, time: float) -> Crowd:
        """The agents present at `time`, interpolated between steps."""
        row, share = self.lead + int(time), time % 1
        after, age = min(row + 1, len(self.tags) - 1), self.tags[:, AGE]
        slot = np.flatnonzero(age[row] >= 0)
        goes_on = (age[after, slot] == age[row, slot] + 1) * share

        def between(values: Array) -> Array:
            return (
                values[row, :, slot]
                + (values[after, :, slot] - values[row, :, slot]) * goes_on[:, None]
            )

        velocity, facing = self._motion
        half_size = np.zeros((len(slot), 2)) if self.body is None else self.body[row, :2, slot]
        direction = between(facing)
        return Crowd(
            slot,
            self.tags[row, AGENT, slot],
            self.tags[row, KIND, slot],
            between(self.position),
            between(velocity),
            np.arctan2(direction[:, 1], direction[:, 0]),
            half_size,
        )

    def path(self, slot: int, step: int, before: int, after: int) -> Array:
        """(n, D) the track that is in `slot` at `step`, for up to so many steps either side."""
        row, age = self.lead + step, self.tags[:, AGE, slot]
        ahead = age[row : row + after + 1]
        lasts = int((ahead == ahead[0] + np.arange(len(ahead))).sum())
        return self.position[max(row - min(before, age[row]), 0) : row + lasts, :, slot]

    @cached_property
    def _motion(self) -> tuple[Array, Array]:
        """Smoothed velocity (rows, D, S), and the last one fast enough to show a heading.

        Bodies have headings of their own, which take the place of those.
        """
        rows, age = np.arange(len(self.tags))[:, None], self.tags[:, AGE]
        back = np.minimum(age.clip(0, HEADING_STEPS), rows)
        earlier = np.take_along_axis(self.position, (rows - back)[:, None], 0)
        velocity = (self.position - earlier) / (back.clip(min=1) * self.settings.dt)[:, None]
        first = ((age == 0) & (np.roll(age, -1, 0) == 1))[:, None]
        velocity = np.where(first, np.roll(velocity, -1, 0), velocity)
        if self.body is not None:
            return velocity, np.stack([np.cos(self.body[:, 2]), np.sin(self.body[:, 2])], 1)
        moving = np.linalg.norm(velocity[:, :2], axis=1) > 0.08 * self.settings.robot.max_speed
        latest = np.maximum.accumulate(np.where(moving | (age == 0), rows, 0), 0)
        return velocity, np.take_along_axis(velocity, latest[:, None], 0)


def at_time(values: Array, time: float) -> Array:
    """Interpolate (T, ...) values at a fractional step; past the end, give the last."""
    step = min(int(time), len(values) - 1)
    return values[step] + (values[min(step + 1, len(values) - 1)] - values[step]) * (time % 1)


def latest_of(foresights: dict[int, Foresight]) -> Callable[[int], Foresight | None]:
    """A function from a step to the latest of these forecasts made by then, or None."""
    return lambda step: foresights.get(
        max((made for made in foresights if made <= step), default=-1)
    )
