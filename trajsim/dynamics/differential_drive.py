"""A robot on two driven wheels, which can turn on the spot."""

import math
from dataclasses import dataclass
from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from trajsim._util.vectors import vector, wrap
from trajsim.datatypes.robot import Command, Robot
from trajsim.dynamics.motion import BuiltInDynamics, advance, scale_by_sign


@dataclass(frozen=True)
class DifferentialDrive(BuiltInDynamics):
    """Action: (the wanted speed, the rate of turn to the left), each as a share of its limit."""

    kind: Literal["differential-drive"]
    max_speed: PositiveFloat
    reverse_speed: NonNegativeFloat
    acceleration: PositiveFloat
    turn_rate: PositiveFloat  # degrees a second

    def step(self, robot: Robot, action: Tensor, dt: float) -> Robot:
        drive, turn = action.unbind(-1)
        cos, sin = robot.heading.cos(), robot.heading.sin()
        before = robot.velocity[..., 0] * cos + robot.velocity[..., 1] * sin  # negative in reverse
        change = scale_by_sign(drive, self.max_speed, self.reverse_speed) - before
        speed = before + change.clamp(-self.acceleration * dt, self.acceleration * dt)
        heading = wrap(robot.heading + turn * (math.radians(self.turn_rate) * dt))
        return advance(robot, [speed * heading.cos(), speed * heading.sin()], heading, dt)

    def steer(self, robot: Robot, command: Command, dt: float) -> Tensor:
        error, most = wrap(command.course - robot.heading), math.radians(self.turn_rate) * dt
        # It drives only as far as that leads the wanted way, so it turns round on the spot.
        along = (error.abs() - most).clamp(min=0).cos().clamp(min=0)
        return vector([along * command.speed / self.max_speed, error / most]).clamp(-1, 1)
