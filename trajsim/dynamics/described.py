"""What a saved run keeps of a user's own robot."""

from dataclasses import dataclass
from typing import Literal, Self

from torch import Tensor

from trajsim._util.errors import InputError
from trajsim._util.validation import Checked
from trajsim.datatypes.robot import Robot
from trajsim.interfaces.dynamics import Dynamics


@dataclass(frozen=True)
class Described(Dynamics, Checked):
    """A robot's name and limits, which are enough to draw and report a run without its code."""

    kind: Literal["own"]
    name: str
    max_speed: float
    acceleration: float
    min_speed: float = 0.0
    dimensions: int = 2

    @classmethod
    def of(cls, robot: Dynamics) -> Self:
        """The description of any robot."""
        limits = robot.max_speed, robot.acceleration, robot.min_speed
        top, acceleration, least = map(float, limits)
        return cls("own", type(robot).__name__, top, acceleration, least, robot.dimensions)

    def step(self, robot: Robot, action: Tensor, dt: float) -> Robot:
        raise InputError(f"the robot {self.name} is only described here; give its class as `robot`")
