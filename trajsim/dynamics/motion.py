"""What the built-in robots share."""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn import functional

from trajsim._util.validation import Checked
from trajsim._util.vectors import bearing, norm, vector
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.robot import Robot
from trajsim.interfaces.dynamics import Dynamics


@dataclass(frozen=True, kw_only=True)
class BuiltInDynamics(Dynamics, Checked):
    """A robot that a TOML table describes. Its second action is to the left."""

    length: PositiveFloat | None = None
    width: PositiveFloat | None = None
    radius: PositiveFloat | None = None
    lag: NonNegativeFloat = 0.0
    delay: NonNegativeFloat = 0.0
    noise: NonNegativeFloat = 0.0

    def mirror(self, action: Array) -> Array:
        mirrored = action.copy()
        mirrored[..., 1] *= -1
        return mirrored


def move_freely(robot: Robot, displacement: Tensor, dt: float) -> Robot:
    """The robot after a displacement with no limits, since recorded agents keep to none."""
    heading = torch.where(norm(displacement) > 0, bearing(displacement), robot.heading)
    return Robot(robot.position + displacement, displacement / dt, heading, robot.extra)


def advance(robot: Robot, velocity: Tensor | list[Tensor], heading: Tensor, dt: float) -> Robot:
    """The robot after a step in which its velocity changes evenly to this one."""
    velocity = vector(velocity) if isinstance(velocity, list) else velocity
    return Robot(robot.position + (robot.velocity + velocity) * (dt / 2), velocity, heading)


def scale_by_sign(value: Tensor, if_positive: float, if_negative: float) -> Tensor:
    """The value times one of two factors, chosen by its sign."""
    return functional.leaky_relu(value * if_positive, if_negative / if_positive)
