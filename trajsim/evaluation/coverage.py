"""How often the truth lies in a calibrated forecast's regions, and how large those are."""

from typing import Any

import pandas as pd
import torch

from trajsim.data.recording import Array
from trajsim.data.windows import Batch
from trajsim.evaluation.intervals import mean_interval
from trajsim.evaluation.rollout import Rollout
from trajsim.predictor import Forecast, miss


def of_windows(made: Forecast, batch: Batch, stretch: Array) -> pd.DataFrame:
    """A row a window: sums over its true positions. No rows if the forecast is not calibrated."""
    if made.radius is None:
        return pd.DataFrame(columns=["positions"])
    inside = (miss(made.position - batch.future[:, None]) <= made.radius).any(1)
    radius = (made.radius * made.weight[..., None, None]).sum(1)
    columns = {"positions": batch.scored, "inside": inside, "radius": radius}
    sums = {
        k: torch.where(batch.scored, v, 0).sum((1, 2)).cpu().numpy() for k, v in columns.items()
    }
    return pd.DataFrame(sums).assign(stretch=stretch)


def of_rollout(rollout: Rollout) -> float:
    """The share of true positions in the regions that a planner was given, in replayed traffic."""
    engine, settings, inside = rollout.engine, rollout.engine.settings, []
    steps = torch.arange(1, settings.forecast.future + 1, device=engine.device)
    offsets = steps * settings.stride + settings.latency
    for step, (made, others) in rollout.forecasts.items():
        assert made.radius is not None
        sensed = (engine.frame(rollout.state.episode, made.step) - settings.latency).clamp(min=0)
        truth, known = engine.timeline.follow(sensed, made.slot.clamp(min=0), offsets)
        counts = (made.slot >= 0) & (others.radius > 0) & (rollout.steps > step)[:, None]
        held = (miss(made.position - truth[:, None]) <= made.radius).any(1)
        inside.append(held[known & counts[..., None]])
    return float(torch.cat(inside).float().mean())


def summarise(windows: pd.DataFrame, unit: float) -> tuple[dict[str, Any], list[float] | None]:
    """The coverage and the mean radius, and the coverage's interval."""
    windows = windows[windows["positions"] > 0]
    if not len(windows):
        return {"coverage": None, "region_radius": None}, None
    count = windows["positions"].to_numpy(float)
    share, radius = (windows[name].sum() / count.sum() for name in ("inside", "radius"))
    ends = mean_interval(windows["inside"].to_numpy() / count, windows["stretch"].to_numpy(), count)
    return {"coverage": float(share), "region_radius": float(radius) / unit}, ends and list(ends)
