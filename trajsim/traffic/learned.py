"""Traffic that a predictor drives."""

import torch
from torch import Tensor

from trajsim.config.options import PredictorLike
from trajsim.config.settings import Settings
from trajsim.interfaces.traffic import Traffic, TrafficModel


class Learned(TrafficModel):
    """Traffic in which each agent makes the predictor's last ordered move, or its recorded one.

    The memory holds its offset from the recording (D), that move (D), and whether there is one.
    """

    def __init__(self, predictor: PredictorLike = "joint") -> None:
        self.predictor = predictor

    def start(self, settings: Settings, device: torch.device) -> None:
        self.dimensions = settings.robot.dimensions
        self.memory_size = 2 * self.dimensions + 1

    def step(self, traffic: Traffic) -> tuple[Tensor, Tensor]:
        offset, move, ordered = traffic.memory.mT.split(self.dimensions, 1)
        recorded = traffic.recorded().mT
        offset = torch.where(ordered > 0, traffic.position.mT + move - recorded, offset)
        return (recorded + offset).mT, torch.cat([offset, move, ordered], 1).mT

    @staticmethod
    def order(memory: Tensor, slot: Tensor, move: Tensor, ordered: Tensor) -> Tensor:
        """The memory (B, M, S) with moves (B, N, D) for the slots (B, N) marked, and no others."""
        orders = torch.cat([move * ordered[..., None], ordered[..., None]], 2).mT
        offset, old = memory.split([move.shape[2], orders.shape[1]], 1)
        new = torch.zeros_like(old).scatter(2, slot[:, None].expand_as(orders), orders)
        return torch.cat([offset, new], 1)
