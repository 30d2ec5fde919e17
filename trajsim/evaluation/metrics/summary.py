"""A run's episodes boiled down to rates and means, with intervals."""

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd

from trajsim._util.intervals import mean_interval, rate_interval
from trajsim.datatypes.state import OUTCOMES
from trajsim.evaluation.metrics.names import MEANS, RATES, REALISM, SOURCES


def summarise(episodes: pd.DataFrame, own_metrics: Iterable[str] = ()) -> dict[str, Any]:
    """The rates, means and intervals of a run, as JSON values; None where not measurable."""
    stretch, replaced = episodes["stretch"].to_numpy(), episodes["mode"] == "replace"
    summary: dict[str, Any] = {
        "episodes": len(episodes),
        "replace_episodes": int(replaced.sum()),
        "stretches": len(set(stretch)),
    }
    intervals = {}
    for name in (*RATES, *MEANS, *own_metrics):
        values = metric(episodes, name)
        summary[name] = _mean(values)
        interval = rate_interval if name in RATES else mean_interval
        intervals[name] = None if summary[name] is None else interval(values.to_numpy(), stretch)
    summary["replace_success_rate"] = _mean(episodes["outcome"][replaced] == "success")
    summary["first_error"] = next(filter(None, episodes["error"]), None)
    summary["realism"] = {
        name: {source: _mean(episodes[f"{source}_{name}"]) for source in SOURCES}
        for name in REALISM
        if f"{SOURCES[0]}_{name}" in episodes
    }
    return summary | {"intervals": {name: ends and list(ends) for name, ends in intervals.items()}}


def slices(episodes: pd.DataFrame, tag: str, own_metrics: Iterable[str] = ()) -> dict[str, Any]:
    """The summary of the episodes with each value of a tag, the commonest first."""
    return {
        value: summarise(episodes[episodes[tag] == value], own_metrics)
        for value in episodes[tag].value_counts().index
    }


def metric(episodes: pd.DataFrame, name: str) -> pd.Series:
    """Each episode's value of a rate or a mean; NaN where it has none."""
    column = name.removesuffix("_rate") if name in RATES else name
    if column in OUTCOMES:
        return (episodes["outcome"] == column).astype(float)
    return episodes.get(column, pd.Series(math.nan, episodes.index)).astype(float)


def _mean(values: pd.Series) -> float | None:
    mean = float(values.mean())
    return None if math.isnan(mean) else mean
