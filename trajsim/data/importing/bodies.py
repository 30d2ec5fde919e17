"""Vehicles' lengths, widths and headings, from a table's columns."""

import math
from dataclasses import replace

import numpy as np

from trajsim.data import cleaning
from trajsim.data.importing.cells import read_numbers
from trajsim.data.importing.coordinates import Coordinates, to_first_scale
from trajsim.data.importing.options import METRES, ImportOptions
from trajsim.data.importing.table import Table
from trajsim.data.samples import Samples
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.recording import BODY

LONGEST = 500.0  # metres
MOVING = 1.0  # m/s: faster than this, a vehicle goes the way it points
AGREEMENT = 0.8  # the least mean cosine of twice the angle between the two
# How a file may count angles: (the direction of zero, 1 for anticlockwise).
CONVENTIONS = ((0.0, 1), (math.pi / 2, -1), (0.0, -1), (math.pi / 2, 1))


def read_bodies(table: Table, coordinates: Coordinates, options: ImportOptions) -> Array | None:
    """(rows, 3) length and width in metres, and the heading as the file has it; NaN if unknown."""
    if not (roles := [role for role in BODY if role in table.columns]):
        return None
    values = read_numbers(table, roles, options.decimal)
    usual = (
        1.0
        if "lat" in table.columns
        else coordinates.scale * np.ravel(to_first_scale(table, options))
    )
    for role in ("length", "width"):
        metres = values[role] * METRES.get(table.columns[role].unit or "", usual)
        table.refuse_any((metres < 0) | (metres > LONGEST), role, f"not from 0 to {LONGEST:g} m")
        values[role] = np.where(metres > 0, metres, np.nan)
    heading = values.get("heading", np.full(len(table), np.nan))
    table.refuse_any(np.isinf(heading), "heading", "not a finite number")
    return np.column_stack([values["length"], values["width"], heading]).astype(np.float32)


def with_true_headings(samples: Samples, unit: str | None, tally: cleaning.Tally) -> Samples:
    """The samples with their headings in radians anticlockwise from +x.

    Files count angles in many ways, and seldom say which. The way that fits the motion is taken.
    """
    if samples.body is None or np.isnan(given := samples.body[:, 2]).all():
        return samples
    east, north = np.diff(samples.position[:, :2], axis=0, prepend=samples.position[:1, :2]).T
    moving = ~samples.first & (np.hypot(east, north) > MOVING * samples.interval)
    moving &= ~np.isnan(samples.body).any(1)
    course = np.arctan2(north, east)[moving]
    is_large = np.nanmax(np.abs(given)) > 2 * math.tau
    units = {"rad": [1.0], "deg": [math.radians(1)]}.get(unit or "")
    units = units or [1.0] * (not is_large) + [math.radians(1)]
    readings = [zero + way * each * given for zero, way in CONVENTIONS for each in units]
    fits = [np.cos(2 * (each[moving] - course)).mean() if moving.any() else 1 for each in readings]
    # An earlier reading wins unless a later one is clearly better.
    heading = next(each for each, fit in zip(readings, fits, strict=True) if fit > max(fits) - 0.01)
    if max(fits) < AGREEMENT:
        tally["headings replaced by the direction of travel"] += int((~np.isnan(given)).sum())
        heading = np.full_like(given, np.nan)
    return replace(samples, body=np.column_stack([samples.body[:, :2], heading]).astype(np.float32))
