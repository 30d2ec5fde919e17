"""`trajsim.debug`: what a planner draws and logs as it acts. Outside a run these do nothing.

In a planner of one episode, each call is about that episode. In a batched `Agent`, every array
has the batch as its first axis, unless `row` names one episode.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import ImageColor

from trajsim._util.errors import InputError, printable
from trajsim._util.trees import to_numpy
from trajsim.datatypes.arrays import Array

__all__ = ["disc", "log", "path", "points", "text"]

MOST_POINTS = 20_000  # drawn in one step of one episode
MOST_VALUES, LONGEST_TEXT = 64, 200
COLOUR = "magenta"


class Drawing(NamedTuple):
    """One shape in the world frame."""

    shape: str  # path, points, disc or text
    points: Array  # (n, 2) metres; none for text that follows the robot
    colour: str  # as #rrggbb
    radius: float = 0.0  # metres, of a disc
    words: str = ""


class Notes:
    """The drawings and values of one step of a batch, by row."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.row: int | None = None  # whose turn it is, under a planner of one episode
        self.drawings: dict[int, list[Drawing]] = defaultdict(list)
        self.values: dict[int, dict[str, float]] = defaultdict(dict)
        self.drawn: dict[int, int] = defaultdict(int)


_open: ContextVar[Notes | None] = ContextVar("notes", default=None)


@contextmanager
def taking_notes(rows: int) -> Iterator[Notes]:
    """Collect what is drawn and logged within the block."""
    token = _open.set(notes := Notes(rows))
    try:
        yield notes
    finally:
        _open.reset(token)


def turn_to(row: int | None) -> None:
    """Take what follows to be about this row; with None, about the whole batch."""
    if notes := _open.get():
        notes.row = row


def path(points: ArrayLike, colour: str = COLOUR, *, row: int | None = None) -> None:
    """Draw a line through (T, D) points in metres. `colour` is a CSS name, or `#rrggbb`."""
    for notes, each, (own,) in _each(row, points):
        _draw(notes, each, "path", own, colour)


def points(points: ArrayLike, colour: str = COLOUR, *, row: int | None = None) -> None:
    """Draw a dot at each of (n, D) points in metres."""
    for notes, each, (own,) in _each(row, points):
        _draw(notes, each, "points", own, colour)


def disc(
    centre: ArrayLike, radius: ArrayLike, colour: str = COLOUR, *, row: int | None = None
) -> None:
    """Draw a ring of `radius` metres round a (D,) centre, or round each of (n, D) centres."""
    for notes, each, (centres, radii) in _each(row, centre, radius):
        centres = np.atleast_2d(centres) if centres.size else centres[:0]
        if radii.shape not in ((), (len(centres),)):
            raise InputError(f"{len(centres)} discs cannot have radii of shape {radii.shape}")
        for own, size in zip(centres, np.broadcast_to(radii, len(centres)), strict=True):
            if np.isfinite(size):
                _draw(notes, each, "disc", own, colour, radius=float(size))


def text(
    words: str, at: ArrayLike | None = None, colour: str = COLOUR, *, row: int | None = None
) -> None:
    """Write some words at a (D,) point, or by default beside the robot."""
    words = printable(str(words)[:LONGEST_TEXT]).replace("\0", " ")
    for notes, each, own in _each(row, *([] if at is None else [at])):
        _draw(notes, each, "text", own[0] if own else np.zeros((0, 2)), colour, words=words)


def log(*, row: int | None = None, **values: ArrayLike) -> None:
    """Log numbers by name, as in `log(cost=3.2)`. Each becomes the column `log_NAME` of `steps`."""
    for name in values:
        if not re.fullmatch(r"\w{1,40}", name):
            raise InputError(f"a logged value's name is up to 40 letters and digits, not {name!r}")
    for notes, each, numbers in _each(row, *values.values()):
        if any(number.size != 1 for number in numbers):
            raise InputError(f"log takes one number for each of {', '.join(values)}")
        notes.values[each].update(zip(values, (n.item() for n in numbers), strict=True))
        if len(notes.values[each]) > MOST_VALUES:
            raise InputError(f"a planner may log at most {MOST_VALUES} values")


def _each(row: int | None, *given: Any) -> Iterator[tuple[Notes, int, list[Array]]]:
    """The rows that a call is about, each with its own part of the arrays."""
    if (notes := _open.get()) is None:
        return
    try:
        arrays = [np.array(to_numpy(each), float) for each in given]
    except (TypeError, ValueError) as error:
        raise InputError(f"trajsim.debug takes numbers: {error}") from None
    if (row := notes.row if row is None else row) is not None:
        yield notes, int(row), arrays
        return
    if any(each.ndim and len(each) != notes.rows for each in arrays):
        raise InputError(f"trajsim.debug needs a row for each of {notes.rows} episodes, or `row=`")
    for row in range(notes.rows):
        yield notes, row, [each[row] if each.ndim else each for each in arrays]


def _draw(notes: Notes, row: int, shape: str, given: Array, colour: str, **more: Any) -> None:
    if given.size and (given.ndim not in (1, 2) or given.shape[-1] not in (2, 3)):
        raise InputError(f"points to draw are (n, 2) or (n, 3), not {given.shape}")
    try:
        colour = "#{:02x}{:02x}{:02x}".format(*(min(v, 255) for v in ImageColor.getrgb(colour)))
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{colour!r} is no colour; give a CSS name, or #rrggbb") from None
    flat = np.atleast_2d(given)[:, :2] if given.size else np.zeros((0, 2))
    flat = flat[(np.abs(flat) < 1e8).all(1)].astype(np.float32)
    notes.drawn[row] += len(flat) + 1
    if notes.drawn[row] > MOST_POINTS:
        raise InputError(f"a planner may draw at most {MOST_POINTS:,} points in a step")
    if len(flat) or shape == "text":
        notes.drawings[row].append(Drawing(shape, flat, colour, **more))
