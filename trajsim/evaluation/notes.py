"""What a planner drew and logged, and how long it took, as parts of a run's tables."""

from typing import Any

import numpy as np
import pandas as pd

from trajsim.datatypes.arrays import Array
from trajsim.interfaces.debug import Notes

LOGGED = "log_"  # before a logged value's name, in `steps`
LATENCIES = {"latency_median_ms": 50, "latency_p99_ms": 99, "latency_worst_ms": 100}  # percentiles


def values(notes: dict[int, Notes], row: int, count: int) -> dict[str, Array]:
    """An episode's logged columns (count + 1,). Entry t is what was logged on seeing state t."""
    columns: dict[str, Array] = {}
    for step in range(count):
        for name, value in notes[step].values.get(row, {}).items() if step in notes else ():
            if LOGGED + name not in columns:
                columns[LOGGED + name] = np.full(count + 1, np.nan)
            columns[LOGGED + name][step] = value
    return columns


def drawings(episode: str, notes: dict[int, Notes], row: int, count: int) -> list[dict[str, Any]]:
    """An episode's rows of `drawings`."""
    return [
        {"episode": episode, "step": step, "shape": shape, "colour": colour, "radius": radius}
        | {"words": words, "x": points[:, 0], "y": points[:, 1]}
        for step in notes
        if step < count
        for shape, points, colour, radius, words in notes[step].drawings.get(row, ())
    ]


def latency(episode: str, seconds: Array) -> dict[str, Array]:
    """An episode's columns of `latency`, at the steps when that was measured."""
    step = np.flatnonzero(~np.isnan(seconds)).astype(np.int32)
    return {"episode": np.full(len(step), episode, object), "step": step, "seconds": seconds[step]}


def latency_summary(table: pd.DataFrame) -> dict[str, float | None]:
    """The LATENCIES of a run; None if no robot was timed alone."""
    return {
        name: 1000 * float(np.percentile(table["seconds"], share)) if len(table) else None
        for name, share in LATENCIES.items()
    }
