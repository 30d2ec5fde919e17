"""The observation block `forecast`."""

import torch
from torch import Tensor
from torch.nn import functional

from trajsim.config.settings import Settings
from trajsim.datatypes.observation import Observation
from trajsim.interfaces.observation_block import RobotFrame
from trajsim.sensors.scaled import ScaledBlock, by_neighbour

POINTS = 4  # of each future, evenly spread over the planning horizon


class ForecastBlock(ScaledBlock):
    """Each neighbour's forecast: for each future, some points and then its probability."""

    name = "forecast"

    def start(self, settings: Settings, device: torch.device) -> None:
        super().start(settings, device)
        steps = torch.arange(1, POINTS + 1, device=device)
        self.seconds = steps * (settings.planning.horizon / POINTS)

    def signs(self, vector: list[int]) -> list[int]:
        return (vector * POINTS + [1]) * self.settings.samples * self.settings.neighbours

    def observe(self, observation: Observation, frame: RobotFrame) -> Tensor:
        assert observation.forecast is not None
        settings, futures = self.settings, observation.futures(self.seconds)  # (B, K, N, T, D)
        points = (frame.points(futures.flatten(1, 3)) * self.per_metre).reshape(futures.shape)
        weight = observation.forecast.weight[..., None, None].expand(*points.shape[:3], 1)
        rows = torch.cat([points.flatten(3), weight], 3).transpose(1, 2)
        rows = functional.pad(rows, (0, 0, 0, settings.samples - rows.shape[2]))
        return by_neighbour(rows.flatten(2), observation.others.valid, settings.neighbours)
