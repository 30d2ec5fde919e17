"""The roundabout's free space: from a video's mask, or parametric. The origin is the island's."""

from pathlib import Path

import numpy as np
import shapely
from shapely import Geometry, Point, box

from trajsim._util.errors import InputError
from trajsim.data.readers.sdd import Camera
from trajsim.datatypes.layout import Layout

ISLAND_RADIUS = 2.6
RING_RADIUS = 5.0  # paved in every video, whatever its mask says
PAVEMENT, ROAD = 1, 2  # classes of the masks
CROP = 0.1  # tracks stop this share of the image inside each edge

ROAD_HALF_WIDTH, CIRCLE_RADIUS, PAVEMENT_WIDTH = 4.0, 10.0, 3.0
ARM_LENGTHS = (24.0, 32.0, 22.0, 26.0)  # east, north, west, south


def from_mask(path: Path, camera: Camera) -> Layout:
    """A video's layout, traced from its segmentation mask and converted to metres by `camera`."""
    import contourpy
    from PIL import Image

    try:
        with Image.open(path) as image:
            mask = np.asarray(image)
    except OSError as error:
        raise InputError(f"{path}: cannot read this video's mask: {error}") from error
    if mask.ndim != 2 or not (mask == ROAD).any():
        raise InputError(f"{path}: a mask is a one-channel image in which {ROAD} marks the road")

    def region(*classes: int) -> Geometry:
        contours = contourpy.contour_generator(z=np.isin(mask, classes), fill_type="OuterOffset")
        polygons = []
        for points, offsets in zip(*contours.filled(0.5, 1.5), strict=True):
            assert points is not None and offsets is not None
            shell, *holes = np.split(camera.to_metres(points), offsets[1:-1])
            polygons.append(shapely.Polygon(shell, holes).simplify(0.05).buffer(0))
        return shapely.union_all(polygons)

    size = np.array(mask.shape[::-1])
    crop = shapely.multipoints(
        camera.to_metres(np.array([CROP * size, (1 - CROP) * size]))
    ).envelope
    return _assemble(region(PAVEMENT, ROAD), region(ROAD), crop)


def parametric() -> Layout:
    """The demo traffic's layout: a circle with four straight arms and a pavement."""
    east, north, west, south = ARM_LENGTHS
    half = ROAD_HALF_WIDTH
    arms = box(-60, -half, 60, half) | box(-half, -60, half, 60)
    road = (arms | Point(0, 0).buffer(CIRCLE_RADIUS)).buffer(5).buffer(-5)  # rounds the kerbs
    return _assemble(road.buffer(PAVEMENT_WIDTH), road, box(-west, -south, east, north))


def _assemble(paved: Geometry, road: Geometry, crop: Geometry) -> Layout:
    ring, island = Point(0, 0).buffer(RING_RADIUS), Point(0, 0).buffer(ISLAND_RADIUS)
    free = ((paved | ring) - island) & crop
    features = {
        "crop": crop,
        "pavement": free,
        "road": road & crop,
        "apron": ring,
        "island": island,
    }
    return Layout(free, features)
