"""Tracks as they were measured, at any times, before they are put on a regular clock."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from trajsim._util import cache
from trajsim._util.errors import InputError
from trajsim.data.cleaning import Tally
from trajsim.data.paths import interpolate
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.recording import MAX_STEPS, Recording, steps_spanned

SPEED_SAMPLE = 200_000  # rows
OPENING = 256  # rows by which a scene is recognised


@dataclass(frozen=True, eq=False)
class Samples:
    """Irregularly timed rows, in order of scene, agent and time. Clock and ids are per scene."""

    scene: Array  # (rows,) int32
    agent: Array  # (rows,) int32
    kind: Array  # (rows,) int8
    time: Array  # (rows,) float64 seconds
    position: Array  # (rows, D) metres
    first: Array  # (rows,) bool, true where a track begins
    body: Array | None = None  # (rows, 3) as in Recording

    @classmethod
    def gather(
        cls,
        scene: Array,
        agent: Array,
        kind: Array,
        time: Array,
        position: Array,
        place: Callable[[int], str],
        tally: Tally,
        body: Array | None = None,
        keep: str | None = None,
        advice: str = "",
    ) -> Self:
        """Build samples from rows in any order. A row given twice counts once.

        Of an agent in two places at once, `keep` says which row to take: `first` or `last`. With
        None it is an InputError, for which `place(row)` gives the source, and `advice` a remedy.
        """
        owner = (scene.astype(np.int64) << 32) + agent
        order = np.lexsort(
            (time, owner) if keep != "last" else (-np.arange(len(time)), time, owner)
        )
        first = np.diff(owner[order], prepend=owner[order[:1]] - 1) != 0
        rows = cls(scene[order], agent[order], kind[order], time[order], position[order], first)
        rows = replace(rows, body=None if body is None else body[order])
        repeated = np.flatnonzero(~first & (rows.interval == 0))
        conflicts = repeated[(rows.position[repeated] != rows.position[repeated - 1]).any(1)]
        for row in () if keep else conflicts:
            raise InputError(
                f"{place(order[row])}: this agent is in two places at one time; "
                f"the other is at {place(order[row - 1])}{advice}"
            )
        dropped = np.zeros(len(rows), dtype=bool)
        dropped[repeated] = True
        tally["conflicting rows dropped"] += len(conflicts)
        tally["repeated rows dropped"] += len(repeated) - len(conflicts)
        return rows.take(~dropped) if len(repeated) else rows

    def __len__(self) -> int:
        return len(self.time)

    @property
    def interval(self) -> Array:
        """(rows,) seconds since the row before; meaningless where a track begins."""
        return np.diff(self.time, prepend=self.time[:1])

    @property
    def usual_interval(self) -> float:
        """The median seconds between a track's rows; 0 if none has two."""
        rows = self._some_rows()
        return float(np.median(self.time[rows] - self.time[rows - 1])) if len(rows) else 0.0

    def speeds(self, seconds: float, axes: slice = slice(2)) -> tuple[Array, Array]:
        """Sampled rows' class and speed in m/s, over about `seconds` to even out jitter."""
        starts, rows = np.flatnonzero(self.first), self._some_rows()
        back = int(np.clip(seconds / self.usual_interval, 1, 1000))
        before = np.maximum(rows - back, starts[np.searchsorted(starts, rows, "right") - 1])
        moved = np.linalg.norm(self.position[rows, axes] - self.position[before, axes], axis=1)
        return self.kind[rows], moved / (self.time[rows] - self.time[before])

    def most_at_once(self) -> int:
        """The greatest number of tracks under way at one time in one scene."""
        ends = np.concatenate(
            [np.flatnonzero(rows) for rows in (self.first, np.roll(self.first, -1))]
        )
        change = np.repeat([1, -1], len(ends) // 2)
        return int(change[np.lexsort((self.time[ends], self.scene[ends]))].cumsum().max())

    def take(self, rows: Array | slice) -> Self:
        """These rows of every column. `first` is not recomputed."""
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if v is not None})

    def drop(self, drop: Array, tally: Tally, reason: str) -> Self:
        """Drop and tally the masked rows. A track's first row may go only if all of it does."""
        tally[reason] += int(drop.sum())
        return self.take(~drop) if drop.any() else self

    def without(self, drop: Array) -> Self:
        """Without the masked rows. A track that loses its first begins at the next."""
        track, kept = self.first.cumsum()[~drop], self.take(~drop)
        return replace(kept, first=np.diff(track, prepend=0) != 0)

    def split_at_gaps(self, seconds: float, tally: Tally) -> Self:
        """Begin a new track after each gap of over `seconds`."""
        gaps = ~self.first & (self.interval > seconds)
        tally["gaps split"] += int(gaps.sum())
        return replace(self, first=self.first | gaps)

    def drop_single_rows(self, tally: Tally) -> Self:
        """Drop the tracks that have only one row."""
        return self.drop(self.first & np.roll(self.first, -1), tally, "one-row tracks dropped")

    def scenes(self) -> Iterator[Self]:
        """Each scene's samples, in order."""
        edges = np.flatnonzero(np.diff(self.scene, prepend=-1, append=-1))
        return (self.take(slice(begin, end)) for begin, end in pairwise(edges))

    def fingerprint(self) -> str:
        """A hash of one scene's earliest positions, unchanged by renaming or recording longer."""
        last = min(OPENING, len(self)) - 1
        early = self.position[self.time <= np.partition(self.time, last)[last]]
        return cache.fingerprint(np.sort(early.astype(np.float32), axis=0))

    def resample(self, name: str, dt: float) -> Recording:
        """One scene as a Recording, interpolated linearly. Its earliest sample is at step 0."""
        moment, starts = (self.time - self.time.min()) / dt, np.flatnonzero(self.first)
        if moment.max() > MAX_STEPS:
            raise InputError(f"{name} lasts over {MAX_STEPS:,} steps of {dt:g} s")
        begin, end = moment[starts], moment[np.roll(self.first, -1)]
        # Times since 1970 are exact to under a microsecond, which must not cost a track a step.
        track, age, step = steps_spanned(name, begin - 1e-4, end + 1e-4)
        # With the tracks laid end to end on one axis, one interpolation serves them all.
        shift = np.cumsum(end - begin + 1) - end
        known = moment + np.repeat(shift, np.diff(starts, append=len(self)))
        wanted = np.clip(step, begin[track], end[track]) + shift[track]
        position = interpolate(wanted, known, self.position).astype(np.float32)
        before = np.searchsorted(known, wanted, "right") - 1
        calm = np.zeros((len(step), 2 if position.shape[1] == 3 else 0), dtype=np.float32)
        agent, kind = self.agent[before], self.kind[before]
        body = None if self.body is None else self.body[before]
        if self.body is not None and body is not None:
            facing = np.column_stack([np.cos(self.body[:, 2]), np.sin(self.body[:, 2])])
            between = np.arctan2(*interpolate(wanted, known, facing).T[::-1])
            body[:, 2] = np.where(np.isnan(between), body[:, 2], between)
        columns = step.astype(np.int32), agent, kind, position, calm, age == 0
        return Recording(name, dt, *columns, body=body)

    def _some_rows(self) -> Array:
        """An even sample of those that do not begin a track."""
        rows = np.arange(0, len(self), max(1, len(self) // SPEED_SAMPLE) | 1)
        return (
            rows[~self.first[rows]] if not self.first[rows].all() else np.flatnonzero(~self.first)
        )
