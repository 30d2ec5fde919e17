"""The Dynamics interface: how a robot moves, and which actions it takes."""

from abc import ABC, abstractmethod

import numpy as np
from gymnasium import spaces
from torch import Tensor

from trajsim._util.errors import InputError
from trajsim._util.vectors import bearing, limit_length
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.robot import Command, Robot


class Dynamics(ABC):
    """A robot's equations of motion, as pure functions of tensors.

    They must take any leading axes, written `...`, since planners roll out many plans at once.
    """

    max_speed: float  # m/s over the ground; it scales observations and plans
    acceleration: float  # m/s², by which planners judge how soon it regains that speed
    min_speed: float = 0.0
    dimensions: int = 2  # D; 3 in the air
    extra_size: int = 0  # E, the numbers in `Robot.extra`
    # Its body: a box, a disc, or with none of these the disc of the scenario's robot. Metres.
    length: float | None = None
    width: float | None = None
    radius: float | None = None
    # Its actuators, which the simulator puts between the action and `step`.
    lag: float = 0.0  # seconds: the time constant with which they follow
    delay: float = 0.0  # seconds before they begin to, rounded up to whole steps
    noise: float = 0.0  # the standard deviation of their error, as a share of half their range
    compiles: bool = True  # false keeps it out of compiled code

    @property
    def action_space(self) -> spaces.Box:
        """A finite Box (A,), to which actions are clipped. By default it is [-1, 1] on D axes."""
        return spaces.Box(-1, 1, (self.dimensions,), np.float32)

    def start(self, position: Tensor, velocity: Tensor, to_goal: Tensor) -> Robot:
        """The state in which the robot takes over from a recorded agent.

        Args:
            position: (..., D) metres.
            velocity: (..., D) m/s, the recorded agent's. It may exceed the robot's limits.
            to_goal: (..., D) metres from there to the goal.

        Returns:
            By default, a robot that faces the way it moves, with `extra` at zero.
        """
        heading = bearing(velocity)
        extra = position.new_zeros(*heading.shape, self.extra_size) if self.extra_size else None
        return Robot(position, limit_length(velocity, self.max_speed), heading, extra)

    @abstractmethod
    def step(self, robot: Robot, action: Tensor, dt: float) -> Robot:
        """Move the robot by one step.

        Args:
            robot: Its state, with leading axes (...).
            action: (..., A), within the action space.
            dt: Seconds.

        Returns:
            Its state `dt` seconds later.
        """

    def steer(self, robot: Robot, command: Command, dt: float) -> Tensor:
        """The action (..., A) that comes nearest to a wanted course and speed.

        The built-in planners need it; policies do not.
        """
        raise InputError(f"this planner needs a `steer` method, which {type(self).__name__} lacks")

    @property
    def steers(self) -> bool:
        """Whether it has a `steer` of its own."""
        return type(self).steer is not Dynamics.steer

    def least_time(self, distance: Tensor, speed: Tensor) -> Tensor:
        """Seconds to go `distance` metres straight on and flat out, from `speed` m/s that way."""
        peak = (speed.square() + 2 * self.acceleration * distance).sqrt()
        peak = peak.clamp(1e-3, self.max_speed)
        return (distance + (peak - speed).square() / (2 * self.acceleration)) / peak

    def mirror(self, action: Array) -> Array | None:
        """The actions (..., A) with left and right swapped, or None if it has no such symmetry."""
        return None
