"""Reading a file of any kind into a Table."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from trajsim._util.errors import InputError, check_unused
from trajsim.data.dialect import find_dialect
from trajsim.data.importing import containers
from trajsim.data.importing.columns import count_known
from trajsim.data.importing.table import Choose, Table, check_rows
from trajsim.data.readers.trajnetpp import read_trajnetpp

MAX_BYTES = 4 * 2**30
HEAD_BYTES, HEAD_LINES = 2**18, 200
_NO_TABLE = (".7z", ".npy")


def read_file(
    path: Path, choose: Choose, least_columns: int = 4, sheet: str | None = None
) -> Table:
    """Read a file, in the format that its suffix implies.

    Args:
        path: Parquet, a spreadsheet, or TrajNet++; or JSON, GPX or delimited text, which may be
            compressed.
        choose: Picks the columns to read, by role.
        least_columns: The fewest fields that a row of delimited text has.
        sheet: The name of a spreadsheet's.

    Returns:
        The cells of the chosen columns.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if not path.is_file():
        raise InputError(f"no such file: {path}")
    if suffix in _NO_TABLE:
        raise InputError(
            f"{path}: not a table. SportVU games and DAG-Net's arrays need no import: give the "
            "file, or its folder, as --data of the scenario `court`"
        )
    if suffix not in containers.SHEETS:
        check_unused({"sheet": sheet}, f"on {path}, which is no spreadsheet")
    _check_size(path, path.stat().st_size)
    if suffix == ".ndjson":
        rows = read_trajnetpp(path)
        return Table.of_dataframe(str(path), rows, choose, rows.index.to_numpy())
    try:
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path, choose)
        if suffix in containers.SHEETS:
            return _read_text(path, containers.sheet_as_text(path, sheet), choose, least_columns)
        if suffix not in (".json", ".jsonl", ".gpx"):
            return _read_text(path, _read_bytes(path), choose, least_columns)
        containers.check_unpacked(path, len(content := _read_bytes(path)))
        text, by_line = content.decode("utf-8-sig"), suffix == ".jsonl"
        rows = (
            containers.read_gpx(path, text)
            if suffix == ".gpx"
            else containers.read_records(path, text, by_line)
        )
        return Table.of_dataframe(str(path), rows, choose, None)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as CSV in UTF-8") from None
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} cannot be read: {str(error).splitlines()[0][:200]}") from None


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 2**30} GiB a file")


def _read_parquet(path: Path, choose: Choose) -> Table:
    with parquet.ParquetFile(path, page_checksum_verification=True) as file:
        check_rows(str(path), file.metadata.num_rows)
        titles = file.schema_arrow.names
        columns = choose(str(path), titles)
        names = {role: titles[column.number] for role, column in columns.items()}
        table = file.read(list(names.values()))
    if len(table.columns) != len(names):
        raise InputError(f"{path}: two columns have the same name")
    cells = {role: table[name] for role, name in names.items()}
    return replace(Table.of(str(path), columns, cells), titles=titles)


def _read_text(path: Path, text: bytearray, choose: Choose, least_columns: int) -> Table:
    lines = text[:HEAD_BYTES].splitlines(keepends=True)
    lines = lines[: min(HEAD_LINES, len(lines) - (len(text) > HEAD_BYTES))]
    head = [line.decode("utf-8-sig").rstrip("\r\n") for line in lines]
    if not any(line.strip() for line in head) and len(text) <= HEAD_BYTES:
        raise InputError(f"{path} is empty")
    if b"\0" in text:
        raise InputError(f"{path}: a binary file, not UTF-8 text")
    separator, titles, skipped = find_dialect(str(path), head, least_columns, count_known)
    columns = choose(str(path), titles)
    del text[: sum(map(len, lines[:skipped]))]
    if separator == " ":
        text = _single_spaces(text)

    ignored: list[int] = []  # blank lines and comments of another width than the table's
    damaged: list[Any] = []

    def on_other_width(row: Any) -> str:
        if row.text.strip(separator + ' \t"')[:1] in ("", "#"):
            ignored.append(row.number)
            return "skip"
        damaged.append(row)
        return "error"

    names = {role: str(column.number) for role, column in columns.items()}
    try:
        cells = csv.read_csv(
            pa.py_buffer(text),
            # Rows are numbered only when one thread reads them.
            csv.ReadOptions(use_threads=False, column_names=list(map(str, range(len(titles))))),
            csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_other_width,
            ),
            csv.ConvertOptions(
                include_columns=list(names.values()),
                column_types=dict.fromkeys(names.values(), pa.string()),
            ),
        )
    except pa.ArrowInvalid:
        for row in damaged:
            raise InputError(
                f"{path}, line {skipped + row.number}: {row.actual_columns} fields where the table "
                f"has {len(titles)}: {row.text[:120]!r}"
            ) from None
        raise
    count = len(cells) + len(ignored)
    if text.count(b'"') % 2 and count < text.count(b"\n"):
        raise InputError(f"{path}, line {skipped + count}: a quotation mark is never closed")
    line = np.delete(np.arange(1, count + 1), np.array(ignored, dtype=int) - 1) + skipped
    by_role = {role: cells[name] for role, name in names.items()}
    return replace(Table.of(str(path), columns, by_role, line), titles=titles)


def _read_bytes(path: Path) -> bytearray:
    """The file's bytes, decompressed if its suffix is that of a compressed file."""
    text, rows = bytearray(), 0
    with pa.input_stream(path) as stream:
        while block := stream.read(2**24):
            text += block
            _check_size(path, len(text))
            check_rows(str(path), (rows := rows + block.count(b"\n")) - 1)
    return text


def _single_spaces(text: bytearray) -> bytearray:
    """Collapse runs of blanks for Arrow's reader, several times faster than any that takes them."""
    text = text.replace(b"\t", b" ")
    while b"  " in text:
        text = text.replace(b"  ", b" ")
    for end in (b"\n", b"\r"):
        text = text.replace(b" " + end, end).replace(end + b" ", end)
    return text.removeprefix(b"\xef\xbb\xbf").strip(b" ")
