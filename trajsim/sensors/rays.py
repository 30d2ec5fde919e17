"""Rays from the robot over the ground: how far they go before they meet a body or a wall.

Rays are (B, R) unit vectors. Bodies and walls are given relative to the robot.
"""

from collections.abc import Sequence

import numpy as np
import shapely
import torch
from shapely import Geometry
from torch import Tensor

from trajsim.datatypes.state import FAR

_TINY = 1e-9


def walls_of(shapes: Sequence[Geometry | None], tolerance: float, device: torch.device) -> Tensor:
    """(layouts, 4, E) metres: the x and y of the start of each edge, and of its run.

    Edges of no length pad the shorter lists.
    """
    edges = []
    for shape in shapes:
        rings = shapely.get_rings(shapely.get_parts(shapely.simplify(shape, tolerance)))
        points, ring = shapely.get_coordinates(rings, return_index=True)
        edges.append(np.hstack([points[:-1], np.diff(points, axis=0)])[ring[:-1] == ring[1:]])
    count = max(map(len, edges))
    count += -count % 8  # whole vectors
    table = np.stack([np.pad(each, ((0, max(count, 8) - len(each)), (0, 0))).T for each in edges])
    return torch.tensor(table, dtype=torch.float32, device=device).contiguous()


def to_walls(ray_x: Tensor, ray_y: Tensor, origin: Tensor, walls: Tensor) -> Tensor:
    """(B, R) metres from origins (B, D) to the nearest of their walls (B, 4, E); FAR if none."""
    x, y, run_x, run_y = walls[:, :, None].unbind(1)
    x, y = x - origin[:, 0, None, None], y - origin[:, 1, None, None]
    ray_x, ray_y = ray_x[..., None], ray_y[..., None]
    crossing, side = ray_x * run_y - ray_y * run_x, x * ray_y - y * ray_x
    distance = (x * run_y - y * run_x) / crossing
    # The edge's ends lie on opposite sides of the ray. One of no length gives NaN, and so no hit.
    hits = (side * (side - crossing) <= 0) & (distance >= 0)
    return torch.where(hits, distance, FAR).amin(2)


def to_bodies(
    ray_x: Tensor, ray_y: Tensor, offset: Tensor, radius: Tensor, body: Tensor | None
) -> Tensor:
    """(B, R, S) metres to each body; FAR where the ray misses it, and negative from inside it.

    Args:
        offset: (B, D, S) metres from the robot.
        radius: (B, S) metres, of each agent's class; 0 for one that is absent or cannot be hit.
        body: (B, 3, S) as in Timeline, if any are boxes.
    """
    ray_x, ray_y, radius = ray_x[..., None], ray_y[..., None], radius[:, None]
    x, y = offset[:, 0, None], offset[:, 1, None]
    along, aside = x * ray_x + y * ray_y, x * ray_y - y * ray_x
    half_chord = (radius * radius - aside * aside).clamp(min=0).sqrt()
    enter, leave = along - half_chord, along + half_chord
    if body is not None:
        half_length, half_width, heading = body[:, :, None].unbind(1)
        cos, sin, ends = heading.cos(), heading.sin(), []
        for u, v, half in ((cos, sin, half_length), (-sin, cos, half_width)):
            speed = ray_x * u + ray_y * v
            speed = torch.where(speed.abs() < _TINY, _TINY, speed)
            middle = (x * u + y * v) / speed
            ends.append((middle - half / speed.abs(), middle + half / speed.abs()))
        is_box = (half_length > 0) & (radius > 0)
        enter = torch.where(is_box, torch.maximum(ends[0][0], ends[1][0]), enter)
        leave = torch.where(is_box, torch.minimum(ends[0][1], ends[1][1]), leave)
    return torch.where((enter < leave) & (leave > 0), enter, FAR)
