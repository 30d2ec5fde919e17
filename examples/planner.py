"""A batched planner: take the course that keeps clear of the forecasts and is nearest the route's.

trajsim evaluate court --agent examples/planner.py:Sidestep
"""

import torch

import trajsim
from trajsim.engine.route import follow


class Sidestep(trajsim.Agent):
    def act(self, observation):
        settings, robot = observation.settings, observation.robot
        command = follow(settings.route, observation.target, robot, 1.3 * observation.pace)
        turns = torch.linspace(-1.2, 1.2, 13).to(robot.heading)
        seconds = torch.linspace(0.1, 0.6, 8).to(turns) * settings.planning.horizon

        course = command.course[:, None] + turns  # (B, 13)
        velocity = torch.stack([course.cos(), course.sin()], -1) * command.speed[:, None, None]
        ours = robot.position[:, None, None, :2] + velocity[:, :, None] * seconds[:, None]
        theirs = observation.futures(seconds)[..., :2]  # (B, K, N, T, 2)
        distance = (ours[:, :, None, None] - theirs[:, None]).norm(dim=-1).amin(-1)
        too_near = (1 - distance / (4 * settings.contact.robot_radius)).clamp(min=0)
        solid = (observation.others.radius > 0)[:, None, None]
        risk = ((too_near * solid).amax(-1) * observation.forecast.weight[:, None]).sum(-1)

        best = (risk + 0.15 * turns.abs()).argmin(1)
        command = command._replace(course=command.course + turns[best])
        return settings.robot.steer(robot, command, settings.dt)
