"""Traffic whose reactions to the robot are a predictor's."""

import torch
from torch import Tensor

from trajsim.config.options import PredictorLike
from trajsim.interfaces.traffic import Traffic
from trajsim.traffic.crowding import Walk
from trajsim.traffic.fitted import length
from trajsim.traffic.reactive import Detour, Manner, Reactive, Wish, meet

NOTICED = 3.0  # personal spaces: a robot that will pass with a wider gap changes nothing


class Learned(Reactive):
    """Reactive traffic that takes its way past the robot from a predictor's futures.

    The memory ends with that order: the change to its recorded move, over the ground.
    """

    memory_size = len(Detour._fields) + 2

    def __init__(self, predictor: PredictorLike = "joint") -> None:
        super().__init__()
        self.predictor = predictor

    def wish(self, traffic: Traffic, walk: Walk, manner: Manner) -> Wish:
        settings = self.settings
        meeting = meet(traffic, walk, settings.planning.horizon / settings.dt)
        gap = length(meeting.x, meeting.y) - walk.radius - settings.robot_reach
        matters = (NOTICED - gap / settings.contact.personal_space).clamp(0, 1) * meeting.heeds
        x, y = traffic.memory[..., -2:].unbind(2)
        return Wish(x * matters, y * matters, 1 - matters)


def with_orders(memory: Tensor, slot: Tensor, change: Tensor) -> Tensor:
    """Learned traffic's memory (B, M, S), with orders (B, N, 2) for the slots (B, N) alone."""
    orders = torch.zeros_like(memory[:, -2:]).scatter(2, slot[:, None].expand(-1, 2, -1), change.mT)
    return torch.cat([memory[:, :-2], orders], 1)
