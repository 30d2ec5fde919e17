"""The overlay of what the robot's sensors cover. It is worked out anew, and shows no noise."""

import math
from functools import lru_cache

import numpy as np
import torch

from trajsim.datatypes.arrays import Array
from trajsim.sensors.lidar import Lidar
from trajsim.sensors.sight import Sight, Viewpoint
from trajsim.viewer.canvas import Canvas, Colour
from trajsim.viewer.clip import Clip, Crowd


def draw_sensors(
    canvas: Canvas, clip: Clip, crowd: Crowd, position: Array, heading: float, colour: Colour
) -> Array:
    """Draw the sensors of a robot with this pose. Returns (n,) whether it can see each agent."""
    sensing, centre = clip.settings.sensing, position[:2]
    seen = np.linalg.norm(crowd.position[:, :2] - centre, axis=1) <= (sensing.range or math.inf)

    def points(angles: Array, distance: Array | float) -> Array:
        return (
            centre + (np.stack([np.cos(heading + angles), np.sin(heading + angles)]) * distance).T
        )

    if sensing.range or sensing.field_of_view:
        left, bottom, right, top = canvas.bounds
        half = math.radians(sensing.field_of_view or 360) / 2
        arc = points(np.linspace(-half, half, 90), sensing.range or right - left + top - bottom)
        canvas.line(np.vstack([centre, arc, centre]) if half < math.pi else arc, colour)
    if sensing.grid:
        cells, cell = sensing.grid_shape
        canvas.dashes(
            points((np.arange(5) + 0.5) * math.pi / 2, cells * cell / math.sqrt(2)), colour
        )
    if not (sensing.lidar or sensing.needs_sight):
        return seen
    view, (sight, lidar) = _viewpoint(clip, crowd, position, heading), _sensors(clip)
    if lidar is not None:
        distance = lidar.scan(view)[0].numpy()
        ends = points(np.array(sensing.lidar_angles), distance)
        for end, met in zip(ends, distance < sensing.lidar_reach, strict=True):
            canvas.line([centre, end], colour)
            if met:
                canvas.circle(end, 0, colour, least=2)
    return seen & sight.sees(view)[0, :-1].numpy()


@lru_cache(maxsize=1)
def _sensors(clip: Clip) -> tuple[Sight, Lidar | None]:
    given = clip.settings, [clip.layout], torch.device("cpu")
    return Sight(*given), Lidar(*given) if clip.settings.sensing.lidar else None


def _viewpoint(clip: Clip, crowd: Crowd, position: Array, heading: float) -> Viewpoint:
    """A batch of one. An empty slot comes last, since there may be nobody."""
    radius = np.array(list(clip.settings.classes.values()))[crowd.kind]
    columns = np.column_stack([crowd.position, radius, crowd.half_size, crowd.heading])
    slots = torch.tensor(np.pad(columns, ((0, 1), (0, 0))).T, dtype=torch.float32)[None]
    pose = slots.new_tensor(position)[None], slots.new_tensor([heading])
    return Viewpoint(*pose, torch.tensor([0]), slots[:, :-4], slots[:, -4], slots[:, -3:])
