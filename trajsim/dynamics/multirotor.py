"""A drone, which can hover and accelerate in any direction."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor

from trajsim._util.vectors import bearing, limit_length, norm, rotate_planes, vector, wrap
from trajsim.datatypes.robot import STOPPED, Command, Robot
from trajsim.dynamics.motion import BuiltInDynamics, advance, scale_by_sign


@dataclass(frozen=True)
class Multirotor(BuiltInDynamics):
    """Action: (accelerate forward, accelerate left, climb). It turns to face the way it flies."""

    kind: Literal["multirotor"]
    max_speed: PositiveFloat
    acceleration: PositiveFloat
    turn_rate: PositiveFloat  # degrees a second
    climb: PositiveFloat
    descent: PositiveFloat
    dimensions = 3

    def start(self, position: Tensor, velocity: Tensor, to_goal: Tensor) -> Robot:
        level = limit_length(velocity[..., :2], self.max_speed)
        climb = velocity[..., 2:].clamp(-self.descent, self.climb)
        return Robot(position, torch.cat([level, climb], -1), bearing(velocity))

    def step(self, robot: Robot, action: Tensor, dt: float) -> Robot:
        push = limit_length(action[..., :2], 1.0) * (self.acceleration * dt)
        push = rotate_planes(push, robot.heading.cos(), robot.heading.sin())
        level = limit_length(robot.velocity[..., :2] + push, self.max_speed)
        most = math.radians(self.turn_rate) * dt
        turn = wrap(bearing(level) - robot.heading).clamp(-most, most) * (norm(level) > STOPPED)
        climb = scale_by_sign(action[..., 2], self.climb, self.descent)
        return advance(robot, [*level.unbind(-1), climb], wrap(robot.heading + turn), dt)

    def steer(self, robot: Robot, command: Command, dt: float) -> Tensor:
        course, speed = command.course, command.speed.clamp(0, self.max_speed)
        change = vector([speed * course.cos(), speed * course.sin()]) - robot.velocity[..., :2]
        push = rotate_planes(change, robot.heading.cos(), -robot.heading.sin())
        push = limit_length(push / (self.acceleration * dt), 1.0)
        climb = scale_by_sign(command.climb, 1 / self.climb, 1 / self.descent)
        return vector([*push.unbind(-1), climb.clamp(-1, 1)])
