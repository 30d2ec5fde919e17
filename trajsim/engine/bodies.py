"""Contact between oriented boxes and discs, over the ground.

A body is a box, which may shrink to a point, grown by a radius. Offsets are as in `contact`.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from trajsim._util.vectors import rotate_planes, wrap
from trajsim.config.settings import Settings
from trajsim.datatypes.state import FAR
from trajsim.datatypes.terrain import Terrain
from trajsim.engine.contact import Offset

PARTS = 3  # of a step, in each of which a body keeps one heading
_SPECK = 1e-4  # metres: half the size of the box inside a disc
_TINY = 1e-12


class Box(NamedTuple):
    """Boxes at one heading each, in any shapes that broadcast."""

    half_length: Tensor | float  # metres
    half_width: Tensor | float
    cos: Tensor  # of the heading
    sin: Tensor

    def reach(self, x: Tensor, y: Tensor) -> Tensor:
        """How far it extends from its centre along the unit vector (x, y)."""
        along, across = x * self.cos + y * self.sin, y * self.cos - x * self.sin
        return along.abs() * self.half_length + across.abs() * self.half_width


class Turning(NamedTuple):
    """Boxes that turn evenly through a step."""

    half_length: Tensor | float  # metres
    half_width: Tensor | float
    before: Tensor  # radians
    after: Tensor

    def at(self, share: Tensor | float) -> Box:
        """As they are, this share of the way through the step."""
        heading = self.before + wrap(self.after - self.before) * share
        return Box(
            self.half_length + _SPECK, self.half_width + _SPECK, heading.cos(), heading.sin()
        )


class Pair(NamedTuple):
    """The robot's body and the others', in a step. The others' slots are the last axis."""

    ours: Turning
    theirs: Turning
    radius: Tensor  # metres: the sum of the radii of those two that are discs

    @classmethod
    def of(
        cls,
        settings: Settings,
        headings: tuple[Tensor, Tensor],
        bodies: tuple[Tensor, Tensor],
        age: Tensor,
        radius: Tensor,
    ) -> "Pair":
        """From the robot's headings (...) and the others' bodies (..., 3, S), before and after.

        `age` and their class's `radius` are (..., S).
        """
        robot, (half_length, half_width, after) = settings.robot, bodies[1].unbind(-2)
        before = torch.where(age > 0, bodies[0][..., 2, :], after)
        sizes = (robot.length or 0.0) / 2, (robot.width or 0.0) / 2
        ours = Turning(*sizes, headings[0][..., None], headings[1][..., None])
        own_radius = 0.0 if robot.length else settings.contact.robot_radius
        radius = radius * (half_length == 0) + own_radius
        return cls(ours, Turning(half_length, half_width, before, after), radius)


def swept_gap(start: Offset, end: Offset, pair: Pair) -> Tensor:
    """Metres between the bodies at their closest in the step; negative exactly when they touch."""
    share = torch.arange(PARTS + 1, device=start[0].device, dtype=start[0].dtype) / PARTS
    share = share.view(-1, *[1] * start[0].ndim)
    x, y = (torch.lerp(a, b, share) for a, b in zip(start[:2], end[:2], strict=True))
    middle = (share[:-1] + share[1:]) / 2
    boxes = pair.ours.at(middle), pair.theirs.at(middle)
    return _distance((x[:-1], y[:-1]), (x[1:], y[1:]), *boxes).amin(0) - pair.radius


def separation(start: Offset, end: Offset, ours: Box, theirs: Box) -> Tensor:
    """A cheap gap between two boxes that do not turn, for planners.

    Its sign is exact, and so is its size but off a corner, where it is less.
    """
    x, y = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2
    dx, dy = end[0] - x, end[1] - y
    moved = (dx * dx + dy * dy + _TINY).sqrt()
    gap = None
    for u, v in (*_axes(ours, theirs), (-dy / moved, dx / moved)):
        room = (
            (x * u + y * v).abs() - (dx * u + dy * v).abs() - ours.reach(u, v) - theirs.reach(u, v)
        )
        room = room - FAR * (u * u + v * v < 0.5)  # with no motion, there is no fifth axis
        gap = room if gap is None else torch.maximum(gap, room)
    assert gap is not None
    return gap


def time_to_contact(start: Offset, end: Offset, pair: Pair) -> Tensor:
    """Steps from `start` until they touch if neither turns, or FAR. Discs count as squares."""
    ours, theirs = pair.ours.at(0.5), pair.theirs.at(0.5)
    enter, leave = torch.zeros_like(start[0]), torch.full_like(start[0], FAR)
    for u, v in _axes(ours, theirs):
        place = start[0] * u + start[1] * v
        move = end[0] * u + end[1] * v - place
        move = torch.where(move.abs() < 1e-6, 1e-6, move)
        half = (ours.reach(u, v) + theirs.reach(u, v) + pair.radius) / move.abs()
        enter = torch.maximum(enter, -place / move - half)
        leave = torch.minimum(leave, -place / move + half)
    return torch.where(enter < leave, enter, FAR)


def point_of_contact(start: Offset, end: Offset, share: Tensor, pair: Pair) -> Offset:
    """The other's nearest point to the robot's centre, this share of the way through the step.

    It is drawn in along the robot's length as if that were its width, so that its bearing tells
    the robot's rear from its side.
    """
    ours, theirs = pair.ours.at(share), pair.theirs.at(share)
    x, y = torch.lerp(start[0], end[0], share), torch.lerp(start[1], end[1], share)
    along = (
        (-x * theirs.cos - y * theirs.sin)
        .clamp(max=theirs.half_length)
        .clamp(min=-theirs.half_length)
    )
    across = (
        (x * theirs.sin - y * theirs.cos).clamp(max=theirs.half_width).clamp(min=-theirs.half_width)
    )
    x, y = (
        x + along * theirs.cos - across * theirs.sin,
        y + along * theirs.sin + across * theirs.cos,
    )
    ahead = (x * ours.cos + y * ours.sin) * (1 - ours.half_width / ours.half_length)
    return x - ahead * ours.cos, y - ahead * ours.sin


def outline_of(settings: Settings, like: Tensor) -> Tensor | None:
    """(P, 2) metres: points round a box robot, close enough to miss no obstacle; else None."""
    length, width = settings.robot.length, settings.robot.width
    if not (length and width):
        return None
    along, across = (math.ceil(side / (2 * settings.map.cell)) for side in (length, width))
    half = [(length * (i / along - 0.5), width / 2) for i in range(along)]
    half += [(length / 2, width * (0.5 - i / across)) for i in range(across)]
    return like.new_tensor(half + [(-x, -y) for x, y in half])


def clearance(
    terrain: Terrain, layout: Tensor, position: Tensor, heading: Tensor, outline: Tensor | None
) -> Tensor:
    """Metres from robots (B, ...) to the bounds: of their outline (P, 2), or else their centre."""
    if outline is not None:
        turned = rotate_planes(outline, heading.cos()[..., None], heading.sin()[..., None])
        position = position[..., None, :] + turned
    found = terrain.clearance(layout, position.flatten(1, -2)).view(position.shape[:-1])
    return found if outline is None else found.amin(-1)


def _axes(*boxes: Box) -> list[tuple[Tensor, Tensor]]:
    return [axis for box in boxes for axis in ((box.cos, box.sin), (-box.sin, box.cos))]


def _distance(start: Offset, end: Offset, ours: Box, theirs: Box) -> Tensor:
    """The signed distance between two boxes that do not turn, at its least along a straight move.

    The offsets at which they touch at some time form a polygon: the sum of their four half sides
    and of half the move, each taken either way. Its edges are those five in order of angle.
    """
    x, y = (start[0] + end[0]) / 2, (start[1] + end[1]) / 2
    sizes = ours.half_length, ours.half_width, theirs.half_length, theirs.half_width
    sides = [(u * size, v * size) for (u, v), size in zip(_axes(ours, theirs), sizes, strict=True)]
    sides.append((end[0] - x, end[1] - y))
    u, v = (torch.stack([side[axis].expand_as(x) for side in sides]) for axis in range(2))
    upwards = torch.where((v < 0) | ((v == 0) & (u < 0)), -1.0, 1.0)
    u, v = u * upwards, v * upwards
    angle = -u / (u.abs() + v + _TINY)  # it grows with the true one
    index = torch.arange(len(sides), device=x.device).view(-1, *[1] * x.ndim)
    earlier = (angle < angle[:, None]) | ((angle == angle[:, None]) & (index < index[:, None]))
    corner_x, corner_y = ((torch.where(earlier, 1.0, -1.0) * each).sum(1) for each in (u, v))
    # The other half of the polygon is this one turned about its centre.
    px, py = torch.stack([x, -x])[:, None] - corner_x, torch.stack([y, -y])[:, None] - corner_y
    squared = u * u + v * v
    along = ((px * u + py * v) / (squared + _TINY)).clamp(0, 2)
    outside = ((px - along * u).square() + (py - along * v).square()).amin((0, 1)).sqrt()
    beyond = torch.where(squared > _TINY, (px * v - py * u) / (squared + _TINY).sqrt(), -FAR)
    return torch.where(beyond.amax((0, 1)) < 0, -outside, outside)
