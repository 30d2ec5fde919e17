"""An occupancy grid round the robot, from what it has observed."""

import torch
from torch import Tensor

from trajsim._util.vectors import rotate_planes
from trajsim.datatypes.observation import Observation

LAYERS = ("bounds", "agents", "agents soon")
SOON = 1.0  # seconds


def occupancy(observation: Observation, cells: int, cell: float) -> Tensor:
    """(B, 3, cells, cells) bool, as seen from above with the robot in the middle and facing up.

    The layers are what is out of bounds, the bodies of the agents that are seen, and where those
    will be in SOON seconds if they keep their velocities. A cell counts by its centre, but a body
    always marks the cell that its own centre is in.
    """
    robot, others = observation.robot, observation.others
    cos, sin = robot.heading.cos()[:, None], robot.heading.sin()[:, None]
    marks = ((cells - 1) / 2 - torch.arange(cells, device=cos.device)) * cell
    ahead, left = marks[:, None].expand(-1, cells), marks.expand(cells, -1)
    points = rotate_planes(torch.stack([ahead, left], -1).flatten(0, 1), cos, sin)
    outside = (observation.clearance(points + robot.position[:, None]) < 0).view(-1, cells, cells)
    layers = [outside]
    for seconds in (0.0, SOON):
        offset = others.position + others.velocity * seconds - robot.position[:, None]
        x, y = rotate_planes(offset, cos, -sin)[:, None].unbind(-1)
        x = marks[:, None] - x  # (B, rows, N) metres from each body's centre
        low, high = _chords(observation, x)
        first, last = ((cells - 1) / 2 - (y + end) / cell for end in (high, low))
        own, has_centre = ((cells - 1) / 2 - y / cell).round(), x.abs() <= cell / 2
        first = torch.where(has_centre, first.ceil().minimum(own), first.ceil())
        last = torch.where(has_centre, last.floor().maximum(own), last.floor())
        layers.append(_filled(first, last, (first <= last) & (others.radius[:, None] > 0)))
    return torch.stack(layers, 1)


def _chords(observation: Observation, x: Tensor) -> tuple[Tensor, Tensor]:
    """Where each row, `x` ahead of a body's centre, enters and leaves it, in metres to its left."""
    others = observation.others
    squared = others.radius[:, None].square() - x * x
    high = squared.abs().sqrt() * squared.sign()
    low = -high
    if others.size is not None and others.heading is not None:
        turn = (others.heading - observation.robot.heading[:, None])[:, None]
        axes = (turn.cos(), turn.sin()), (-turn.sin(), turn.cos())
        for (u, v), size in zip(axes, others.size[:, None].unbind(-1), strict=True):
            v = torch.where(v.abs() < 1e-6, 1e-6, v)
            middle, half = -x * u / v, size / (2 * v.abs())
            low, high = low.maximum(middle - half), high.minimum(middle + half)
    return low, high


def _filled(first: Tensor, last: Tensor, counts: Tensor) -> Tensor:
    """(B, cells, cells) from the (B, cells, N) runs of columns that count, in one pass of a sum."""
    cells, ones = first.shape[1], counts.float()
    edges = ones.new_zeros(first.shape[0], cells, cells + 1)
    for column, change in ((first, ones), (last + 1, -ones)):
        edges = edges.scatter_add(2, column.clamp(0, cells).long(), change)
    return edges[..., :-1].cumsum(2) > 0
