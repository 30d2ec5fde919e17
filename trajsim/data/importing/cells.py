"""Parsing cells as numbers and labels, however a spreadsheet has spelled them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajsim.data.importing.table import Table, is_text, missing
from trajsim.datatypes.arrays import Array

_SPACERS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
# The mark before decimals, and those that may stand between thousands.
_MARKS = {"point": (".", "," + _SPACERS), "comma": (",", "." + _SPACERS)}
_NUMERIC = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
_UNKNOWN = r"(?i)^(nan|na|n/a|#n/a|null|none)$"
_NO_LABEL = re.compile(r"(?i)^(nan|null|#?n/a|#.*[!?])$")  # the last are a spreadsheet's errors
_WHOLE = re.compile(r"\+?(-?\d{1,9})([.,]0*)?")


def read_numbers(table: Table, roles: Sequence[str], decimal: str | None) -> dict[str, Array]:
    """(rows,) float64 by role, NaN where a cell is empty or says that nothing is known."""
    cells = {role: table.cells[role] for role in roles}
    text = {role: column for role, column in cells.items() if is_text(column)}
    for role in cells.keys() - text.keys():
        kind = cells[role].type
        if not any(is_a(kind) for is_a in _NUMERIC):
            table.refuse(0, role, "not a number")
    with suppress(pa.ArrowInvalid):  # most files need none of the slow checks below
        if decimal != "comma" and not _holds(text, ","):
            return _floats(cells)
        head = {role: column[:1000] for role, column in text.items()}
        if decimal != "point" and not _holds(text, ".") and _first_misfit(head, *_MARKS["point"]):
            return _floats(cells | {r: pc.replace_substring(c, ",", ".") for r, c in text.items()})
    return _floats(cells | _respelled(table, text, decimal))


def read_labels(table: Table, role: str) -> tuple[Array, list[str]]:
    """(rows,) indices into a column's distinct values, and those values in order.

    They are lower-cased, unless they are ids.
    """
    advice = "; --skip-missing leaves such rows out" * (role == "id")
    table.refuse_any(missing(table.cells[role]), role, "but every row needs one" + advice)
    code, distinct = distinct_values(table.cells[role])
    values = [normalize("NFKC", each) for each in distinct.cast(pa.string()).to_pylist()]
    values = values if role == "id" else [each.lower() for each in values]
    for index, value in enumerate(values):
        if _NO_LABEL.fullmatch(value):
            table.refuse(
                int((code == index).argmax()), role, "which stands for a missing value" + advice
            )
    values = [whole[1] if (whole := _WHOLE.fullmatch(value)) else value for value in values]
    labels = sorted(set(values), key=lambda label: (label.lower(), label))
    number = {label: index for index, label in enumerate(labels)}
    return np.array([number[value] for value in values], dtype=np.int32)[code], labels


def read_ids(table: Table) -> tuple[Array, list[str]]:
    """(rows,) int32 ids, and the labels that they index: none if the ids are whole numbers."""
    code, labels = read_labels(table, "id")
    if all(map(_WHOLE.fullmatch, labels)) and len(set(map(int, labels))) == len(labels):
        return np.array(list(map(int, labels)), dtype=np.int32)[code], []
    return code, labels


def has_no_label(column: Any) -> Array:
    """(rows,) whether a cell is empty, or says that nothing is known."""
    if not is_text(column):
        return missing(column)
    return np.asarray(pc.match_substring_regex(column, _NO_LABEL.pattern).fill_null(True))


def combined_labels(table: Table, roles: Sequence[str]) -> tuple[Array, list[tuple[str, ...]]]:
    """(rows,) int32 indices into the distinct combinations of these columns' labels."""
    codes, labels = zip(*(read_labels(table, role) for role in roles), strict=True)
    shape = [len(each) for each in labels]
    used, code = np.unique(np.ravel_multi_index(codes, shape), return_inverse=True)
    parts = zip(labels, np.unravel_index(used, shape), strict=True)
    keys = zip(*([names[i] for i in index] for names, index in parts), strict=True)
    return code.astype(np.int32), list(keys)


def distinct_values(column: Any) -> tuple[Array, Any]:
    """(rows,) indices, and the Arrow array of distinct values. The column must have no nulls."""
    encoded = pc.dictionary_encode(column).combine_chunks()
    return encoded.indices.to_numpy(), encoded.dictionary


def _floats(cells: dict[str, Any]) -> dict[str, Array]:
    return {role: column.cast(pa.float64(), False).to_numpy() for role, column in cells.items()}


def _holds(text: dict[str, Any], mark: str) -> bool:
    return any(pc.any(pc.match_substring(column, mark)).as_py() for column in text.values())


def _respelled(table: Table, text: dict[str, Any], decimal: str | None) -> dict[str, Any]:
    """The columns as plain numerals, read with the one decimal mark that fits every cell."""
    text = {role: _plain(column) for role, column in text.items()}
    misfits = {
        style: _first_misfit(text, *_MARKS[style]) for style in ([decimal] if decimal else _MARKS)
    }
    fitting = [style for style, misfit in misfits.items() if misfit is None]
    if not fitting:
        row, role = max(filter(None, misfits.values()))
        table.refuse(row, role, "not a number, or not written like the others")
    if len(fitting) > 1:
        for role, column in text.items():
            table.refuse_any(
                np.asarray(pc.match_substring(column, ",").fill_null(False)),
                role,
                "whose comma may mark decimals or thousands; add --decimal comma or point",
            )
    mark, thousands = _MARKS[fitting[0]]
    return {
        role: pc.replace_substring(
            pc.replace_substring_regex(column, f"[{thousands}]", ""), mark, "."
        )
        for role, column in text.items()
    }


def _plain(column: Any) -> Any:
    column = pc.replace_substring(column, "\N{MINUS SIGN}", "-")
    return pc.if_else(pc.match_substring_regex(column, _UNKNOWN), None, column)


def _first_misfit(text: dict[str, Any], mark: str, thousands: str) -> tuple[int, str] | None:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)"
    number = rf"^[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    rows = {role: pc.index(pc.match_substring_regex(c, number), False) for role, c in text.items()}
    return min(
        ((row.as_py(), role) for role, row in rows.items() if row.as_py() >= 0), default=None
    )
