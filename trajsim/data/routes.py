"""Routes that go the way a recorded agent went, without its swerves."""

import shapely
from shapely import Geometry

from trajsim.data.paths import respace, round_corners
from trajsim.datatypes.arrays import Array

SPACING = 1.5  # metres between waypoints
FINE = 0.5  # metres between the points that are averaged
WINDOWS = (10, 6, 3, 1)  # of those points each way, the widest first
ROOM = 0.75  # metres from the bounds that a route keeps, unless its owner went nearer


def route_like(path: Array, free: Geometry) -> Array | None:
    """(W, 2) waypoints after a path's start: its smoothest form on the same side of every obstacle.

    A path that leaves the free space has none.
    """
    points, edge = respace(path.astype(float), FINE), free.boundary
    shapely.prepare(free)
    if len(points) < 3 or not free.covers(line := shapely.LineString(points)):
        return None
    room = min(ROOM, edge.distance(line))
    for window in WINDOWS:
        route = respace(round_corners(points, min(window, len(points) - 1)), SPACING)
        between = shapely.make_valid(shapely.Polygon([*route, *points[::-1]]))
        if free.covers(between) and edge.distance(shapely.LineString(route)) >= 0.9 * room:
            return route[1:]
    return None
