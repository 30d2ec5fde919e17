"""A 2-D lidar, and its observation block."""

from collections.abc import Sequence

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from trajsim._util import noise
from trajsim._util.errors import InputError
from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.layout import Layout
from trajsim.datatypes.observation import Observation
from trajsim.interfaces.observation_block import ObservationBlock, RobotFrame
from trajsim.sensors import rays
from trajsim.sensors.sight import Viewpoint


class Lidar:
    """Measures from the robot's centre to the nearest body, or to the edge of free space."""

    def __init__(self, settings: Settings, layouts: Sequence[Layout], device: torch.device) -> None:
        self.rules = settings.sensing
        angles = torch.tensor(self.rules.lidar_angles, dtype=torch.float32, device=device)
        self.cos, self.sin = angles.cos(), angles.sin()
        self.walls = rays.walls_of([each.free for each in layouts], settings.map.cell, device)

    def scan(self, view: Viewpoint, key: Tensor | None = None) -> Tensor:
        """(B, rays) metres, up to its reach. With a noise `key` (B,), the sensor's errors apply."""
        rules, distance = self.rules, view.measure(self._distances)
        if key is not None and rules.noise:
            distance = distance + rules.noise * noise.normal(key, len(self.cos))
        if key is not None and rules.dropout:
            lost = noise.uniform(noise.mix(key, 1), len(self.cos)) < rules.dropout
            distance = distance.masked_fill(lost, rules.lidar_reach)
        return distance.clamp(0, rules.lidar_reach)

    def _distances(self, view: Viewpoint) -> Tensor:
        cos, sin = view.heading.cos()[:, None], view.heading.sin()[:, None]
        ways = torch.stack([self.cos * cos - self.sin * sin, self.cos * sin + self.sin * cos], 1)
        offset = view.others - view.position[..., None]
        distance = rays.to_bodies(ways, offset, view.radius, view.body).amin(1)
        return distance.minimum(rays.to_walls(ways, view.position, self.walls[view.layout]))


class LidarBlock(ObservationBlock):
    """Each ray's distance as a share of the lidar's reach, so that 1 is nothing met."""

    name = "lidar"

    def space(self, settings: Settings) -> spaces.Box:
        if not settings.sensing.lidar:
            raise InputError(
                "the block 'lidar' needs its number of rays, as in sensing={'lidar': 64}"
            )
        return spaces.Box(0, 1, (settings.sensing.lidar,), np.float32)

    def observe(self, observation: Observation, frame: RobotFrame) -> Tensor:
        assert observation.lidar is not None
        return observation.lidar / observation.settings.sensing.lidar_reach

    def mirror(self, values: Array) -> Array:
        return values[..., ::-1]
