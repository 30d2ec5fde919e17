"""Real time for a planner: an action that is late arrives late."""

import math

import numpy as np
import torch
from torch import Tensor

from trajsim._util.vectors import bearing, norm
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.observation import Observation
from trajsim.datatypes.robot import STOPPED, Command


class Deadline:
    """Holds each robot's last action while its planner is still thinking.

    An action that takes `seconds` or less is in time for its own step. Each further step's worth
    of time delays it by a step, during which the planner is not asked again.
    """

    def __init__(self, seconds: float, first: Observation) -> None:
        settings, robot = first.settings, first.robot
        self.seconds, self.dt = seconds, settings.dt
        self.held = robot.heading.new_zeros(len(first.step), *settings.robot.action_space.shape)
        if settings.robot.steers:  # it goes on as it was going
            speed = norm(robot.velocity)
            course = bearing(robot.velocity).where(speed > STOPPED, robot.heading)
            self.held = settings.robot.steer(robot, Command(course, speed, 0 * speed), self.dt)
        self.coming, self.steps_left = self.held, torch.zeros_like(first.step)

    @property
    def busy(self) -> Tensor:
        """(B,) the robots whose planners have yet to answer an earlier step."""
        return self.steps_left > 0

    def in_effect(self, action: Tensor, latency: Array) -> Tensor:
        """This step's actions (B, A), given the new ones and the seconds (B,) that they took."""
        late = np.nan_to_num(latency - self.seconds).clip(0, 2**30 * self.dt)
        delay = self.steps_left.new_tensor([math.ceil(each / self.dt) for each in late])
        self.coming = torch.where(self.busy[:, None], self.coming, action)
        self.steps_left = torch.where(self.busy, self.steps_left - 1, delay)
        waits = self.busy & self.coming.isfinite().all(1)  # a failure shows at once
        self.held = torch.where(waits[:, None], self.held, self.coming)
        return self.held
