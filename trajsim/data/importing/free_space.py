"""Free space from a picture of it, or from where the tracks go."""

import numpy as np
import shapely
from scipy import ndimage
from shapely import Geometry

from trajsim.data.samples import Samples
from trajsim.data.shapes import outline_of
from trajsim.datatypes.arrays import Array

ROWS = 200_000  # from which the extent is judged
STRAYS = 0.001  # the share of rows at each side that may be outliers


def extent_of(samples: Samples) -> tuple[Array, Array]:
    """The low and high corners (2,) of the tracks, but for a few rows far from the rest."""
    points = samples.position[:, :2]
    low, high = np.quantile(points[:: len(points) // ROWS + 1], [STRAYS, 1 - STRAYS], axis=0)
    spare = (high - low).max() / 2
    ends = np.array([(axis.min(), axis.max()) for axis in points.T]).T
    return np.maximum(ends[0], low - spare), np.minimum(ends[1], high + spare)


def along_tracks(samples: Samples, margin: float, cell: float, longest: float) -> Geometry:
    """The ground within `margin` metres of any track, with narrow gaps closed.

    Args:
        samples: The tracks.
        margin: Metres.
        cell: The metres to which it is drawn.
        longest: Metres: a longer step is a tracker's jump, and leaves no trace.
    """
    low, high = extent_of(samples)
    low, shape = low - 3 * margin, ((high - low + 6 * margin) / cell).astype(int) + 1
    points, visited = (
        (samples.position[:, :2] - low.astype(np.float32)) / cell,
        np.zeros(shape, bool),
    )
    move = np.diff(points, axis=0, prepend=points[:1])
    length = np.hypot(*move.T) * ~samples.first

    def mark(places: Array) -> None:
        column, row = places.round().clip(0, shape - 1).astype(np.int32).T
        visited[column, row] = True

    mark(points)
    rows = np.flatnonzero((length > margin / cell / 2) & (length <= longest / cell))
    for back in np.arange(1, length[rows].max(initial=0), margin / cell / 2):
        rows = rows[length[rows] > back]
        mark(points[rows] - move[rows] * (back / length[rows])[:, None])
    visited[[0, -1]] = visited[:, [0, -1]] = False  # where the strays were put
    wide = ndimage.distance_transform_edt(~visited) <= 1.5 * margin / cell
    depth = ndimage.distance_transform_edt(wide) - 0.5 * margin / cell
    free = outline_of(depth.T, 0.0).simplify(0.5)
    return shapely.transform(free, lambda nodes: nodes * cell + low)
