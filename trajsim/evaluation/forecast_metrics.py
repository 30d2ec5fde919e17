"""How far forecasts fall from what happened."""

import torch
from torch import Tensor

from trajsim.data.windows import Batch
from trajsim.predictor import Forecast


def displacement_errors(forecast: Forecast, batch: Batch) -> Tensor:
    """(B, K, N, F) metres; 0 where a step is not scored."""
    distance = (forecast.position - batch.future[:, None]).square().sum(-1).sqrt()
    return torch.where(batch.scored[:, None], distance, 0)


def best_of_samples(error: Tensor, by_scene: bool) -> Tensor:
    """(B, K, N) to (B, N): under the one future best for the scene, or each agent's own best."""
    if by_scene:
        return error.take_along_dim(error.sum(2, keepdim=True).argmin(1, keepdim=True), 1)[:, 0]
    return error.amin(1)
