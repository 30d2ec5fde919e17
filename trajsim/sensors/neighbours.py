"""The observation blocks `neighbours` and `mask`."""

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional

from trajsim._util.vectors import vector
from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.observation import Observation
from trajsim.interfaces.observation_block import ObservationBlock, RobotFrame
from trajsim.sensors.scaled import ScaledBlock, by_neighbour


class NeighboursBlock(ScaledBlock):
    """Each neighbour's place, velocity, closest approach, nearness, size and class.

    Where there are boxes, its heading, length and width follow.
    """

    name = "neighbours"

    def signs(self, vector: list[int]) -> list[int]:
        body = [1, -1, 1, 1] * self.settings.has_boxes
        return (
            vector * 3 + [1] * (3 + len(self.settings.classes)) + body
        ) * self.settings.neighbours

    def observe(self, observation: Observation, frame: RobotFrame) -> Tensor:
        settings, others = self.settings, observation.others
        places = frame.points(others.position) * self.per_metre
        velocities = torch.cat([observation.robot.velocity[..., None], others.velocity.mT], 2).mT
        velocities = frame.vectors(velocities) * self.per_speed  # the robot's first
        columns = [
            *places.unbind(2),
            *velocities[:, 1:].unbind(2),
            *self._passing(places, velocities),
            others.radius / (2 * settings.contact.robot_radius),
            *((others.kind == kind).float() for kind in range(len(settings.classes))),
        ]
        if others.heading is not None and others.size is not None:
            turn = others.heading - observation.robot.heading[:, None]
            sizes = others.size / (2 * settings.robot_reach)
            columns += [turn.cos(), turn.sin(), *sizes.unbind(2)]
        # With the mask among the columns, compiled code looks it up once for each neighbour.
        rows = vector([*columns, others.valid.float()])
        return by_neighbour(rows[..., :-1], rows[..., -1] > 0, settings.neighbours)

    def _passing(self, places: Tensor, velocities: Tensor) -> list[Tensor]:
        """Where and when each neighbour will pass closest if all go straight; its nearness."""
        x, y, *_ = offset = places.unbind(2)
        dx, dy, *_ = closing = (2 * (velocities[:, 1:] - velocities[:, :1])).unbind(2)  # a horizon
        when = ((x * dx + y * dy) / (-1e-6 - dx * dx - dy * dy)).clamp(0, 1)
        contact = 2 * self.settings.contact.robot_radius / self.length
        miss = [
            ((start + when * move) / (4 * contact)).clamp(-1, 1)
            for start, move in zip(offset, closing, strict=True)
        ]
        nearness = contact / (x * x + y * y).sqrt().clamp(min=contact)
        return [*miss, when, nearness]


class MaskBlock(ObservationBlock):
    """1 for each slot of `neighbours` and `forecast` that holds an agent."""

    name = "mask"

    def space(self, settings: Settings) -> spaces.Box:
        return spaces.Box(0, 1, (settings.neighbours,), np.float32)

    def observe(self, observation: Observation, frame: RobotFrame) -> Tensor:
        mask = observation.others.valid.float()
        missing = observation.settings.neighbours - mask.shape[1]
        return functional.pad(mask, (0, missing)) if missing else mask

    def mirror(self, values: Array) -> Array:
        return values
