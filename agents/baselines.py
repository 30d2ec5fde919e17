"""Baseline agents that ignore traffic: two floors, and the recorded agent as a reference."""

import torch
from torch import Tensor

from trajsim.datatypes.observation import Observation
from trajsim.datatypes.route import follow
from trajsim.interfaces.agent import Agent


class Blind(Agent):
    """Follows the route at the recorded agent's pace, and ignores traffic."""

    reads_regions = False

    def act(self, observation: Observation) -> Tensor:
        settings, robot = observation.settings, observation.robot
        command = follow(settings.route, observation.target, robot, observation.pace)
        return settings.robot.steer(robot, command, settings.dt)


class Swerve(Agent):
    """A cheap trick: blind, but flat out, and keeping to the right of the route at first."""

    reads_regions = False
    COURSE = -0.3  # radians off the follower's
    UNTIL = 0.25  # of the time limit

    def act(self, observation: Observation) -> Tensor:
        settings, robot = observation.settings, observation.robot
        speed = torch.full_like(observation.pace, settings.robot.max_speed)
        command = follow(settings.route, observation.target, robot, speed)
        seconds = observation.step * settings.dt
        early = seconds < self.UNTIL * (seconds + observation.time_left)
        command = command._replace(course=command.course + self.COURSE * early)
        return settings.robot.steer(robot, command, settings.dt)


class Recorded(Agent):
    """Goes exactly where the route's owner went. Its actions are displacements in metres."""

    looks_ahead, moves_freely, reads_regions = True, True, False

    def act(self, observation: Observation) -> Tensor:
        path = observation.recorded
        assert path is not None
        then = (observation.step + 1).clamp(max=path.shape[1] - 1)
        return path.take_along_dim(then[:, None, None], 1)[:, 0] - observation.robot.position
