"""Traffic that follows a forecast: that of a planner's model of the world."""

import torch
from torch import Tensor

from trajsim.interfaces.traffic import Traffic, TrafficModel


class Foreseen(TrafficModel):
    """Traffic in which everyone follows a given path, and goes straight on past its end."""

    def __init__(self, paths: Tensor, first_step: Tensor) -> None:
        self.paths = paths  # (episodes, T + 1, S, D) metres, a step apart
        self.first_step = first_step  # (episodes,) the step at which each path begins

    def step(self, traffic: Traffic) -> tuple[Tensor, None]:
        steps = traffic.step + 1 - self.first_step[traffic.episode]
        later = steps.clamp(max=self.paths.shape[1] - 1)
        before, after = (self.paths[traffic.episode, index] for index in (later - 1, later))
        return torch.addcmul(after, after - before, (steps - later)[:, None, None]), None
