"""The observation block `route`."""

import math

import numpy as np
import torch
from torch import Tensor

from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.observation import Observation
from trajsim.interfaces.observation_block import RobotFrame
from trajsim.sensors.scaled import ScaledBlock

WAYPOINTS_AHEAD = (0, 1, 3, 6)
PROBE_DIRECTIONS, PROBE_RANGES = 8, (0.15, 0.5)  # ranges in units of `ScaledBlock.length`


class RouteBlock(ScaledBlock):
    """Some of the waypoints ahead, and the clearance from the bounds on two rings of probes."""

    name = "route"

    def start(self, settings: Settings, device: torch.device) -> None:
        super().start(settings, device)
        angles = torch.arange(PROBE_DIRECTIONS) * (math.tau / PROBE_DIRECTIONS)
        ring = torch.stack([angles.cos(), angles.sin(), 0 * angles], 1)
        rings = [ring[:, : settings.robot.dimensions] * each * self.length for each in PROBE_RANGES]
        self.probes = torch.cat(rings).to(device)
        self.ahead = torch.tensor(WAYPOINTS_AHEAD, device=device)

    def signs(self, vector: list[int]) -> list[int]:
        return vector * len(WAYPOINTS_AHEAD) + [1] * len(self.probes)

    def mirror(self, values: Array) -> Array | None:
        order = np.arange(values.shape[-1])
        rings = order[-len(self.probes) :].reshape(-1, PROBE_DIRECTIONS)
        rings[:] = rings[:, -np.arange(PROBE_DIRECTIONS)]
        return super().mirror(values[..., order])

    def observe(self, observation: Observation, frame: RobotFrame) -> Tensor:
        route = observation.route
        index = (observation.waypoint[:, None] + self.ahead).clamp(max=route.table.shape[1] - 1)
        way = frame.points(route.at(index).position) * self.per_metre
        clearance = observation.clearance(frame.to_world(self.probes))
        return torch.cat([way.flatten(1), clearance * (self.upward / self.length)], 1)
