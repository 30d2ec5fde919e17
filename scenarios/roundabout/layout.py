"""The roundabout's free space: from a video's mask, or parametric. The origin is the island's."""

from shapely import Geometry, Point, box

from trajsim.data.videos import Ground, Video
from trajsim.datatypes.layout import Layout

# Metres: the island's radius, and that of the ring which is paved whatever a mask says.
RADII = {"deathCircle": (2.6, 5.0), "gates": (4.9, 7.3), "little": (1.75, 4.0)}

ROAD_HALF_WIDTH, CIRCLE_RADIUS, PAVEMENT_WIDTH = 4.0, 10.0, 3.0
ARM_LENGTHS = (24.0, 32.0, 22.0, 26.0)  # east, north, west, south


def of_video(video: Video, ground: Ground) -> Layout:
    """A video's layout, from the shapes in its mask."""
    return _assemble(*ground, *RADII[video.site])


def parametric() -> Layout:
    """The demo traffic's layout: a circle with four straight arms and a pavement."""
    east, north, west, south = ARM_LENGTHS
    half = ROAD_HALF_WIDTH
    arms = box(-60, -half, 60, half) | box(-half, -60, half, 60)
    road = (arms | Point(0, 0).buffer(CIRCLE_RADIUS)).buffer(5).buffer(-5)  # rounds the kerbs
    crop = box(-west, -south, east, north)
    return _assemble(road.buffer(PAVEMENT_WIDTH), road, crop, *RADII["deathCircle"])


def _assemble(
    paved: Geometry, road: Geometry, crop: Geometry, inner: float, outer: float
) -> Layout:
    ring, island = Point(0, 0).buffer(outer), Point(0, 0).buffer(inner)
    free = ((paved | ring) - island) & crop
    features = {
        "crop": crop,
        "pavement": free,
        "road": road & crop,
        "apron": ring,
        "island": island,
    }
    return Layout(free, features)
