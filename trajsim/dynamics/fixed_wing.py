"""Fixed-wing dynamics, for the airspace: it cannot stop, and turns and climbs at limited rates."""

import math
from dataclasses import dataclass, field
from typing import Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor

from trajsim._util.vectors import bearing, norm, vector, wrap
from trajsim.datatypes.robot import Command, Robot
from trajsim.dynamics.motion import BuiltInDynamics, advance, scale_by_sign


@dataclass(frozen=True)
class FixedWing(BuiltInDynamics):
    """A light aircraft, in speeds over the ground. Action: (accelerate, turn left, climb)."""

    kind: Literal["fixed-wing"]
    min_speed: PositiveFloat = field()  # required, unlike that of any Dynamics
    max_speed: PositiveFloat
    acceleration: PositiveFloat
    turn_rate: PositiveFloat  # degrees a second
    climb: PositiveFloat
    descent: PositiveFloat
    dimensions = 3

    def start(self, position: Tensor, velocity: Tensor, to_goal: Tensor) -> Robot:
        speed, heading = norm(velocity).clamp(self.min_speed, self.max_speed), bearing(velocity)
        climb = velocity[..., 2].clamp(-self.descent, self.climb)
        velocity = torch.stack([speed * heading.cos(), speed * heading.sin(), climb], -1)
        return Robot(position, velocity, heading)

    def step(self, robot: Robot, action: Tensor, dt: float) -> Robot:
        throttle, turn, pitch = action.unbind(-1)
        speed = norm(robot.velocity) + throttle * (self.acceleration * dt)
        speed = speed.clamp(self.min_speed, self.max_speed)
        heading = wrap(robot.heading + turn * (math.radians(self.turn_rate) * dt))
        climb = scale_by_sign(pitch, self.climb, self.descent)
        return advance(robot, [speed * heading.cos(), speed * heading.sin(), climb], heading, dt)

    def steer(self, robot: Robot, command: Command, dt: float) -> Tensor:
        throttle = (command.speed - norm(robot.velocity)) / (self.acceleration * dt)
        turn = wrap(command.course - robot.heading) / (math.radians(self.turn_rate) * dt)
        pitch = scale_by_sign(command.climb, 1 / self.climb, 1 / self.descent)
        return vector([throttle, turn, pitch]).clamp(-1, 1)
