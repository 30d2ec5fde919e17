"""TrajNet++: a line of JSON for each scene and for each position, in metres."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from trajsim._util.errors import InputError
from trajsim.data.readers.table import read_text


def read_trajnetpp(path: Path) -> pd.DataFrame:
    """A table for import, indexed by line. Scenes are windows on shared tracks, so they are left
    out but for their `fps`, which counts a track's samples and not frame numbers."""
    rows, rates = {}, set()
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        try:
            entry = json.loads(line) if line.strip() else {"scene": {}}
            if "scene" in entry:
                rates.add(float(entry["scene"].get("fps") or 0))
            elif entry["track"].get("prediction_number") is None:
                rows[number] = [float(entry["track"][key]) for key in ("f", "p", "x", "y")]
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
            raise InputError(
                f"{path}, line {number}: expected a TrajNet++ scene, or a track with f, p, x and "
                f"y; got {line[:120]!r}"
            ) from None
    table = pd.DataFrame(list(rows.values()), list(rows), ["frame", "id", "x_m", "y_m"], float)
    rates.discard(0)
    if not all(0 < rate < np.inf for rate in rates) or len(rates) > 1:
        raise InputError(f"{path}: the scenes must share one fps, not {sorted(rates)[:5]}")
    apart = table.sort_values("frame").groupby("id")["frame"].diff()
    if not rates or not (apart > 0).any():
        return table  # so the rate has to be given
    frames_a_second = rates.pop() * apart[apart > 0].mode()[0]
    return table.assign(seconds=table["frame"] / frames_a_second)
