"""How a text table is laid out, from its first lines: separator, title and header."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from trajsim._util.errors import InputError

SEPARATORS = "\t;|, "  # a space stands for any run of spaces and tabs
_NEVER_BY_CHANCE = "\t;|"  # unlike commas and spaces, which also occur in numbers and words
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d([\d.,]*\d)?\.?(e[-+]?\d+)?", re.IGNORECASE)
_PAIR = re.compile(r"^(POINT ?)?[(\[]?-?\d+\.\d+[, ] ?-?\d+\.\d+[)\]]?$")  # a position in one cell


class Dialect(NamedTuple):
    """How a text table is laid out."""

    separator: str
    titles: list[str]  # one for each column; all empty if there is no header
    skipped: int  # lines above the rows


def find_dialect(
    source: str, lines: list[str], least_columns: int, count_known: Callable[[list[str]], int]
) -> Dialect:
    """Detect a text table's separator and header.

    Args:
        source: The file's name, for errors.
        lines: Its first lines.
        least_columns: The fewest fields that a row of data has.
        count_known: Counts a line's words that name a column, to tell a header from a title.

    Returns:
        The separator, the columns' titles and the number of lines above the rows.
    """
    least_numbers = least_columns // 2
    try:
        split = {separator: _cells(lines, separator) for separator in SEPARATORS}
    except csv.Error as error:
        raise InputError(f"{source}: not a table of text: {error}") from None
    fits = {}
    for separator, rows in split.items():
        data = [
            r for r in rows if len(r) + _pairs(r) >= least_columns and _numbers(r) >= least_numbers
        ]
        if data:
            ((width, _),) = Counter(map(len, reversed(data))).most_common(1)
            numeric = sum(map(_numbers, data)) / sum(map(len, data))
            usual = 2 * len(data) >= max(sum(_numbers(r) > 0 for r in s) for s in split.values())
            named = any(len(r) == width and count_known(r) >= least_numbers for r in rows)
            fits[separator] = (usual, separator in _NEVER_BY_CHANCE, named, numeric), width
    if not fits:
        raise InputError(
            f"{source}: found no rows of {least_columns} or more fields, with numbers among them "
            "that have no unit or other text beside them"
        )
    separator = max(fits, key=lambda each: fits[each][0])
    rows, width = split[separator], fits[separator][1]

    def is_data(row: list[str]) -> bool:
        numbers = _numbers(row)
        return numbers >= least_numbers and (len(row) == width or 2 * numbers > len(row))

    top = next(number for number, row in enumerate(rows) if is_data(row))
    # A row of shirt numbers, above the titles of a column pair for each player, is no data.
    if count_known((rows + [[]])[top + 1]) and not (rows[top][0] or _numbers(rows[top + 1])):
        top = min(top + 2, len(rows) - 1)
    headers = [
        (count_known(row), number)
        for number, row in enumerate(rows[:top])
        if sum(map(bool, row)) >= min(least_columns, width) and not _numbers(row)
    ]
    if not headers:
        if any(cell.count("[") != cell.count("]") for cell in rows[top]):
            raise InputError(f"{source}: not a table; its lines hold lists in brackets")
        # A comment may name the columns, with other separators than those of the rows.
        for line in reversed(lines[:top]):
            words = re.split(r"[\s,;]+", line.lstrip("#%/ \t").strip())
            if len(words) == width and count_known(words) >= least_numbers:
                return Dialect(separator, words, top)
        return Dialect(separator, [""] * width, top)
    known, number = max(headers)
    titles = rows[number][rows[number][0] == "#" and len(rows[number]) > width :]
    # A header that is shorter or longer than the rows cannot be lined up with them.
    if any(titles[width:]) or any(rows[top][len(titles) :]):
        if known < least_numbers:
            return Dialect(separator, [""] * width, top)  # only a title
        raise InputError(
            f"{source}, line {number + 1}: the header has {len(titles)} fields, "
            f"but line {top + 1} has {len(rows[top])}"
        )
    return Dialect(separator, (titles + [""] * width)[:width], number + 1)


def _cells(lines: list[str], separator: str) -> list[list[str]]:
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines)
    return [[cell.strip() for cell in row] for row in rows]


def _numbers(row: list[str]) -> int:
    return sum(
        bool(_NUMBER.fullmatch(cell)) and not _PAIR.search(cell) for cell in row
    ) + 2 * _pairs(row)


def _pairs(row: list[str]) -> int:
    return sum(bool(_PAIR.search(cell)) for cell in row)
