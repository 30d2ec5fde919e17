"""Readers of the files that are not delimited text: spreadsheets, JSON records and GPX."""

import json
import zipfile
from pathlib import Path

import pandas as pd

from trajsim._util.errors import InputError, check_choice

SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
MOST_UNPACKED = 2**29  # bytes of these, which take many times as much memory


def sheet_as_text(path: Path, name: str | None) -> bytearray:
    """A spreadsheet's one sheet, or the one of this name, as CSV."""
    from python_calamine import CalamineError

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_unpacked(path, sum(part.file_size for part in archive.infolist()))
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, engine="calamine", na_filter=False
        )
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a spreadsheet, or is damaged: {error}") from None
    filled = {title: cells for title, cells in sheets.items() if cells.size}
    if name is not None:
        check_choice(f"sheet of {path},", name, filled)
    elif len(filled) != 1:
        raise InputError(
            f"{path} has {len(filled)} sheets; choose one with --sheet: {', '.join(filled)}"
        )
    return bytearray(filled[name or next(iter(filled))].to_csv(header=False, index=False).encode())


def read_records(path: Path, text: str, by_line: bool) -> pd.DataFrame:
    """JSON objects, a row each: in a list, in an object's only list, or on a line each."""
    try:
        found = (
            [*map(json.loads, filter(str.strip, text.splitlines()))]
            if by_line
            else json.loads(text)
        )
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not JSON: {str(error)[:120]}") from None
    if isinstance(found, dict) and not {"events", "moments"} & set(found):
        lists = [each for each in found.values() if isinstance(each, list)]
        found = lists[0] if len(lists) == 1 else None
    if not (isinstance(found, list) and found and all(isinstance(each, dict) for each in found)):
        raise InputError(
            f"{path}: not a list of records. SportVU games need no import: give the file, or its "
            "folder, as --data of the scenario `court`"
        )
    is_nested = any(isinstance(value, dict) for value in found[0].values())
    return pd.json_normalize(found, sep="_") if is_nested else pd.DataFrame(found)


def read_gpx(path: Path, text: str) -> pd.DataFrame:
    """The points of a GPX file's tracks. Each track is an agent."""
    import gpxpy

    try:
        tracks = gpxpy.parse(text).tracks
    except (gpxpy.gpx.GPXException, ValueError) as error:
        raise InputError(f"{path}: not GPX: {str(error)[:120]}") from None
    rows = [
        (
            point.time and point.time.isoformat(),
            f"{path.stem} {number}",
            *(point.latitude, point.longitude, point.elevation),
        )
        for number, track in enumerate(tracks, 1)
        for point in track.walk(only_points=True)
    ]
    if not rows:
        raise InputError(f"{path} has no track; routes and waypoints have no times")
    table = pd.DataFrame(rows, columns=["time", "id", "lat", "lon", "altitude (m)"])
    return table.astype({"altitude (m)": float})


def check_unpacked(path: Path, size: int) -> None:
    """Refuse a file of one of these kinds that is too large."""
    if size > MOST_UNPACKED:
        raise InputError(
            f"{path}: unpacked, it is past the limit of 512 MiB; save it as CSV or Parquet"
        )
