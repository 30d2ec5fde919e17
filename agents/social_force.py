"""Helbing and Molnár's social forces, with Zanlungo's collision prediction. It uses no forecast."""

import torch
from torch import Tensor

from trajsim._util.vectors import bearing, norm
from trajsim.datatypes.observation import Observation
from trajsim.datatypes.robot import Command
from trajsim.datatypes.route import follow
from trajsim.interfaces.agent import Agent, Setup, check_on_the_ground


class SocialForce(Agent):
    """A planner that each other agent repels, from its closest approach, harder the sooner it is.

    Forces are given as the change of velocity that they make, in units of the top speed.
    """

    reads_regions = False

    def __init__(
        self, push: float = 1.0, reach: float = 1.0, wall: float = 0.3, haste: float = 1.3
    ) -> None:
        """`reach` is in personal spaces, and `haste` times the recorded agent's pace."""
        self.push, self.reach, self.wall, self.haste = push, reach, wall, haste

    def start(self, setup: Setup) -> None:
        check_on_the_ground("social-force", setup.settings)
        self.probes = torch.tensor([[1, 0], [-1, 0], [0, 1], [0, -1]], device=setup.device)

    def act(self, observation: Observation) -> Tensor:
        settings, robot, others = observation.settings, observation.robot, observation.others
        horizon, reach = settings.planning.horizon, self.reach * settings.contact.personal_space
        course, speed, climb = follow(
            settings.route, observation.target, robot, self.haste * observation.pace
        )
        wanted = torch.stack([course.cos(), course.sin()], 1) * speed[:, None]

        offset = robot.position[:, None] - others.position
        closing = robot.velocity[:, None] - others.velocity
        when = (-(offset * closing).sum(2) / (norm(closing).square() + 1e-6)).clamp(0, horizon)
        miss = offset + closing * when[..., None]
        gap = norm(miss) - others.radius - settings.robot_reach
        size = (-gap.clamp(min=0) / reach - 3 * when / horizon).exp() * (others.radius > 0)
        force = self.push * (miss * (size / (norm(miss) + 1e-6))[..., None]).sum(1)

        ahead = robot.position + robot.velocity * (horizon / 8)
        around = observation.clearance(ahead[:, None] + self.probes * settings.map.cell)
        inward = (around[:, ::2] - around[:, 1::2]) / (2 * settings.map.cell)
        force += self.wall * inward * (-around.mean(1, keepdim=True).clamp(min=0) / reach).exp()

        wanted = wanted + force * settings.robot.max_speed
        return settings.robot.steer(
            robot, Command(bearing(wanted), norm(wanted), climb), settings.dt
        )
