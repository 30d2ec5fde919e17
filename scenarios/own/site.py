"""A site's bounds and obstacles, from WKT or GeoJSON."""

from pathlib import Path

import numpy as np
import shapely
from shapely import Geometry

from trajsim._util.errors import InputError
from trajsim.data.importing.coordinates import Coordinates
from trajsim.data.readers.table import read_text
from trajsim.datatypes.layout import Layout

from .description import Description

MOST_CELLS = 4_000_000


def build_layout(description: Description, coordinates: Coordinates, path: Path) -> Layout:
    """The layout that `[site]` describes, in metres: the bounds less the obstacles.

    Args:
        description: The parsed scenario file.
        coordinates: The imported coordinates, in which the shapes are given.
        path: The scenario file's path, for errors and for finding shape files.
    """
    site, cell = description.site, description.settings.map.cell

    def shapes(key: str, text: str) -> Geometry:
        source = f"{path}: site.{key}"
        parts = shapely.transform(_read_shapes(source, text, path.parent), coordinates.to_metres)
        if not (np.abs(shapely.get_coordinates(parts)) < 1e8).all():
            raise InputError(f"{source}: a point is not in {' and '.join(coordinates.titles)}")
        for part in parts[~shapely.is_valid(parts)]:
            raise InputError(f"{source}: not a valid shape: {shapely.is_valid_reason(part)}")
        # A wall drawn as a line, or a post as a point, gets a width that the grid can hold.
        thin = shapely.get_dimensions(parts) < 2
        if key == "bounds" and thin.any():
            raise InputError(f"{source} must be made of polygons")
        if key == "obstacles":
            narrow = ~thin & shapely.is_empty(shapely.buffer(parts, -cell / 2))
            if narrow.any() and cell > 4 * description.settings.robot_reach:
                raise InputError(
                    f"{source}: {text[:60]!r} is too small for a grid of {cell:g} m to hold; lower "
                    "map.cell, or draw the bounds tighter"
                )
            parts = np.where(narrow, shapely.buffer(parts, cell / 2), parts)
        return shapely.union_all(np.where(thin, shapely.buffer(parts, cell), parts))

    bounds = shapes("bounds", site.bounds)
    obstacles = [shapes("obstacles", text) for text in site.obstacles]
    for text, obstacle in zip(site.obstacles, obstacles, strict=True):
        if not obstacle.intersects(bounds):
            raise InputError(
                f"{path}: site.obstacles: {text[:60]!r} lies outside the bounds; shapes are given "
                f"as {' and '.join(coordinates.titles)}"
            )
    blocked = shapely.union_all(obstacles)
    free = bounds.difference(blocked)
    if not free.area:
        raise InputError(f"{path}: the obstacles leave no free space within the bounds")
    left, bottom, right, top = free.bounds
    if ((right - left) / cell + 25) * ((top - bottom) / cell + 25) > MOST_CELLS:
        raise InputError(
            f"{path}: {right - left:,.0f} × {top - bottom:,.0f} m at map.cell = {cell:g} is past "
            f"the limit of {MOST_CELLS:,} cells; raise map.cell, or draw the bounds tighter"
        )
    return Layout(free, {"site": bounds, "obstacles": blocked.intersection(bounds)})


def _read_shapes(source: str, text: str, folder: Path) -> np.ndarray:
    """Parse WKT or GeoJSON, or a file of either, into single polygons, lines and points."""
    if text.lower().endswith((".wkt", ".geojson", ".json")):
        if not (folder / text).is_file():
            raise InputError(f"{source}: no such file: {folder / text}")
        source, text = str(folder / text), read_text(folder / text)
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            is_json = text.lstrip().startswith("{")
            parts = np.array([(shapely.from_geojson if is_json else shapely.from_wkt)(text)])
    except (shapely.errors.ShapelyError, NotImplementedError) as error:
        cause = " ".join(str(error).split())[:160]
        raise InputError(f"{source}: neither WKT nor GeoJSON: {cause}") from None
    while (shapely.get_type_id(parts) >= shapely.GeometryType.MULTIPOINT).any():
        parts = shapely.get_parts(parts)
    if shapely.is_empty(parts).all():
        raise InputError(f"{source} holds no shape")
    return parts[~shapely.is_empty(parts)]
