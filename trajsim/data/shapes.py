"""Shapes from grids of values."""

from typing import Any

import contourpy
import numpy as np
import shapely
from shapely import Geometry

from trajsim.datatypes.arrays import Array


def polygons_above(values: Array, level: float) -> list[shapely.Polygon]:
    """Where a grid (rows, columns) is above a level, with x in columns and y in rows."""
    contours: Any = contourpy.contour_generator(z=values, fill_type="OuterOffset").filled(
        level, np.inf
    )
    rings: Any = (np.split(points, ends[1:-1]) for points, ends in zip(*contours, strict=True))
    return [shapely.Polygon(outer, holes) for outer, *holes in rings]


def outline_of(values: Array, level: float) -> Geometry:
    """The `polygons_above` a level, as one valid shape."""
    return shapely.MultiPolygon(polygons_above(values, level)).buffer(0)
