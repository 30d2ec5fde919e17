"""A table's time in seconds, from frames, numbers, dates or times of day."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from trajsim._util.errors import InputError
from trajsim.data.importing.cells import distinct_values
from trajsim.data.importing.options import SECONDS, ImportOptions
from trajsim.data.importing.table import Table, is_text, missing
from trajsim.datatypes.arrays import Array

_TIME_OF_DAY = re.compile(r"\d+:\d\d:\d\d([.,]\d+)?( ?[ap]m)?", re.IGNORECASE)
_ZONE = re.compile(r":\d\d([.,]\d+)? ?(Z|UTC|GMT|[-+]\d\d(:?\d\d)?)$")
_FRACTION = r"(?P<whole>:\d\d:\d\d)[.,](?P<digits>\d+)"


def time_role(table: Table) -> str:
    """The role of the column that gives the time: `frame` or `time`."""
    return "frame" if "frame" in table.columns else "time"


def is_stamped(table: Table, options: ImportOptions) -> bool:
    """Whether times are dates or times of day, and so need no unit."""
    column = table.cells[time_role(table)]
    if is_text(column):
        return bool(options.time_format) or ":" in (column[0].as_py() or "")
    return pa.types.is_temporal(column.type)


def seconds_in_unit(table: Table, options: ImportOptions) -> float:
    """Seconds in one unit of a numeric time or frame column, from its title or the options."""
    role = time_role(table)
    column = table.columns[role]
    said = {SECONDS.get(column.unit or ""), SECONDS.get(options.time_unit or "")}
    said = (said | {options.rate and 1 / options.rate}) - {None}
    if len(said) > 1:
        raise InputError(
            f"{table.name}: --rate, --time-unit and the column {column.title!r} do not agree; "
            "give the unit of time once"
        )
    if seconds := next(iter(said), None) or SECONDS.get(column.usual_unit or ""):
        return seconds
    by_rate = "--rate, the frame numbers that pass in a second"
    by_unit = f"--time-unit {'|'.join(SECONDS)}, or for frames "
    raise InputError(
        f"{table.name} does not say how long one {role} unit is; "
        f"add {by_rate if role == 'frame' else by_unit + by_rate}"
    )


def has_zone(table: Table) -> bool:
    """Whether dates state their time zone, or are only durations."""
    column = table.cells[time_role(table)]
    if pa.types.is_timestamp(column.type):
        return column.type.tz is not None
    return pa.types.is_duration(column.type) or bool(_ZONE.search(str(column[0])))


def read_stamps(table: Table, time_format: str | None) -> Array:
    """(rows,) seconds from dates or times of day. Those with no time zone are read as UTC."""
    role = time_role(table)
    column = table.cells[role]
    table.refuse_any(missing(column), role, "but every row needs one")
    if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
        return column.cast(pa.int64()).to_numpy() * SECONDS[column.type.unit]
    column = column.cast(pa.string())
    of_day = _TIME_OF_DAY.fullmatch(column[0].as_py()) and not time_format
    if of_day:
        day = table.cells["date"].cast(pa.string()) if "date" in table.columns else "2000-01-01"
        column = pc.binary_join_element_wise(day, column, " ").fill_null("")
    code, distinct = distinct_values(column)
    readings = _readings(distinct.to_pandas(), time_format)
    whole = [seconds for seconds in readings if not np.isnan(seconds).any()]
    if not whole:
        best = max(readings, key=lambda seconds: np.isnan(seconds)[code].argmax())
        table.refuse_any(
            np.isnan(best)[code], role, "not a time like the others; see --time-format"
        )
    # Only differences matter, so a file of a single day is the same in either order.
    differs = ~np.isclose(whole[0] - whole[0][0], whole[-1] - whole[-1][0], rtol=0, atol=1e-3)
    table.refuse_any(
        differs[code],
        role,
        "in which day or month may come first; add --time-format, as in '%d/%m/%Y %H:%M:%S'",
    )
    seconds = whole[0][code]
    if of_day and "date" not in table.columns:
        wraps = np.diff(seconds, prepend=seconds[0]) < -23 * 3600
        table.refuse_any(wraps, role, "which seems to be past midnight; add a column `date`")
    return seconds


def _readings(text: Any, time_format: str | None) -> list[Array]:
    """Seconds, NaN where it fails, for each format that these times may be in."""
    if re.match(r"\d{4}-\d\d-\d\d", text[0]) and not time_format:
        seconds = _parse(text, "ISO8601")
        if not np.isnan(seconds).any():
            return [seconds]
    fraction = 0.0
    if "%f" not in (time_format or ""):  # writers leave it out where it is zero
        fraction = ("0." + text.str.extract(_FRACTION)["digits"].fillna("0")).to_numpy(float)
        text = text.str.replace(_FRACTION, r"\1", regex=True)
    return [
        _parse(text, each) + fraction
        for each in ([time_format] if time_format else _formats(text[0]))
    ]


def _formats(example: str) -> list[str]:
    # pandas finds no format for some hours of a 12-hour clock, so it is shown a date alone.
    match = re.fullmatch(r"(.*?)([ T]+)\d+:\d\d(:\d\d)?( ?)([ap]m)?(.*)", example, re.IGNORECASE)
    if not match:
        return ["ISO8601"]
    date, between, seconds, space, half, zone = match.groups()
    clock = f"{between}{'%I' if half else '%H'}:%M{':%S' if seconds else ''}{space}"
    clock += ("%p" if half else "") + ("%Z" if zone in ("UTC", "GMT") else "%z" if zone else "")
    if short := re.fullmatch(r"\d\d?([./-])\d\d?\1\d\d", date):
        return [short[1].join(order) + clock for order in (("%d", "%m", "%y"), ("%m", "%d", "%y"))]
    with warnings.catch_warnings(action="ignore"):  # of a day that can only come first
        orders = (False,) if date[:4].isdecimal() else (True, False)
        dates = {guess_datetime_format(date, dayfirst=first) for first in orders}
    return [each + clock for each in sorted(filter(None, dates))] or ["ISO8601"]


def _parse(text: Any, time_format: str) -> Array:
    try:
        stamps = pd.to_datetime(text, format=time_format, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(f"cannot read times as {time_format!r}: {error}") from None
    return (stamps - pd.Timestamp(0, tz="UTC").as_unit("s")).dt.total_seconds().to_numpy()
