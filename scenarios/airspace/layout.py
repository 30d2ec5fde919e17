"""Pittsburgh-Butler airport. The origin is the end of runway 08, and x runs to runway 26's end."""

import math

import shapely
from shapely import LineString, affinity, box

from trajsim.datatypes.layout import Layout

RUNWAY_LENGTH, RUNWAY_WIDTH = 1460.0, 30.0
FIELD_ALTITUDE, CROSSING_ALTITUDE = 380.0, 395.0
THRESHOLDS = {  # by landing heading
    0.0: (0.0, 0.0, CROSSING_ALTITUDE),
    math.pi: (RUNWAY_LENGTH, 0.0, CROSSING_ALTITUDE),
}
DOWNWIND_OFFSET, FINAL_LENGTH, UPWIND_LENGTH = 1400.0, 1500.0, 1000.0
LOW_HALF_WIDTH, LOW_LENGTH = 300.0, 3000.0  # the strip around the runway's line for flying low


def airport() -> Layout:
    """The airport's layout. Its free space is the strip where aircraft may fly low."""
    low = box(-LOW_LENGTH, -LOW_HALF_WIDTH, RUNWAY_LENGTH + LOW_LENGTH, LOW_HALF_WIDTH)
    # Upwind, crosswind, downwind, base and final for runway 08, flown left-hand.
    circuit = box(-FINAL_LENGTH, 0, RUNWAY_LENGTH + UPWIND_LENGTH, DOWNWIND_OFFSET)
    legs = LineString(circuit.buffer(-400).buffer(400).exterior)
    patterns = shapely.MultiLineString([legs, affinity.rotate(legs, 180, (RUNWAY_LENGTH / 2, 0))])
    runway = box(0, -RUNWAY_WIDTH / 2, RUNWAY_LENGTH, RUNWAY_WIDTH / 2)
    return Layout(low, {"approach": low, "pattern": patterns, "runway": runway})
