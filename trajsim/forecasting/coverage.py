"""How often the truth lies in a calibrated forecast's regions, and how large those are."""

from typing import Any

import pandas as pd
import torch

from trajsim._util.intervals import mean_interval
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.forecast import Forecast, miss
from trajsim.forecasting.windows import Batch


def of_windows(made: Forecast, batch: Batch, stretch: Array) -> pd.DataFrame:
    """A table of each window's coverage sums. It has no rows if the forecast is not calibrated."""
    if made.radius is None:
        return pd.DataFrame(columns=["positions"])
    inside = (miss(made.position - batch.future[:, None]) <= made.radius).any(1)
    radius = (made.radius * made.weight_by_agent[..., None]).sum(1)
    columns = {"positions": batch.scored, "inside": inside, "radius": radius}
    sums = {
        k: torch.where(batch.scored, v, 0).sum((1, 2)).cpu().numpy() for k, v in columns.items()
    }
    return pd.DataFrame(sums).assign(stretch=stretch)


def summarise(windows: pd.DataFrame, unit: float) -> tuple[dict[str, Any], list[float] | None]:
    """The coverage and the mean radius, and the coverage's interval."""
    windows = windows[windows["positions"] > 0]
    if not len(windows):
        return {"coverage": None, "region_radius": None}, None
    count = windows["positions"].to_numpy(float)
    share, radius = (windows[name].sum() / count.sum() for name in ("inside", "radius"))
    ends = mean_interval(windows["inside"].to_numpy() / count, windows["stretch"].to_numpy(), count)
    return {"coverage": float(share), "region_radius": float(radius) / unit}, ends and list(ends)
