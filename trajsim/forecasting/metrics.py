"""How far forecasts fall from what happened."""

import math

import torch
from torch import Tensor

from trajsim.datatypes.forecast import Forecast
from trajsim.engine.contact import swept_gap
from trajsim.forecasting.windows import Batch


def displacement_errors(forecast: Forecast, batch: Batch) -> Tensor:
    """(B, K, N, F) metres; 0 where a step is not scored."""
    distance = (forecast.position - batch.future[:, None]).square().sum(-1).sqrt()
    return torch.where(batch.scored[:, None], distance, 0)


def best_of_samples(error: Tensor, by_scene: bool) -> Tensor:
    """(B, K, N) to (B, N): under the one future best for the scene, or each agent's own best."""
    if by_scene:
        return error.take_along_dim(error.sum(2, keepdim=True).argmin(1, keepdim=True), 1)[:, 0]
    return error.amin(1)


def likeliest(error: Tensor, weight: Tensor) -> Tensor:
    """(B, K, N) to (B, N): under the most probable future, or the mean over those that tie."""
    top = (weight == weight.amax(1, keepdim=True)).float()
    return (error * (top / top.sum(1, keepdim=True))[..., None]).sum(1)


def surprise(forecast: Forecast, batch: Batch) -> Tensor:
    """(B, N) the mean `kernel_surprise` of the scored steps. One future has no density: NaN."""
    if forecast.position.shape[1] == 1:
        return torch.full_like(batch.future[..., 0, 0], torch.nan)
    each = kernel_surprise(forecast.position.mT, forecast.weight_by_agent, batch.future.mT)
    return torch.where(batch.scored, each, 0).sum(-1) / batch.scored.sum(-1)


def kernel_surprise(futures: Tensor, weight: Tensor, truth: Tensor) -> Tensor:
    """(B, N, F) negative log-likelihood of the truth, in nats with positions in metres.

    The density is a weighted Gaussian kernel estimate over the futures, with Scott's bandwidth on
    each axis. As is usual, a step counts for 20 nats at most.

    Args:
        futures: (B, K, N, D, F) metres.
        weight: (B, K, N)
        truth: (B, N, D, F) metres.
    """
    weight = weight[..., None, None]
    mean = (weight * futures).sum(1, keepdim=True)
    variance = (weight * (futures - mean).square()).sum(1, keepdim=True)
    scott = weight.square().sum(1, keepdim=True) ** (2 / (futures.shape[3] + 4))
    squared_width = (variance * scott).clamp(min=1e-6)
    each = (futures - truth[:, None]).square() / squared_width + (squared_width * math.tau).log()
    return -(weight[..., 0].clamp(min=1e-30).log() - each.sum(3) / 2).logsumexp(1).clamp(min=-20)


def collides(position: Tensor, known: Tensor, touching: tuple[float, float | None]) -> Tensor:
    """(B, K, N) whether an agent touches another in that future. `known` is (B, N, F)."""
    agents, step_known = position.shape[2], known[..., 1:] & known[..., :-1]
    planes = position.movedim(-1, 0).contiguous()
    hit = torch.zeros(position.shape[:3], dtype=torch.bool, device=position.device)
    for other in range(agents):  # all pairs at once would not fit in the cache
        offset = planes[:, :, :, other, None] - planes[:, :, :, :other]
        touch = swept_gap(offset[..., :-1].unbind(), offset[..., 1:].unbind(), *touching) < 0
        touch = (touch & (step_known[:, :other] & step_known[:, other, None])[:, None]).any(-1)
        hit[:, :, :other] |= touch
        hit[:, :, other] = touch.any(-1)
    return hit
