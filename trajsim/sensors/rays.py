"""Rays from the robot over the ground: how far they go before they meet a body or a wall.

Rays are (B, 2, R) unit vectors. They come last in every tensor, to fill the processor's vectors.
"""

from collections.abc import Sequence

import numpy as np
import shapely
import torch
from shapely import Geometry
from torch import Tensor

from trajsim.datatypes.state import FAR

_TINY = 1e-9


def walls_of(shapes: Sequence[Geometry | None], cell: float, device: torch.device) -> Tensor:
    """(layouts, 4, E) metres: the x and y of both ends of each edge, to a quarter of a map cell.

    Edges of no length pad the shorter lists.
    """
    edges = []
    for shape in shapes:
        rings = shapely.get_rings(shapely.get_parts(shapely.simplify(shape, cell / 4)))
        points, ring = shapely.get_coordinates(rings, return_index=True)
        edges.append(np.hstack([points[:-1], points[1:]])[ring[:-1] == ring[1:]])
    count = max(1, *map(len, edges))
    table = np.stack([np.pad(each, ((0, count - len(each)), (0, 0))).T for each in edges])
    return torch.tensor(table, dtype=torch.float32, device=device).contiguous()


def to_walls(rays: Tensor, origin: Tensor, walls: Tensor) -> Tensor:
    """(B, R) metres from origins (B, D) to the nearest of their walls (B, 4, E); FAR if none."""
    ax, ay, bx, by = (walls[:, row] - origin[:, row % 2, None] for row in range(4))
    area = ax * by - ay * bx
    way, inverse = area.sign(), torch.where(area == 0, 0, 1 / area)
    # Whether a ray is past one end, short of the other, and 1 / distance are all linear in it.
    forms = _once(
        -ay * way, ax * way, by * way, -bx * way, (by - ay) * inverse, (ax - bx) * inverse
    )
    x, y = rays[:, :, None].unbind(1)
    past, short, nearness = (x * forms[i] + y * forms[i + 1] for i in (0, 2, 4))
    return 1 / torch.where((past >= 0) & (short >= 0), nearness, 0).amax(1).clamp(min=1 / FAR)


def to_bodies(rays: Tensor, offset: Tensor, radius: Tensor, body: Tensor | None) -> Tensor:
    """(B, S, R) metres to each body; FAR where the ray misses it, and negative from inside it.

    Args:
        offset: (B, D, S) metres from the robot.
        radius: (B, S) metres, of each agent's class; 0 for one that is absent or cannot be hit.
        body: (B, 3, S) as in Timeline, if any are boxes.
    """
    ray_x, ray_y = rays[:, :, None].unbind(1)
    x, y, squared = _once(offset[:, 0], offset[:, 1], radius * radius)
    along, aside = x * ray_x + y * ray_y, x * ray_y - y * ray_x
    half_chord = (squared - aside * aside).relu().sqrt()
    enter, leave = along - half_chord, along + half_chord
    if body is not None:
        half_length, half_width, heading = body.unbind(1)
        half_length, half_width, cos, sin = _once(
            half_length, half_width, heading.cos(), heading.sin()
        )
        ends = []
        for u, v, half in ((cos, sin, half_length), (-sin, cos, half_width)):
            speed = ray_x * u + ray_y * v
            pace = 1 / torch.where(speed.abs() < _TINY, _TINY, speed)
            middle = (x * u + y * v) * pace
            ends.append((middle - half * pace.abs(), middle + half * pace.abs()))
        is_box = (half_length > 0) & (squared > 0)
        enter = torch.where(is_box, torch.maximum(ends[0][0], ends[1][0]), enter)
        leave = torch.where(is_box, torch.minimum(ends[0][1], ends[1][1]), leave)
    return torch.where((enter < leave) & (leave > 0), enter, FAR)


def _once(*planes: Tensor) -> tuple[Tensor, ...]:
    """(B, n) to (B, n, 1) each. Stacking stops the compiler from working them out for each ray."""
    return torch.stack(planes, 1)[..., None].unbind(1)
