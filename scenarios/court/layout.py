"""An NBA court with its markings. The origin is the centre, and x runs from basket to basket."""

import shapely
from shapely import LineString, Point, affinity, box

from trajsim.data.readers.nba import FOOT, HOOP_X
from trajsim.datatypes.layout import Layout

HALF_LENGTH, HALF_WIDTH = 47 * FOOT, 25 * FOOT
RUN_OFF = 0.5  # metres beyond the lines that still count as in bounds


def court() -> Layout:
    """The court's layout. Its free space is the floor plus `RUN_OFF` on every side."""
    floor = box(-HALF_LENGTH, -HALF_WIDTH, HALF_LENGTH, HALF_WIDTH)
    hoop, free_throw_x = Point(HOOP_X, 0), HALF_LENGTH - 19 * FOOT
    key = box(free_throw_x, -8 * FOOT, HALF_LENGTH, 8 * FOOT)
    between_corners = box(0, -22 * FOOT, HALF_LENGTH, 22 * FOOT)
    two_points = (hoop.buffer(23.75 * FOOT, 32) | box(HOOP_X, -9, HALF_LENGTH, 9)) & between_corners
    backboard_x = HALF_LENGTH - 4 * FOOT
    one_end = [
        key.boundary,
        two_points.boundary,
        Point(free_throw_x, 0).buffer(6 * FOOT).boundary,
        hoop.buffer(4 * FOOT).boundary & box(0, -9, HOOP_X, 9),
        hoop.buffer(0.75 * FOOT).boundary,
        LineString([(backboard_x, -3 * FOOT), (backboard_x, 3 * FOOT)]),
    ]
    lines = [
        floor.boundary,
        LineString([(0, -HALF_WIDTH), (0, HALF_WIDTH)]),
        Point(0, 0).buffer(6 * FOOT).boundary,
        *one_end,
        *(affinity.rotate(line, 180, (0, 0)) for line in one_end),
    ]
    free = floor.buffer(RUN_OFF, join_style="mitre")
    keys = key | affinity.rotate(key, 180, (0, 0))
    return Layout(free, {"floor": free, "key": keys, "marking": shapely.GeometryCollection(lines)})
