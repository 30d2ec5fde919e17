"""Where the robot may go: Shapely geometry, baked once into distance grids."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from shapely import Geometry

from trajsim.datatypes.arrays import Array


@dataclass(frozen=True)
class Layout:
    """The map of one place, as Shapely geometry in metres.

    Args:
        free: Where the robot's centre may be.
        features: Shapes to draw, by name.
    """

    free: Geometry  # in 3-D, the ground over which the robot may fly low
    features: dict[str, Geometry] = field(default_factory=dict)  # by name, in drawing order

    def to_text(self) -> dict[str, str]:
        """The shapes by name, as hexadecimal WKB. Free space is under `free`."""
        shapes = {"free": self.free, **self.features}
        return {name: shapely.to_wkb(shape, hex=True) for name, shape in shapes.items()}

    @classmethod
    def from_text(cls, text: dict[str, str]) -> "Layout":
        """The inverse of `to_text`."""
        shapes = {name: shapely.from_wkb(wkb) for name, wkb in text.items()}
        return cls(shapes.pop("free"), shapes)


class Photo(NamedTuple):
    """An aerial picture, and where it lies in the world frame."""

    path: Path
    top_left: tuple[float, float]  # metres
    pixel: float  # metres


class Grids(NamedTuple):
    """Signed distance to the edge of free space, for several layouts on one lattice."""

    distance: Array  # (layouts, rows, columns) metres, positive inside; rows run along y
    origin: tuple[float, float]  # metres, of node [0, 0]
    cell: float  # metres


def bake(layouts: Sequence[Layout], cell: float) -> Grids:
    """Sample each layout's signed distance field on one lattice, with nodes `cell` metres apart."""
    border = 12 * cell  # lookups beyond the lattice clamp to its edge, which must be outside
    left, bottom, right, top = shapely.total_bounds([layout.free for layout in layouts])
    x, y = np.meshgrid(
        np.arange(left - border, right + border + cell, cell),
        np.arange(bottom - border, top + border + cell, cell),
    )
    nodes = shapely.points(x, y)
    grids = []
    for layout in layouts:
        shapely.prepare(layout.free)
        sign = np.where(shapely.contains_xy(layout.free, x, y), 1, -1)
        grids.append(sign * shapely.distance(layout.free.boundary, nodes))
    return Grids(np.array(grids, dtype=np.float32), (float(x[0, 0]), float(y[0, 0])), cell)
