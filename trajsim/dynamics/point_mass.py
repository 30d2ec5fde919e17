"""The court's robot: it accelerates in any direction."""

from dataclasses import dataclass
from typing import Literal

from pydantic import PositiveFloat
from torch import Tensor

from trajsim._util.vectors import bearing, limit_length, rotate_planes, vector
from trajsim.datatypes.robot import Command, Robot
from trajsim.dynamics.motion import BuiltInDynamics, advance


@dataclass(frozen=True)
class PointMass(BuiltInDynamics):
    """A point mass that moves in any direction, and keeps its first heading, towards the goal.

    Action: acceleration (forward, left), limited to length 1.
    """

    kind: Literal["point-mass"]
    max_speed: PositiveFloat
    acceleration: PositiveFloat

    def start(self, position: Tensor, velocity: Tensor, to_goal: Tensor) -> Robot:
        return Robot(position, limit_length(velocity, self.max_speed), bearing(to_goal))

    def step(self, robot: Robot, action: Tensor, dt: float) -> Robot:
        push = rotate_planes(limit_length(action, 1.0), robot.heading.cos(), robot.heading.sin())
        velocity = limit_length(robot.velocity + push * (self.acceleration * dt), self.max_speed)
        return advance(robot, velocity, robot.heading, dt)

    def steer(self, robot: Robot, command: Command, dt: float) -> Tensor:
        course, speed = command.course, command.speed.clamp(0, self.max_speed)
        change = vector([speed * course.cos(), speed * course.sin()]) - robot.velocity
        push = rotate_planes(change, robot.heading.cos(), -robot.heading.sin())
        return limit_length(push / (self.acceleration * dt), 1.0)
