"""`Recording`: the table of tracks that every reader and generator produces."""

import pkgutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from trajsim._util.errors import InputError
from trajsim.datatypes.arrays import Array

SPLITS = ("train", "val", "test")
COLUMNS = ("step", "agent", "kind", "position", "context", "first")
BODY = ("length", "width", "heading")
MAX_STEPS = 10_000_000
MAX_ROWS = 50_000_000
MAX_AGENTS = 4096  # at once
TABLE_IMPORTER = "trajsim.data.importing.tracks:recording_from_dataframe"  # of a later layer
_POSITION, _WIND = ("x", "y", "z"), ("wind_x", "wind_y")
_INT32 = np.iinfo(np.int32)


@dataclass(frozen=True, eq=False)
class Recording:
    """One scene on a regular clock, as a table with a row for each agent at each step.

    Rows are grouped into tracks: runs of consecutive steps of one agent. An agent that is lost
    and found again has several tracks, so a difference within a track never spans a gap.
    """

    name: str
    dt: float  # seconds between steps
    step: Array  # (rows,) int32
    agent: Array  # (rows,) int32, the source's id
    kind: Array  # (rows,) int8, index into the source's classes
    position: Array  # (rows, D) float32 metres
    context: Array  # (rows, C) float32: the wind in m/s where the source has it, else C = 0
    first: Array  # (rows,) bool, true where a track begins
    split: str = "test"
    group: str = ""  # recordings of one group, such as a game's plays, are correlated
    layout: int = 0  # index into the dataset's layouts
    pixel: float | None = None  # metres a pixel, if the source is a video
    # (rows, 3) float32: length and width in metres, and heading in radians; NaN where unknown
    body: Array | None = None

    @classmethod
    def from_rows(
        cls,
        name: str,
        dt: float,
        step: ArrayLike,
        agent: ArrayLike,
        position: ArrayLike,
        kind: ArrayLike = 0,
        context: ArrayLike | None = None,
        body: ArrayLike | None = None,
        **details: Any,
    ) -> Self:
        """Build a recording from rows in any order. A row given twice counts once.

        Args:
            name: Names it in episode ids and errors.
            dt: Seconds between steps.
            step: (rows,) whole numbers.
            agent: (rows,) ids, whole numbers.
            position: (rows, D) metres.
            kind: Class indices: one for all, or (rows,).
            context: (rows, C), such as the wind.
            **details: `split`, `group`, `layout` or `pixel`.
        """
        steps, agents = whole_numbers(name, "time step", step), whole_numbers(name, "id", agent)
        if len(steps) and np.ptp(steps.astype(np.int64)) > MAX_STEPS:
            raise InputError(
                f"{name}: steps run from {steps.min()} to {steps.max()}, over {MAX_STEPS:,} apart"
            )
        order = np.lexsort((steps, agents))
        steps, agents, positions = steps[order], agents[order], np.asarray(position)[order]
        if not (np.abs(positions) < 1e8).all():
            raise InputError(f"{name}: a position is not a number, or over 100,000 km away")
        same_agent = np.diff(agents, prepend=agents[:1] - 1) == 0
        advance = np.diff(steps, prepend=0)
        repeated = same_agent & (advance == 0)
        for row in np.flatnonzero(repeated & (positions != np.roll(positions, 1, 0)).any(1)):
            raise InputError(f"{name}: agent {agents[row]} is in two places at step {steps[row]}")
        contexts = np.zeros((len(steps), 0)) if context is None else np.asarray(context)
        rows = order[~repeated]
        return cls(
            name,
            dt,
            step=steps[~repeated],
            agent=agents[~repeated],
            kind=np.broadcast_to(kind, order.shape)[rows].astype(np.int8),
            position=positions[~repeated].astype(np.float32),
            context=contexts[rows].astype(np.float32),
            first=~(same_agent & (advance == 1))[~repeated],
            body=None if body is None else np.asarray(body, np.float32)[rows],
            **details,
        )

    @staticmethod
    def from_dataframe(
        table: Any, dt: float | None = None, name: str = "table", **options: Any
    ) -> "Recording":
        """Build a recording from a pandas table, with the options of `trajsim data import`.

        `dt` is by default the step of an imported scenario. `kind` counts the classes that are
        present in alphabetical order.
        """
        return pkgutil.resolve_name(TABLE_IMPORTER)(table, dt, name, options)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """All the parts' tracks, under the first one's name."""
        columns: dict[str, Any] = {
            column: np.concatenate([getattr(part, column) for part in parts]) for column in COLUMNS
        }
        if any(part.body is not None for part in parts):
            unknown = [np.full((len(part), 3), np.nan, np.float32) for part in parts]
            bodies = [u if p.body is None else p.body for p, u in zip(parts, unknown, strict=True)]
            columns["body"] = np.concatenate(bodies)
        return replace(parts[0], **columns)

    @classmethod
    def unpack(cls, columns: Mapping[str, Any], parts: Iterable[Sequence[Any]]) -> list[Self]:
        """Undo `concatenate`, given each part's name, dt, number of rows and `details`."""
        recordings, end = [], 0
        for name, dt, rows, details in parts:
            own = {
                column: columns[column][end : end + rows]
                for column in (*COLUMNS, "body")
                if column in columns
            }
            recordings.append(cls(name, dt, **own, **details))
            end += rows
        return recordings

    def arrays(self) -> dict[str, Array]:
        """The columns that it has, by name."""
        columns = {column: getattr(self, column) for column in COLUMNS}
        return columns if self.body is None else columns | {"body": self.body}

    def __len__(self) -> int:
        return len(self.step)

    @property
    def starts(self) -> Array:
        """(tracks,) each track's first row."""
        return np.flatnonzero(self.first)

    @property
    def lengths(self) -> Array:
        """(tracks,) each track's number of rows."""
        return np.diff(self.starts, append=len(self))

    @property
    def track(self) -> Array:
        """(rows,) the track that each row belongs to."""
        return np.cumsum(self.first) - 1

    @property
    def velocity(self) -> Array:
        """(rows, D) m/s by backward difference; zero where a track begins."""
        moved = np.diff(self.position, axis=0, prepend=self.position[:1])
        return np.where(self.first[:, None], 0, moved / self.dt)

    @property
    def speed(self) -> Array:
        """(rows,) m/s over the ground."""
        return np.linalg.norm(self.velocity[:, :2], axis=1)

    @property
    def most_at_once(self) -> int:
        """The greatest number of agents present at one step."""
        return int(np.bincount(self.step - self.step.min()).max())

    def tracks(self) -> Iterator[slice]:
        """The rows of each track."""
        for start, length in zip(self.starts.tolist(), self.lengths.tolist(), strict=True):
            yield slice(start, start + length)

    def pieces(self, steps: int, every: int, lead: int) -> Array:
        """The rows at multiples of `every` with `lead` steps of track before, and `steps` after."""
        first = np.flatnonzero(self.step % every == 0)
        first, track = first[(first >= lead) & (first + steps < len(self))], self.track
        return first[track[first - lead] == track[first + steps]]

    def take(self, rows: Array) -> Self:
        """The recording with only these rows. Unlike `select`, it does not update `first`."""
        chosen: dict[str, Any] = {name: values[rows] for name, values in self.arrays().items()}
        return replace(self, **chosen)

    def select(self, keep: Array) -> Self:
        """Keep these rows. A track that loses rows in its middle becomes two."""
        return self.cut(~np.roll(keep, 1)).take(keep)

    def cut(self, before: Array) -> Self:
        """Begin a new track at each of these rows."""
        return replace(self, first=self.first | before)

    def every(self, stride: int) -> Self:
        """The rows whose step divides by `stride`, with no interpolation. Shorter gaps close."""
        kept = self.take(self.step % stride == 0)
        columns = (
            kept.step // stride,
            kept.agent,
            kept.position,
            kept.kind,
            kept.context,
            kept.body,
        )
        return self.from_rows(self.name, self.dt * stride, *columns, **self.details())

    def resample(self, dt: float) -> Self:
        """Interpolate each track linearly onto the multiples of `dt` that it spans."""
        ratio, starts, lengths = dt / self.dt, self.starts, self.lengths
        began = self.step[starts]
        track, age, step = steps_spanned(self.name, began / ratio, (began + lengths - 1) / ratio)
        along = np.clip(np.round(step * ratio - began[track], 6), 0, lengths[track] - 1)
        before, after = (starts[track] + f(along).astype(np.int64) for f in (np.floor, np.ceil))
        share = (along % 1)[:, None]
        position = self.position[before] * (1 - share) + self.position[after] * share
        return replace(
            self.take(before),
            dt=dt,
            step=step.astype(np.int32),
            position=position.astype(np.float32),
            first=age == 0,
        )

    def split_in_time(self, train: int = 70, val: int = 10) -> list[Self]:
        """Cut into `train`, `val` and `test`, in that order, by percentages of the steps."""
        if not len(self):
            return []
        begin, count = self.step.min(), np.ptp(self.step) + 1
        part = np.searchsorted(
            [count * train // 100, count * (train + val) // 100], self.step - begin, "right"
        )
        return [replace(self.select(part == i), split=split) for i, split in enumerate(SPLITS)]

    def to_columns(self) -> dict[str, Array]:
        """The rows as one-dimensional columns by name, for a table."""
        columns = {"step": self.step, "agent": self.agent, "kind": self.kind, "first": self.first}
        columns |= zip(_POSITION, self.position.T, strict=False)
        columns |= zip(BODY, () if self.body is None else self.body.T, strict=False)
        return columns | dict(zip(_WIND, self.context.T, strict=False))

    @classmethod
    def from_columns(cls, name: str, dt: float, table: Any) -> Self:
        """Build a recording from a DataFrame of what `to_columns` gave."""
        step, agent, kind, first = (
            table[key].to_numpy() for key in ("step", "agent", "kind", "first")
        )
        position, wind = (table.filter(keys).to_numpy(np.float32) for keys in (_POSITION, _WIND))
        body = table[list(BODY)].to_numpy(np.float32) if BODY[0] in table else None
        return cls(name, dt, step, agent, kind, position, wind, first, body=body)

    def details(self) -> dict[str, Any]:
        """The fields `split`, `group`, `layout` and `pixel`, by name."""
        return {key: getattr(self, key) for key in ("split", "group", "layout", "pixel")}


def steps_spanned(name: str, begin: Array, end: Array) -> tuple[Array, Array, Array]:
    """A row for each whole step within tracks that begin and end at these (tracks,) moments.

    Gives each row's track, its steps since that track's first, and its step.
    """
    first = np.ceil(begin - 1e-6).astype(np.int64)
    counts = np.floor(end + 1e-6).astype(np.int64) - first + 1
    if counts.sum() > MAX_ROWS:
        raise InputError(
            f"{name}: resampling would give {counts.sum():,} rows, past the limit of {MAX_ROWS:,}"
        )
    track = np.repeat(np.arange(len(begin)), counts)
    age = np.arange(len(track)) - np.repeat(np.cumsum(counts) - counts, counts)
    return track, age, first[track] + age


def whole_numbers(name: str, what: str, values: ArrayLike) -> Array:
    """The values as int32. One that does not fit raises InputError, which calls it `what`."""
    numbers = np.asarray(values)
    bad = (numbers != np.round(numbers)) | (numbers <= _INT32.min) | (numbers > _INT32.max)
    if bad.any():
        raise InputError(f"{name}: {what} {numbers[bad][0]} is not a whole number under 2^31")
    return numbers.astype(np.int32)
