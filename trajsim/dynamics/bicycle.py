"""A car, as a kinematic bicycle with a limited steering angle and rate."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from trajsim._util.vectors import norm, vector, wrap
from trajsim.datatypes.robot import Command, Robot
from trajsim.dynamics.motion import BuiltInDynamics, advance, scale_by_sign

SETTLING = 0.5  # seconds in which `steer` means to remove an error of course


@dataclass(frozen=True)
class Bicycle(BuiltInDynamics):
    """Action: (accelerate, the wanted steering angle to the left). Extra state: that angle.

    Its position is midway between the axles, so in a turn it moves a little inwards of its heading.
    """

    kind: Literal["bicycle"]
    max_speed: PositiveFloat
    acceleration: PositiveFloat
    braking: PositiveFloat
    lateral_acceleration: PositiveFloat
    wheelbase: PositiveFloat
    max_steering: Annotated[float, Field(gt=0, le=80)]  # degrees
    steering_rate: PositiveFloat  # degrees a second
    extra_size = 1

    def step(self, robot: Robot, action: Tensor, dt: float) -> Robot:
        assert robot.extra is not None
        throttle, wheel = action.unbind(-1)
        before, angle = norm(robot.velocity), robot.extra[..., 0]
        change = scale_by_sign(throttle, self.acceleration * dt, self.braking * dt)
        speed = (before + change).clamp(0, self.max_speed)
        grip = (self.lateral_acceleration * self.wheelbase / speed.square().clamp(min=1e-3)).atan()
        wanted = (wheel * math.radians(self.max_steering)).clamp(-grip, grip)
        most = math.radians(self.steering_rate) * dt
        angle = angle + (wanted - angle).clamp(-most, most)
        slip = (angle.tan() / 2).atan()
        heading = wrap(robot.heading + (before + speed) * slip.sin() * (dt / self.wheelbase))
        course = heading + slip
        moved = advance(robot, [speed * course.cos(), speed * course.sin()], heading, dt)
        return Robot(moved.position, moved.velocity, heading, angle[..., None])

    def steer(self, robot: Robot, command: Command, dt: float) -> Tensor:
        speed, error = norm(robot.velocity), wrap(command.course - robot.heading)
        lock = math.radians(self.max_steering)
        # Slow down enough to finish the turn in a second, but keep rolling.
        tightest = math.sqrt(self.lateral_acceleration * self.wheelbase / math.tan(lock))
        cornering = (self.lateral_acceleration / error.abs().clamp(min=1e-3)).clamp(min=tightest)
        change = torch.minimum(command.speed, cornering) - speed
        throttle = scale_by_sign(change, 1 / (self.acceleration * dt), 1 / (self.braking * dt))
        reach = speed * max(SETTLING, dt) + self.wheelbase / 2
        return vector([throttle, (error * self.wheelbase / reach).atan() / lock]).clamp(-1, 1)
