"""What the built-in observation blocks share: their units, bounds and mirror images."""

from abc import abstractmethod

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional

from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.interfaces.observation_block import ObservationBlock

LIMIT = 10.0  # every value is clipped to this size


class ScaledBlock(ObservationBlock):
    """A flat vector in the robot's frame. Lengths are in units of `length`, speeds of the top one.

    It is flat because Stable-Baselines3's checker warns of any other shape.
    """

    def start(self, settings: Settings, device: torch.device) -> None:
        robot, contact = settings.robot, settings.contact
        self.settings, self.length = settings, robot.max_speed * settings.planning.horizon / 2
        # Heights are magnified so that the separation cylinder is as tall as it is wide.
        self.upward = 2 * contact.robot_radius / contact.height if contact.height else 1.0
        gain = torch.tensor([1.0, 1.0, self.upward][: robot.dimensions], device=device)
        self.per_metre, self.per_speed = gain / self.length, gain / robot.max_speed

    @abstractmethod
    def signs(self, vector: list[int]) -> list[int]:
        """The sign that mirroring gives each of the block's values, given those of one vector."""

    def space(self, settings: Settings) -> spaces.Box:
        return spaces.Box(-LIMIT, LIMIT, self._signs().shape, np.float32)

    def mirror(self, values: Array) -> Array | None:
        return values * self._signs()

    def _signs(self) -> Array:
        return np.array(self.signs([1, -1, 1][: self.settings.robot.dimensions]), np.float32)


def by_neighbour(rows: Tensor, valid: Tensor, neighbours: int) -> Tensor:
    """(B, n, width) to (B, neighbours × width), with zeros for the slots that are not valid."""
    rows = torch.where(valid[..., None], rows, 0)
    missing = neighbours - rows.shape[1]
    return (functional.pad(rows, (0, 0, 0, missing)) if missing else rows).flatten(1)
