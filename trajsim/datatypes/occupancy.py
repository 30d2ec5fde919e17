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
    layers = [observation.clearance(points + robot.position[:, None]) < 0]
    for seconds in (0.0, SOON):
        centre = others.position + others.velocity * seconds - robot.position[:, None]
        x, y = (points[..., axis, None] - centre[:, None, :, axis] for axis in range(2))
        inside = x * x + y * y < others.radius[:, None].square()  # (B, cells², N)
        if others.size is not None and others.heading is not None:
            u, v = others.heading.cos()[:, None], others.heading.sin()[:, None]
            length, width = others.size[:, None].unbind(-1)
            inside = (
                inside & ((x * u + y * v).abs() < length / 2) & ((y * u - x * v).abs() < width / 2)
            )
        along, across = (
            x * cos[..., None] + y * sin[..., None],
            y * cos[..., None] - x * sin[..., None],
        )
        holds_centre = torch.maximum(along.abs(), across.abs()) <= cell / 2
        layers.append(((inside | holds_centre) & (others.radius[:, None] > 0)).any(2))
    return torch.stack(layers, 1).unflatten(2, (cells, cells))
