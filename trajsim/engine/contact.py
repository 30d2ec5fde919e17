"""Contact along a whole step, for discs and for upright cylinders.

`start` and `end` are the other's offset from the robot at the ends of the step, one tensor a
coordinate, in any shapes that broadcast. Both move in straight lines in between.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from trajsim.datatypes.robot import STOPPED
from trajsim.datatypes.state import FAR

REAR_ANGLE = math.radians(60)
_TINY = 1e-12

Offset = Sequence[Tensor]


def sweep(
    before: Tensor, after: Tensor, age: Tensor, radius: Tensor
) -> tuple[Offset, Offset, Tensor]:
    """A step's `start` and `end` from offsets (..., D, S), and which slots cannot be hit.

    Someone who appears in this step is only there at its end.
    """
    start = torch.where(age[..., None, :] > 0, before, after)
    return start.unbind(-2), after.unbind(-2), (age < 0) | (radius == 0)


def swept_gap(start: Offset, end: Offset, radius: Tensor | float, height: float | None) -> Tensor:
    """Metres between the surfaces at their closest. It is negative exactly when they touch.

    `radius` is the sum of the two. With `height`, room above or below counts too, scaled so that
    `height` is worth `radius`.
    """
    x, y = start[:2]
    dx, dy = end[0] - x, end[1] - y
    when = (x * dx + y * dy) / (-_TINY - dx * dx - dy * dy)
    if height is not None:
        when = when.clamp(*_level_interval(start[2], end[2], height))
    when = when.clamp(0, 1)
    x, y = x + when * dx, y + when * dy
    gap = (x * x + y * y).sqrt() - radius
    if height is None:
        return gap
    above = torch.maximum(torch.minimum(start[2], end[2]), -torch.maximum(start[2], end[2]))
    return torch.maximum(gap, (above.clamp(min=0) / height - 1) * radius)


def time_to_contact(start: Offset, end: Offset, radius: Tensor, height: float | None) -> Tensor:
    """Steps from `start` until they touch if both go on as they do; FAR if they never will."""
    x, y = start[:2]
    dx, dy = end[0] - x, end[1] - y
    speed_squared, closing = dx * dx + dy * dy + _TINY, x * dx + y * dy
    discriminant = closing * closing - speed_squared * (x * x + y * y - radius * radius)
    middle, half = closing / -speed_squared, discriminant.clamp(min=0).sqrt() / speed_squared
    enter, leave = (middle - half).clamp(min=0), middle + half
    if height is not None:
        low, high = _level_interval(start[2], end[2], height)
        enter, leave = torch.maximum(enter, low), torch.minimum(leave, high)
    return torch.where(enter < leave, enter, FAR)


def blameless(start: Offset, end: Offset, onset: Tensor, velocity: Offset) -> Tensor:
    """Whether, `onset` of the way through the step, the robot is stopped or struck from behind."""
    x, y = torch.lerp(start[0], end[0], onset), torch.lerp(start[1], end[1], onset)
    vx, vy = velocity[:2]
    speed_squared = vx * vx + vy * vy
    behind = x * vx + y * vy < ((x * x + y * y) * speed_squared).sqrt() * -math.cos(REAR_ANGLE)
    return behind | (speed_squared < STOPPED**2)


def _level_interval(start: Tensor, end: Tensor, height: float) -> tuple[Tensor, Tensor]:
    """The interval, in steps, during which the two are within `height` of each other."""
    climb = end - start
    climb = torch.where(climb.abs() < 1e-6, 1e-6, climb)
    middle, half = -start / climb, height / climb.abs()
    return middle - half, middle + half
