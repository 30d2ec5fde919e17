"""What a saved run keeps of a user's own robot."""

from dataclasses import dataclass, fields
from typing import Literal

from torch import Tensor

from trajsim._util.errors import InputError
from trajsim._util.validation import Checked, parse
from trajsim.config import registry
from trajsim.datatypes.robot import Robot
from trajsim.dynamics.actuators import bare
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
    length: float | None = None
    width: float | None = None
    radius: float | None = None
    lag: float = 0.0
    delay: float = 0.0
    noise: float = 0.0

    def step(self, robot: Robot, action: Tensor, dt: float) -> Robot:
        raise InputError(f"the robot {self.name} is only described here; give its class as `robot`")


def describe(robot: Dynamics) -> Dynamics:
    """A robot as plain values: a built-in one's table, or else its Described."""
    robot = bare(robot)
    if registry.is_built_in(robot):
        return robot
    limits = {each.name: getattr(robot, each.name) for each in fields(Described)[2:]}
    return parse(Described, {"kind": "own", "name": type(robot).__name__, **limits}, "robot")
