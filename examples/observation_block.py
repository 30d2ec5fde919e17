"""An observation block of your own: how near the nearest agent is, in each of eight sectors.

env = gymnasium.make("trajsim/Court-v0", observation=["robot", "route", Sectors()])
"""

import math

import numpy as np
import torch
from gymnasium import spaces

import trajsim


class Sectors(trajsim.ObservationBlock):
    """0 with nobody within `reach` metres, and up to 1. Sectors run leftwards from the rear."""

    name = "sectors"

    def __init__(self, count=8, reach=6.0):
        self.count, self.reach = count, reach

    def space(self, settings):
        return spaces.Box(0, 1, (self.count,), np.float32)

    def observe(self, observation, frame):
        x, y = frame.points(observation.others.position)[..., :2].unbind(-1)  # (B, N) each
        sector = ((torch.atan2(y, x) / math.tau + 0.5) * self.count).long() % self.count
        nearness = (1 - torch.hypot(x, y) / self.reach) * (observation.others.radius > 0)
        inside = sector[..., None] == torch.arange(self.count, device=x.device)
        return (nearness[..., None] * inside).amax(1)

    def mirror(self, values):
        return values[..., ::-1]
