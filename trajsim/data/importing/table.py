"""The cells of the columns that matter, and the way back from a row to its place in the file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trajsim._util.errors import InputError
from trajsim.data.importing.columns import Column
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.recording import BODY, MAX_ROWS

OPTIONAL = (*BODY, "period")  # roles that only some of the files need have
Choose = Callable[[str, Sequence[str]], dict[str, Column]]  # from a source's name and its titles


@dataclass(frozen=True)
class Table:
    """Raw cells by role, with each row's file and line for error messages."""

    sources: list[str]  # the files' names
    columns: dict[str, Column]  # by role
    cells: pa.Table  # a column for each role, and `source` (an index) and `line` for each row
    counts: str = "line"  # what `line` counts, from 1
    titles: Sequence[str] = ()  # of all the first file's columns

    @classmethod
    def of(
        cls,
        source: str,
        columns: dict[str, Column],
        cells: dict[str, Any],
        line: Array | None = None,
    ) -> Self:
        """Build a table from Arrow columns by role, and optionally each row's line number.

        Text is trimmed and becomes null if empty. Blank rows are dropped.
        """
        table = pa.table({role: _tidy(column) for role, column in cells.items()})
        check_rows(source, len(table))
        blank = np.logical_and.reduce([missing(column) for column in table.columns])
        numbers = np.arange(1, len(table) + 1) if line is None else line
        table = table.append_column("line", pa.array(numbers, pa.int32()))
        table = table.append_column("source", pa.array(np.zeros(len(table), np.int32)))
        if blank.all():
            raise InputError(f"{source} has no rows")
        return cls([source], columns, table, "row" if line is None else "line").keep(~blank)

    @classmethod
    def of_dataframe(cls, source: str, frame: Any, choose: Choose, line: Array | None) -> Self:
        """Build a table from the columns of a pandas DataFrame that `choose` picks."""
        titles = [str(title) for title in frame.columns]
        columns, cells = choose(source, titles), {}
        for role, column in columns.items():
            values = frame.iloc[:, column.number]
            # A column of Python objects may mix types, which text can hold and Arrow cannot.
            cells[role] = pa.array(values.astype("string") if values.dtype == object else values)
        return replace(cls.of(source, columns, cells, line), titles=titles)

    @classmethod
    def join(cls, tables: Sequence[Self]) -> Self:
        """Concatenate one-file tables, whose columns must agree in name, unit and type."""
        first, parts = tables[0], []
        check_rows(first.name, sum(map(len, tables)))
        for number, table in enumerate(tables):
            ours, theirs = table._meaning(), first._meaning()
            if any(
                ours.get(r) != theirs.get(r)
                for r in {*ours, *theirs}
                if r not in OPTIONAL or (r in ours and r in theirs)
            ):
                raise InputError(f"{table.name} and {first.name} differ in their columns")
            source = pa.array(np.full(len(table), number, np.int32))
            parts.append(table.cells.drop_columns("source").append_column("source", source))
        cells = pa.concat_tables(parts, promote_options="default")
        columns = {role: each for table in tables[::-1] for role, each in table.columns.items()}
        return replace(first, sources=[each.name for each in tables], columns=columns, cells=cells)

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def name(self) -> str:
        """The source's name, for messages."""
        return self.sources[0] + (" and the other files" if self.sources[1:] else "")

    def keep(self, rows: Array) -> Self:
        """The table with only the rows where the mask `rows` is true."""
        return self if rows.all() else replace(self, cells=self.cells.filter(rows))

    def place(self, row: int) -> str:
        """A row's place in its file, such as `a.csv, line 12`."""
        source, line = (self.cells[name][int(row)].as_py() for name in ("source", "line"))
        return f"{self.sources[source]}, {self.counts} {line}"

    def refuse(self, row: int, role: str, cause: str) -> NoReturn:
        """Raise InputError with a cell's place and value, followed by `cause`."""
        value = self.cells[role].slice(int(row), 1).cast(pa.string())[0].as_py()
        shown = "an empty cell" if value is None else repr(value[:60])
        raise InputError(f"{self.place(row)}: {role} is {shown}, {cause}")

    def refuse_any(self, bad: Array, role: str, cause: str) -> None:
        """Call `refuse` on the first row where the mask `bad` is true, if there is one."""
        if bad.any():
            self.refuse(int(bad.argmax()), role, cause)

    def _meaning(self) -> dict[str, Any]:
        return {role: (c.name, c.unit, self.cells[role].type) for role, c in self.columns.items()}


def missing(column: Any) -> Array:
    """(rows,) whether each cell of an Arrow column is null or NaN."""
    return np.asarray(column.is_null(nan_is_null=True))


def is_text(column: Any) -> bool:
    """Whether an Arrow column holds strings."""
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def check_rows(source: str, count: int) -> None:
    """Raise InputError if `count` is over `MAX_ROWS`."""
    if count > MAX_ROWS:
        raise InputError(f"{source}: {count:,} rows is past the limit of {MAX_ROWS:,}")


def _tidy(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not is_text(column):
        return column
    column = pc.utf8_trim(column, ' \t"\N{NO-BREAK SPACE}')
    empty = pc.equal(column, "")
    return pc.if_else(empty, None, column) if pc.any(empty).as_py() else column
