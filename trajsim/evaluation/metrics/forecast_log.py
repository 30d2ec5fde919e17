"""The forecasts that were made during an episode, and how they turned out."""

from typing import NamedTuple

import torch
from torch import Tensor

from trajsim.datatypes.forecast import ForecastCache
from trajsim.datatypes.observation import Others
from trajsim.engine.engine import Engine
from trajsim.forecasting.metrics import likeliest


class LoggedForecast(NamedTuple):
    """One step's forecasts for B episodes, with their errors."""

    id: Tensor  # (B, N)
    valid: Tensor  # (B, N)
    position: Tensor  # (B, K, N, F, D) metres
    weight: Tensor  # (B, K)
    patterns: Tensor | None  # (B, N, P, D) metres
    radius: Tensor | None  # (B, K, N, F) metres
    error: Tensor  # (B, 4) sums over agents: the likeliest future's ADE and FDE, then the best's
    scored: Tensor  # (B,) agents in those sums


def log_forecast(
    engine: Engine, episode: Tensor, cache: ForecastCache, others: Others, astray: Tensor | None
) -> LoggedForecast:
    """Score a forecast over the planning horizon, for solid agents who stay that long.

    `astray` (B, T + 1, D, S) is how far the others were from the recording; the last step holds on.
    """
    settings, slot = engine.settings, cache.slot.clamp(min=0)
    steps = settings.planned_forecast_steps
    offsets = torch.arange(1, steps + 1, device=engine.device) * settings.stride
    truth, present = engine.timeline.follow(engine.frame(episode, cache.step), slot, offsets)
    if astray is not None:
        then = (cache.step[:, None, None] + offsets).clamp(max=astray.shape[1] - 1)
        rows = torch.arange(len(slot), device=engine.device)[:, None, None]
        truth = truth + astray[rows, then, :, slot[..., None]]
    scored = present[..., -1] & (others.radius > 0) & (cache.slot >= 0)
    distance = (cache.position[..., :steps, :] - truth[:, None]).square().sum(-1).sqrt()
    error = torch.stack([distance.mean(-1), distance[..., -1]], -1)
    error = torch.where(scored[:, None, :, None], error, 0).sum(2)  # (B, K, 2)
    both = torch.cat([likeliest(error, cache.weight), error.amin(1)], 1)
    made = cache.position, cache.weight, cache.patterns, cache.radius
    return LoggedForecast(others.id, others.valid, *made, both, scored.sum(1))
