"""The delimited text that all the readers share."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from trajsim._util.errors import InputError
from trajsim.data.dialect import Dialect, find_dialect
from trajsim.datatypes.arrays import Array

MAX_BYTES = 2**30
HEAD_ROWS, LEAST_COLUMNS = 16, 4  # by which the layout is told
_BEGINS_WITH_NUMBER = re.compile(r"\W*\d[\d.e+-]*\W+\d")
_TO_SPACES = str.maketrans(dict.fromkeys(",;|\"'", " ") | {"\N{MINUS SIGN}": "-"})
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")


def read_table(path: Path, columns: str, labels: Sequence[str] = ()) -> Array:
    """A structured array with these space-separated column names, in the file's order.

    All are finite numbers, but for a column `label`, which becomes an index into `labels`.
    Fields may be set apart by spaces, tabs, commas, semicolons or bars; lines above the first
    row of numbers are taken for a title or a header.
    """
    names = columns.split()
    lines = read_text(path).split("\n")
    first = next((i for i, line in enumerate(lines) if _BEGINS_WITH_NUMBER.match(line)), 0)
    dialect = find_dialect(
        str(path),
        lines[: first + HEAD_ROWS],
        min(len(names), LEAST_COLUMNS),
        lambda words: sum(word.lower() in names for word in words),
    )
    top = dialect.skipped
    _check_header(path, dialect, names)
    body = "\n".join(lines[top:])
    if dialect.separator != "," and "," in body:
        body = _DECIMAL_COMMA.sub(".", body)
    rows = body.translate(_TO_SPACES).lower().split("\n")
    try:
        return _parse(rows, names, labels)
    except ValueError:
        line = top + _first_bad_row(rows, names, labels)
        known = f", with a label from {', '.join(labels)}" if labels else ""
        raise InputError(
            f"{path}, line {line + 1}: expected `{columns}` as finite numbers{known}; "
            f"got {lines[line][:120]!r}"
        ) from None


def read_text(path: Path) -> str:
    """Read a UTF-8 file. Raises InputError if it is over 1 GiB or in another encoding."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of 1 GiB a file")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def _check_header(path: Path, dialect: Dialect, names: list[str]) -> None:
    """Refuse a header that gives the columns another order, since they are read by position."""
    order = [names.index(word) for word in map(str.lower, dialect.titles) if word in names]
    if any(a > b for a, b in pairwise(order)):
        where = f"{path}, line {dialect.skipped}"
        raise InputError(f"{where}: columns must come as `{' '.join(names)}`")


def _parse(rows: list[str], names: list[str], labels: Sequence[str]) -> Array:
    as_read = [(name, "U16" if name == "label" else "f8") for name in names]
    text = np.loadtxt(rows, dtype=as_read, ndmin=1, comments=None)
    table = np.empty(len(text), dtype=[(name, "f8") for name in names])
    for name in names:
        if name == "label":
            words, index = np.unique(text[name], return_inverse=True)
            table[name] = np.array([labels.index(word) for word in words])[index]
        else:
            table[name] = text[name]
    if not np.isfinite(table.view("f8")).all():
        raise ValueError("not finite")
    return table


def _first_bad_row(rows: list[str], names: list[str], labels: Sequence[str]) -> int:
    filled = [i for i, row in enumerate(rows) if row.strip()]
    while len(filled) > 1:
        half = filled[: len(filled) // 2]
        try:
            _parse([rows[i] for i in half], names, labels)
            filled = filled[len(half) :]
        except ValueError:
            filled = half
    return filled[0]
