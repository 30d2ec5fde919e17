"""How robots move. Each function takes any leading axes, so planners can roll out with them.

Actions lie in [-1, 1]. `steer` is the inverse of `step`: the action that comes nearest to a wanted
course and speed. `Command` is therefore all that a follower or planner has to produce.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import torch
from pydantic import PositiveFloat
from torch import Tensor

from trajsim.checked import Checked
from trajsim.tensors import bearing, norm, rotate_planes, vector, wrap


class Robot(NamedTuple):
    position: Tensor  # (..., D) metres
    velocity: Tensor  # (..., D) m/s
    heading: Tensor  # (...) radians anticlockwise from +x; the x axis of the robot's frame


class Command(NamedTuple):
    course: Tensor  # (...) radians, world frame
    speed: Tensor  # (...) m/s over the ground
    climb: Tensor  # (...) m/s; ignored on the ground


@dataclass(frozen=True)
class Unicycle(Checked):
    """A bicycle seen from above. Action: (accelerate, turn left)."""

    kind: Literal["unicycle"]
    max_speed: PositiveFloat
    acceleration: PositiveFloat
    braking: PositiveFloat
    lateral_acceleration: PositiveFloat
    turn_radius: PositiveFloat
    min_speed: ClassVar[float] = 0.0
    dimensions: ClassVar[int] = 2

    def start(self, position: Tensor, velocity: Tensor, to_goal: Tensor) -> Robot:
        return Robot(position, _limit(velocity, self.max_speed), bearing(velocity))

    def step(self, robot: Robot, action: Tensor, dt: float) -> Robot:
        throttle, turn = action.unbind(-1)
        before = norm(robot.velocity)
        change = _scale(throttle, self.acceleration * dt, self.braking * dt)
        speed = (before + change).clamp(0, self.max_speed)
        heading = wrap(robot.heading + turn * self._turn_rate((before + speed) * 0.5) * dt)
        return _advance(robot, [speed * heading.cos(), speed * heading.sin()], heading, dt)

    def steer(self, robot: Robot, command: Command, dt: float) -> Tensor:
        speed, error = norm(robot.velocity), wrap(command.course - robot.heading)
        # Slow down enough to finish the turn in 0.8 s, but keep rolling: it cannot turn in place.
        cornering = self.lateral_acceleration * 0.8 / error.abs().clamp(min=1e-3)
        wanted = torch.minimum(command.speed, cornering.clamp(min=self._tightest_turn_speed))
        throttle = _scale(wanted - speed, 1 / (self.acceleration * dt), 1 / (self.braking * dt))
        turn = error / (self._turn_rate(speed) * dt).clamp(min=1e-3)
        return vector([throttle, turn]).clamp(-1, 1)

    def _turn_rate(self, speed: Tensor) -> Tensor:
        by_grip = self.lateral_acceleration / speed.clamp(min=1e-3)
        return torch.minimum(speed / self.turn_radius, by_grip)

    @property
    def _tightest_turn_speed(self) -> float:
        return math.sqrt(self.lateral_acceleration * self.turn_radius)


@dataclass(frozen=True)
class PointMass(Checked):
    """Moves in any direction, and keeps facing as it did at the start, towards the goal.

    Action: acceleration (forward, left), limited to length 1.
    """

    kind: Literal["point-mass"]
    max_speed: PositiveFloat
    acceleration: PositiveFloat
    min_speed: ClassVar[float] = 0.0
    dimensions: ClassVar[int] = 2

    def start(self, position: Tensor, velocity: Tensor, to_goal: Tensor) -> Robot:
        return Robot(position, _limit(velocity, self.max_speed), bearing(to_goal))

    def step(self, robot: Robot, action: Tensor, dt: float) -> Robot:
        push = rotate_planes(_limit(action, 1.0), robot.heading.cos(), robot.heading.sin())
        velocity = _limit(robot.velocity + push * (self.acceleration * dt), self.max_speed)
        return _advance(robot, velocity, robot.heading, dt)

    def steer(self, robot: Robot, command: Command, dt: float) -> Tensor:
        course, speed = command.course, command.speed.clamp(0, self.max_speed)
        change = vector([speed * course.cos(), speed * course.sin()]) - robot.velocity
        push = rotate_planes(change, robot.heading.cos(), -robot.heading.sin())
        return _limit(push / (self.acceleration * dt), 1.0)


@dataclass(frozen=True)
class FixedWing(Checked):
    """A light aircraft, in speeds over the ground. Action: (accelerate, turn left, climb)."""

    kind: Literal["fixed-wing"]
    min_speed: PositiveFloat
    max_speed: PositiveFloat
    acceleration: PositiveFloat
    turn_rate: PositiveFloat  # degrees a second
    climb: PositiveFloat
    descent: PositiveFloat
    dimensions: ClassVar[int] = 3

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
        climb = _scale(pitch, self.climb, self.descent)
        return _advance(robot, [speed * heading.cos(), speed * heading.sin(), climb], heading, dt)

    def steer(self, robot: Robot, command: Command, dt: float) -> Tensor:
        throttle = (command.speed - norm(robot.velocity)) / (self.acceleration * dt)
        turn = wrap(command.course - robot.heading) / (math.radians(self.turn_rate) * dt)
        pitch = _scale(command.climb, 1 / self.climb, 1 / self.descent)
        return vector([throttle, turn, pitch]).clamp(-1, 1)


Dynamics = Unicycle | PointMass | FixedWing


def move_freely(robot: Robot, displacement: Tensor, dt: float) -> Robot:
    """No limits at all. Recorded agents keep to none, so their replay cannot either."""
    heading = torch.where(norm(displacement) > 0, bearing(displacement), robot.heading)
    return Robot(robot.position + displacement, displacement / dt, heading)


def _advance(robot: Robot, velocity: Tensor | list[Tensor], heading: Tensor, dt: float) -> Robot:
    velocity = vector(velocity) if isinstance(velocity, list) else velocity
    return Robot(robot.position + (robot.velocity + velocity) * (dt / 2), velocity, heading)


def _scale(value: Tensor, if_positive: float, if_negative: float) -> Tensor:
    return torch.nn.functional.leaky_relu(value * if_positive, if_negative / if_positive)


def _limit(arrow: Tensor, length: float) -> Tensor:
    return arrow * (length / norm(arrow).clamp(min=length))[..., None]
