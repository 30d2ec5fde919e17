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
    """Errors and weights (B, K, N) to (B, N): the most probable future's, or a tie's mean."""
    top = (weight == weight.amax(1, keepdim=True)).float()
    return (error * (top / top.sum(1, keepdim=True))).sum(1)


def surprise(forecast: Forecast, batch: Batch) -> Tensor:
    """(B, N) negative log-likelihood of the truth, in nats a step with positions in metres.

    The density is a weighted Gaussian kernel estimate over the futures, with Scott's bandwidth on
    each axis. As is usual, a step counts for 20 nats at most. One future has no density: NaN.
    """
    position, weight = forecast.position, forecast.weight_by_agent[..., None, None]
    if position.shape[1] == 1:
        return torch.full_like(batch.future[..., 0, 0], torch.nan)
    mean = (weight * position).sum(1, keepdim=True)
    spread = (weight * (position - mean).square()).sum(1, keepdim=True).sqrt()
    width = (spread * weight.square().sum(1, keepdim=True) ** (1 / (position.shape[-1] + 4))).clamp(
        min=1e-3
    )
    each = (
        -((position - batch.future[:, None]) / width).square() / 2 - (width * math.tau**0.5).log()
    )
    density = (each.sum(-1) + weight[..., 0].log()).logsumexp(1).clamp(min=-20)
    return -torch.where(batch.scored, density, 0).sum(-1) / batch.scored.sum(-1)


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
