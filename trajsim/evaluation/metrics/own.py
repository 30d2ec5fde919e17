"""Users' own metrics: loading them, and measuring with any Metric."""

from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from trajsim._util.errors import InputError
from trajsim.config import registry
from trajsim.evaluation.metrics.names import MEANS, RATES, REALISM, SOURCES, TAGS
from trajsim.interfaces.metric import Episode, FunctionMetric, Metric

MetricsLike = Mapping[str, Any] | Sequence[Any] | None
# The other columns of a run's episodes, and keys of its summary.
TAKEN = {
    *("episode", "mode", "stretch", "recording", "layout", "start_step", "hidden_agent"),
    *("time_limit", "outcome", "steps", "time", "return", "path_length", "scenario", "data"),
    *("data_fingerprint", "data_files", "cleaning", "split", "suite", "suite_fingerprint"),
    *("agent", "predictor", "traffic", "robot", "observation", "sensing", "seed", "looks_ahead"),
    *("device", "compile", "batch", "episodes", "sources", "own_metrics", "replace_episodes"),
    *("stretches", "replace_success_rate", "first_error", "realism", "intervals", "gates"),
    *("label", "out", "running", "scoring", "blind_floor", "recorded_clean_rate", *TAGS),
    *("planner_ms_per_step", "predictor_ms_per_step", *MEANS, *RATES),
    *(name.removesuffix("_rate") for name in RATES),
    *(f"{source}_{name}" for source in SOURCES for name in REALISM),
    *(f"{path}_{axis}" for path in ("route", "recorded") for axis in "xyz"),
}


def entries(given: MetricsLike) -> list[tuple[str | None, Any]]:
    """Each metric as it was given, with its name if that was given too."""
    if isinstance(given, Mapping):
        return list(given.items())
    if given is not None and not isinstance(given, list | tuple):
        raise InputError("metrics is a list of metrics, or a dict of them by name")
    return [(None, each) for each in given or ()]


def load_metrics(given: MetricsLike) -> dict[str, Metric]:
    """Metrics by name, from objects, classes, functions of an Episode, or `file.py:Name`."""
    metrics: dict[str, Metric] = {}
    for key, each in entries(given):
        found = registry.find("metric", str(each), {}) if isinstance(each, str | Path) else each
        if callable(found) and not isinstance(found, type | Metric):
            found = FunctionMetric(found)
        metric = registry.part("metric", found, Metric, {})  # type: ignore[type-abstract]
        name = metric.name or type(metric).__name__.lower() if key is None else key
        if not str(name).isidentifier():
            raise InputError(
                f"a metric's name is one word, as in {{'top_speed': ...}}, not {name!r}"
            )
        if name in TAKEN or name in metrics:
            raise InputError(f"a run already has something named {name!r}; rename that metric")
        metrics[name] = metric
    return metrics


def measure(metrics: Mapping[str, Metric], episode: Episode) -> dict[str, float]:
    """Each metric's value. One that gives anything but a finite number or NaN is refused."""
    values = {name: metric.measure(episode) for name, metric in metrics.items()}
    for name, value in values.items():
        if not isinstance(value, Real | np.bool_) or np.isinf(value):
            raise InputError(
                f"the metric {name} gave {value!r} for episode {episode.id}, not a finite number "
                "or NaN"
            )
    return {name: float(value) for name, value in values.items()}
