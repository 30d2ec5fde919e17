"""A run's episodes boiled down to rates and means, with intervals."""

import math
from typing import Any

import pandas as pd

from trajsim.evaluation.intervals import mean_interval, rate_interval

RATES = {
    "success_rate": "Success",
    "collision_rate": "Collision",
    "at_fault_rate": "  at fault",
    "out_of_bounds_rate": "Out of bounds",
    "timeout_rate": "Timeout",
}
MEANS = {  # column: (title, unit)
    "closest_approach": ("Closest approach", "m"),
    "least_time_to_collision": ("Least time to collision", "s"),
    "time_in_others_space": ("Time in others' space", "s"),
    "time_ratio": ("Time, successes", "× recorded"),
    "path_ratio": ("Path length, successes", "× recorded"),
    "path_deviation": ("Distance from recorded path", "m"),
    "acceleration": ("Acceleration", "m/s²"),
    "jerk": ("Jerk", "m/s³"),
    "forecast_ade": ("Forecast ADE, likeliest", "m"),
    "forecast_fde": ("Forecast FDE, likeliest", "m"),
    "forecast_min_ade": ("Forecast ADE, scene best", "m"),
    "forecast_min_fde": ("Forecast FDE, scene best", "m"),
}


def summarise(episodes: pd.DataFrame) -> dict[str, Any]:
    """Plain JSON values; what cannot be measured is None."""
    stretch, replaced = episodes["stretch"].to_numpy(), episodes["mode"] == "replace"
    summary: dict[str, Any] = {
        "episodes": len(episodes),
        "replace_episodes": int(replaced.sum()),
        "stretches": len(set(stretch)),
    }
    intervals = {}
    for name in RATES:
        event = name.removesuffix("_rate")
        happened = episodes[event] if event in episodes else episodes["outcome"] == event
        summary[name] = float(happened.mean())
        intervals[name] = rate_interval(happened.to_numpy(), stretch)
    summary["replace_success_rate"] = _mean(episodes["outcome"][replaced] == "success")
    for name in MEANS:
        summary[name] = _mean(episodes[name])
        intervals[name] = mean_interval(episodes[name].to_numpy(), stretch)
    return summary | {"intervals": {name: ends and list(ends) for name, ends in intervals.items()}}


def _mean(values: pd.Series) -> float | None:
    mean = float(values.mean())
    return None if math.isnan(mean) else mean
