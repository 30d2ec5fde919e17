"""The ObservationBlock interface: one key of the Gymnasium observation."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import torch
from gymnasium import spaces
from torch import Tensor

from trajsim._util.vectors import rotate_planes
from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.observation import Observation
from trajsim.datatypes.robot import Robot

if TYPE_CHECKING:
    from trajsim._compile.compiler import Compiler


class RobotFrame:
    """Turns world coordinates into each of B robots' own, in which x is ahead and y to the left.

    Args:
        robot: The B robots whose positions and headings are the frames.
    """

    def __init__(self, robot: Robot) -> None:
        self._origin, heading = robot.position[:, None], robot.heading[:, None]
        self._cos, self._sin = heading.cos(), heading.sin()
        self._back = -self._sin

    def points(self, world: Tensor) -> Tensor:
        """(B, n, D) positions, as offsets from the robot."""
        return self.vectors(world - self._origin)

    def vectors(self, world: Tensor) -> Tensor:
        """(B, n, D) velocities or other directions, along the robot's axes."""
        return rotate_planes(world, self._cos, self._back)

    def to_world(self, offsets: Tensor) -> Tensor:
        """(B, n, D) positions, from offsets (n, D) or (B, n, D) along the robot's axes."""
        return rotate_planes(offsets, self._cos, self._sin) + self._origin


class ObservationBlock(ABC):
    """Makes one key of what a policy sees, by a pure function of the Observation."""

    name: str = ""  # its key; by default the class's name in lower case
    reads_history: bool = False  # true keeps `Observation.history` even with no predictor
    compiles: bool = True  # false keeps it out of compiled code
    capturable: bool = False  # kept out, it never waits for a GPU, so a CUDA graph can hold it

    def start(self, settings: Settings, device: torch.device) -> None:  # noqa: B027
        """Called once, before the other methods, to make any tensors that it needs."""

    def compile(self, compiler: "Compiler") -> None:  # noqa: B027
        """Called on a block that is kept out of compiled code, which may compile its own parts."""

    @abstractmethod
    def space(self, settings: Settings) -> spaces.Box:
        """The space of one environment's values. They are clipped to its bounds."""

    @abstractmethod
    def observe(self, observation: Observation, frame: RobotFrame) -> Tensor:
        """Compute the block's values.

        Args:
            observation: The present of B episodes, in the world frame.
            frame: Converts that to each robot's own frame.

        Returns:
            `(B, *space.shape)` values.
        """

    def mirror(self, values: Array) -> Array | None:
        """The values with left and right swapped, or None if that is not known.

        `values` is `(..., *space.shape)`. Training mirrors scenes only if every block can.
        """
        return None
