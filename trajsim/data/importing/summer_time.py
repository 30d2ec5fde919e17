"""Wall-clock times with no zone, which repeat or skip an hour when summer time changes."""

from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd

from trajsim._util.errors import InputError
from trajsim.data.importing.table import Table
from trajsim.datatypes.arrays import Array

HOUR = 3600.0
NEAR = 30.0  # seconds from the full hour, within which a track that crosses the change has rows
MONTHS, HOURS = (3, 4, 9, 10, 11), (23, 0, 1, 2, 3)  # at whose end the world's clocks change


def in_zone(table: Table, wall: Array, name: str) -> Array:
    """(rows,) true seconds, from seconds on the wall clocks of a time zone.

    A row in the repeated hour is of the pass that puts it nearer to the rows beside it.
    """
    try:
        zone = ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"unknown time zone {name!r}; give one like Europe/Berlin") from None
    minutes, code = np.unique(wall // 60, return_inverse=True)
    clock = pd.to_datetime(minutes * 60, unit="s")
    early, late = (
        wall
        + (clock.tz_localize(zone, np.full(len(clock), is_summer), "NaT").tz_convert(None) - clock)
        .total_seconds()
        .to_numpy()[code]
        for is_summer in (True, False)
    )
    table.refuse_any(np.isnan(early), "time", f"which the clocks of {name} skip")
    early, late = np.minimum(early, late), np.maximum(early, late)
    rows, seconds = np.flatnonzero(early != late), early.copy()
    for run in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else ():
        shift = late[run[0]] - early[run[0]]
        passes = np.round((np.unwrap(early[run], period=shift) - early[run]) / shift)
        if np.ptp(passes) > 1:
            table.refuse(run[0], "time", "in the hour that repeats; sort the rows in time")
        is_late = passes > passes.min()
        beside = [
            (r, o) for r, o in ((run[0], run[0] - 1), (run[-1], run[-1] + 1)) if 0 <= o < len(wall)
        ]
        if beside and not is_late.any():
            apart = [min(abs(each[r] - early[o]) for r, o in beside) for each in (early, late)]
            is_late[:] = apart[1] < apart[0]
        seconds[run] = np.where(is_late, late[run], early[run])
    return seconds


def check_no_change(table: Table, wall: Array, agent: Array) -> None:
    """Refuse times in which a track ends at a full hour, and goes on an hour before or after it."""
    hour, into = np.divmod(wall, HOUR)
    ending = np.flatnonzero(into > HOUR - NEAR)
    clock = pd.to_datetime(wall[ending], unit="s")
    ending = ending[clock.month.isin(MONTHS) & clock.hour.isin(HOURS)]
    if not len(ending):
        return
    key = agent.astype(np.int64) * 2**24 + hour.astype(np.int64)
    begins, lasts = np.unique(key[into < NEAR]), np.unique(key[np.abs(into - HOUR / 2) < HOUR / 12])
    own = key[ending]
    goes_back = np.isin(own, begins) & ~np.isin(own, lasts)
    skips = np.isin(own + 2, begins) & ~np.isin(hour[ending] + 1, hour)
    for row in ending[(goes_back | skips) & ~np.isin(own + 1, begins)][-1:]:
        table.refuse(
            row,
            "time",
            "after which the clock seems to change for summer time; add --time-zone, as in "
            "Europe/Berlin, or UTC if it does not",
        )
