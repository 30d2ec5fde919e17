"""Converting between a file's coordinates and a scenario's metres."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyproj
from pydantic import PositiveFloat

from trajsim._util.errors import InputError
from trajsim._util.validation import Checked
from trajsim.data.importing.options import METRES, ImportOptions
from trajsim.data.importing.table import Table
from trajsim.datatypes.arrays import Array

MAX_REACH = 500_000.0  # metres from a site's middle; the projection is within 0.2% up to there
FAR_FROM_ZERO = 4_000.0  # metres, beyond which single precision no longer holds millimetres


@dataclass(frozen=True)
class Coordinates(Checked):
    """The coordinate system of a file's x and y, or longitude and latitude, and of its shapes."""

    unit: str  # a length, `px` (y down) or `deg`
    scale: PositiveFloat = 1.0  # metres in one
    origin: tuple[float, float] = (0.0, 0.0)  # in that unit

    def to_metres(self, points: Array) -> Array:
        """Convert (n, 2) points from the file's coordinates to metres, y up or north."""
        if self.unit == "deg":
            return np.column_stack(self._projection(*points.T))
        return (points - self.origin) * self._stretch

    def from_metres(self, points: Array) -> Array:
        """Convert (n, 2) points from metres to the file's coordinates."""
        if self.unit == "deg":
            longitude, latitude = self._projection(*points.T, inverse=True)
            west = self.origin[0] - 180  # so that a site on the 180th meridian stays in one piece
            return np.column_stack([(longitude - west) % 360 + west, latitude])
        return points / self._stretch + self.origin

    @property
    def titles(self) -> tuple[str, str]:
        """The labels of the two axes, such as `x (m)` or `longitude`."""
        if self.unit == "deg":
            return "longitude", "latitude"
        return f"x ({self.unit})", f"y ({self.unit}{', down' if self.unit == 'px' else ''})"

    @property
    def _stretch(self) -> Array:
        return np.array([1, -1 if self.unit == "px" else 1]) * self.scale

    @property
    def _projection(self) -> Any:
        longitude, latitude = self.origin
        return pyproj.Proj(proj="stere", lon_0=longitude, lat_0=latitude, ellps="WGS84")


def place_roles(table: Table) -> tuple[str, str]:
    """The roles of the horizontal position's two columns: lon and lat, or x and y."""
    return ("lon", "lat") if "lat" in table.columns else ("x", "y")


def read_places(
    table: Table, points: Array, options: ImportOptions
) -> tuple[Coordinates, Array, Array]:
    """Work out the coordinate system of the file's (rows, 2) points, and convert them.

    Returns:
        The system, the points in metres, and a (rows,) mask of those within `--around`, if given.
    """
    points = points * to_first_scale(table, options)
    coordinates = (_geographic if "lat" in table.columns else _flat)(table, points, options)
    metres = coordinates.to_metres(points)
    middle = 0 if coordinates.unit == "deg" else _middle(metres)
    reach = np.hypot(*(metres - middle).T)
    wanted = reach <= (options.around[2] * 1000 if options.around else np.inf)
    if not wanted.any():
        raise InputError(f"{table.name} has no row within --around")
    if (far := wanted & ~(reach <= MAX_REACH)).any():
        advice = "; keep one area with --around LAT,LON,KM" if coordinates.unit == "deg" else ""
        raise InputError(
            f"{table.place(int(far.argmax()))}: this position is over {MAX_REACH / 1000:g} km "
            f"from the middle of the site{advice}"
        )
    return coordinates, metres, wanted


def to_first_scale(table: Table, options: ImportOptions) -> Array | float:
    """(rows, 1) what turns each file's pixels into the first file's; 1 if they have one scale."""
    if not isinstance(options.scale, tuple) or len(options.scale) == 1:
        return 1.0
    if len(options.scale) != len(table.sources):
        raise InputError(f"--scale takes one number, or one for each of {len(table.sources)} files")
    return (np.array(options.scale) / options.scale[0])[table.cells["source"].to_numpy(), None]


def altitude_scale(table: Table, options: ImportOptions, coordinates: Coordinates) -> float:
    """Metres in one unit of altitude. Only a column named `z` defaults to the unit of x and y."""
    column = table.columns["z"]
    unit = _unit(table, ["z"], options.altitude_unit, "--altitude-unit")
    unit = unit or (coordinates.unit if column.name == "z" else None)
    if unit not in METRES:
        raise InputError(
            f"{table.name} does not say what unit {column.title!r} is in; "
            "add --altitude-unit m|ft|km"
        )
    return METRES[unit]


def _flat(table: Table, points: Array, options: ImportOptions) -> Coordinates:
    if options.around:
        raise InputError(f"{table.name}: --around needs columns of latitude and longitude")
    unit = _unit(table, ["x", "y"], options.unit or ("px" if options.scale else None), "--unit")
    if unit not in (*METRES, "px"):
        raise InputError(
            f"{table.name} does not say what unit x and y are in; add --unit {'|'.join(METRES)}, "
            "or for pixels --scale METRES_A_PIXEL"
        )
    if (unit == "px") != (options.scale is not None):
        raise InputError(f"{table.name}: pixels, and only pixels, need --scale METRES_A_PIXEL")
    scale, middle = float(np.ravel(options.scale or METRES[unit])[0]), _middle(points)
    if np.abs(middle).max() * scale < FAR_FROM_ZERO:
        return Coordinates(unit, scale)
    x, y = np.round(middle * scale, -2) / scale
    return Coordinates(unit, scale, (float(x), float(y)))


def _geographic(table: Table, points: Array, options: ImportOptions) -> Coordinates:
    table.refuse_any(np.abs(points[:, 1]) > 90, "lat", "not a latitude in degrees")
    table.refuse_any(np.abs(points[:, 0]) > 360, "lon", "not a longitude in degrees")
    if options.around:
        latitude, longitude, _ = options.around
        if abs(latitude) > 90 or abs(longitude) > 360:
            raise InputError("--around takes a latitude, a longitude and kilometres, in that order")
    else:
        longitude, latitude = np.round(_middle(points), 3)
    return Coordinates("deg", origin=(float(longitude), float(latitude)))


def _middle(points: Array) -> Array:
    # Values that occur, since halfway between 179° east and 179° west is not 0.
    return np.array([np.quantile(axis, 0.5, method="lower") for axis in points.T])


def _unit(table: Table, roles: list[str], given: str | None, option: str) -> str | None:
    columns = [table.columns[role] for role in roles]
    said = {given, *(column.unit for column in columns)} - {None}
    if len(said) > 1:
        titles = " and ".join(repr(column.title) for column in columns)
        raise InputError(f"{table.name}: {option} and the titles {titles} give different units")
    return said.pop() if said else columns[0].usual_unit
