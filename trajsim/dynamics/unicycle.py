"""The roundabout's robot: it drives forwards, and turns within the grip of its tyres."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor

from trajsim._util.vectors import norm, vector, wrap
from trajsim.datatypes.robot import Command, Robot
from trajsim.dynamics.motion import BuiltInDynamics, advance, scale_by_sign


@dataclass(frozen=True)
class Unicycle(BuiltInDynamics):
    """A bicycle seen from above. Action: (accelerate, turn left)."""

    kind: Literal["unicycle"]
    max_speed: PositiveFloat
    acceleration: PositiveFloat
    braking: PositiveFloat
    lateral_acceleration: PositiveFloat
    turn_radius: PositiveFloat

    def step(self, robot: Robot, action: Tensor, dt: float) -> Robot:
        throttle, turn = action.unbind(-1)
        before = norm(robot.velocity)
        change = scale_by_sign(throttle, self.acceleration * dt, self.braking * dt)
        speed = (before + change).clamp(0, self.max_speed)
        heading = wrap(robot.heading + turn * self._turn_rate((before + speed) * 0.5) * dt)
        return advance(robot, [speed * heading.cos(), speed * heading.sin()], heading, dt)

    def steer(self, robot: Robot, command: Command, dt: float) -> Tensor:
        speed, error = norm(robot.velocity), wrap(command.course - robot.heading)
        # Slow down enough to finish the turn in 0.8 s, but keep rolling: it cannot turn in place.
        cornering = self.lateral_acceleration * 0.8 / error.abs().clamp(min=1e-3)
        wanted = torch.minimum(command.speed, cornering.clamp(min=self._tightest_turn_speed))
        throttle = scale_by_sign(
            wanted - speed, 1 / (self.acceleration * dt), 1 / (self.braking * dt)
        )
        turn = error / (self._turn_rate(speed) * dt).clamp(min=1e-3)
        return vector([throttle, turn]).clamp(-1, 1)

    def _turn_rate(self, speed: Tensor) -> Tensor:
        by_grip = self.lateral_acceleration / speed.clamp(min=1e-3)
        return torch.minimum(speed / self.turn_radius, by_grip)

    @property
    def _tightest_turn_speed(self) -> float:
        return math.sqrt(self.lateral_acceleration * self.turn_radius)
