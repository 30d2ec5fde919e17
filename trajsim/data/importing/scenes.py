"""Which rows share a clock: the scenes of an import, and the faults of their clocks."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from trajsim._util.errors import InputError
from trajsim.data.importing import classes, times
from trajsim.data.importing.cells import combined_labels, read_labels
from trajsim.data.importing.columns import describe
from trajsim.data.importing.table import Table, missing
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.recording import MAX_STEPS

MAX_SCENES = 100_000
APART = 86_400.0  # seconds with no row, which part two visits
RESTARTS = "period half quarter trial run session clip play episode take experiment"


def read_scenes(table: Table, stems: list[str], together: bool) -> tuple[Array, list[str]]:
    """(rows,) int32 indices into the scenes' names. Each file is a scene, or holds several."""
    group, names = _groups(stems) if together else (np.arange(len(stems)), stems)
    files = group.astype(np.int32)[table.cells["source"].to_numpy()]
    if "scene" not in table.columns:
        return files, names
    grouped = replace(
        table, cells=table.cells.drop_columns("source").append_column("source", [files])
    )
    code, keys = combined_labels(grouped, ["source", "scene"])
    if len(keys) > MAX_SCENES:
        raise InputError(f"{table.name}: {len(keys):,} scenes is past the limit of {MAX_SCENES:,}")
    return code, [f"{names[int(source)]}/{scene}" for source, scene in keys]


def with_own_ids(
    table: Table, scene: Array, agent: Array, ids: list[str], kind: Array, time: Array
) -> tuple[Array, list[str]]:
    """Ids for files that share a scene. If two use one for different agents, each has its own."""
    columns = {"scene": scene, "agent": agent, "source": table.cells["source"].to_numpy()}
    rows = pd.DataFrame(columns | {"time": time, "kind": kind}).groupby(list(columns))
    spans = rows.agg(begin=("time", "min"), end=("time", "max"), kind=("kind", "first"))
    spans = spans.sort_values("begin")
    before = spans.groupby(["scene", "agent"]).shift()
    if not (
        (spans["begin"] < before["end"]) | (spans["kind"] != before["kind"].fillna(spans["kind"]))
    ).any():
        return agent, ids
    code, keys = combined_labels(table, ["source", "id"])
    return code, [f"{int(source) + 1}:{id}" for source, id in keys]


def hints(table: Table, kind: Array, time: Array) -> list[str]:
    """A hint, if two files that are scenes of their own seem to be halves of one."""
    if len(table.sources) < 2:
        return []
    rows = pd.DataFrame({"time": time, "bit": 1 << kind.astype(np.int64)})
    files = rows.groupby(table.cells["source"].to_numpy())
    spans = files["time"].agg(["min", "max"]).assign(kinds=files["bit"].unique().map(sum))
    for (a, (begin, end, kinds)), (b, (start, stop, others)) in pairwise(spans.iterrows()):
        if max(begin, start) < min(end, stop) and not int(kinds) & int(others):
            return [
                f"{table.sources[a]} and {table.sources[b]} have different classes at the same "
                "times, but will never meet. If they are one recording, add --together."
            ]
    return []


def check_periods(table: Table, scene: Array, time: Array) -> None:
    """Refuse periods, one after another in the file, whose clocks overlap within a scene."""
    if "period" not in table.columns or missing(table.cells["period"]).any():
        return
    period, labels = read_labels(table, "period")
    key = scene.astype(np.int64) * len(labels) + period
    starts = np.flatnonzero(np.diff(key, prepend=-1))
    if len(np.unique(key[starts])) < len(starts):
        return
    begin, end = np.minimum.reduceat(time, starts), np.maximum.reduceat(time, starts)
    overlaps = np.maximum(begin[1:], begin[:-1]) < np.minimum(end[1:], end[:-1])
    for row in starts[1:][overlaps & (np.diff(scene[starts]) == 0)]:
        title = table.columns["period"].title
        table.refuse(row, "period", f"in which the clock starts again; add --columns scene={title}")


def restart_advice(table: Table) -> str:
    """What to do if the clock starts again within a scene."""
    used = table.columns["scene"].title if "scene" in table.columns else None
    named = (
        t
        for t in table.titles
        if t != used and describe(0, t).name.removesuffix("id") in RESTARTS.split()
    )
    return f"if the clock starts again, add --columns scene={next(named, 'NAME')}"


def cut_into_visits(
    table: Table, scene: Array, names: list[str], time: Array, dt: float
) -> tuple[Array, list[str]]:
    """The scenes, with any that would last too long cut wherever a day has no row."""
    if np.ptp(time) <= MAX_STEPS * dt:
        return scene, names
    order = np.lexsort((time, scene))
    is_new = np.diff(scene[order], prepend=-1) != 0
    starts = np.flatnonzero(is_new | (np.diff(time[order], prepend=0) > APART))
    sizes = np.diff(starts, append=len(order))
    span = time[order[starts + sizes - 1]] - time[order[starts]]
    of = scene[order[starts]]
    count = np.bincount(of)
    # A visit of one row is more likely a slip of the clock.
    for visit in np.flatnonzero((sizes == 1) & (count[of] > 1) | ~(span <= MAX_STEPS * dt)):
        table.refuse(
            order[starts[visit] + sizes[visit] - 1],
            times.time_role(table),
            "so far from the other times that the recording would pass the limit of "
            f"{MAX_STEPS * dt / 86400:.0f} days; check it, and the unit of time",
        )
    visits = np.empty_like(scene)
    visits[order] = np.repeat(np.arange(len(starts)), sizes)
    number = np.arange(len(of)) - np.searchsorted(of, of) + 1
    return visits, [
        f"{names[s]}/{n}" if count[s] > 1 else names[s] for s, n in zip(of, number, strict=True)
    ]


def _groups(stems: Sequence[str]) -> tuple[Array, list[str]]:
    """Files whose names differ only in a class share a scene. If none do, all share one."""

    def unless_a_class(word: re.Match[str]) -> str:
        forms = word[0], word[0].removesuffix("s")
        return "" if any(classes.usual_name(each) in classes.TRAITS for each in forms) else word[0]

    keys = [re.sub(r"[^\W\d_]+", unless_a_class, stem) for stem in stems]
    code, distinct = pd.factorize(np.array(keys))
    if len(distinct) == len(keys):
        return np.zeros(len(keys), int), [stems[0]]
    return code, [re.sub(r"([_ -])[_ -]+", r"\1", key).strip("_ -") or stems[0] for key in distinct]
