"""`--map`: a site's free space from a Lanelet2 file, a ROS occupancy map or GeoJSON."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pyproj
import shapely
import yaml
from PIL import Image
from pydantic import Field, PositiveFloat
from shapely import Geometry

from trajsim._util.errors import InputError, check_unused
from trajsim._util.validation import parse
from trajsim.data.importing.coordinates import Coordinates
from trajsim.data.importing.imported import Imported
from trajsim.data.readers.table import read_text
from trajsim.data.shapes import outline_of
from trajsim.datatypes.arrays import Array

EARTH = 6_378_137.0  # metres
NOT_FOR_CARS = ("walkway", "shared_walkway", "stairs", "bikelane", "bicycle_lane", "crosswalk")
NOT_GROUND = ("building", "vegetation", "keepout", "traffic_island")
BLOCKING = ("obstacle", "building", "barrier")  # properties of a GeoJSON feature
VERGE = 0.75  # metres beyond a lane's edge, since drivers cut corners and trackers err
LEAST_INSIDE = 0.25  # of the tracks' rows, or the map is taken to lie elsewhere
MOST_PIXELS = 50_000_000
Origin = tuple[float, float]  # latitude and longitude
Transform = Callable[[Array], Array]
Share = Annotated[float, Field(ge=0, le=1)]


class SiteMap(NamedTuple):
    """A map in the scenario's metres."""

    free: Geometry | None  # None if it shows only obstacles
    obstacles: Geometry | None = None
    inside: float = 1.0  # the share of the tracks' rows that lie in its free space


@dataclass(frozen=True)
class _RosMap:
    image: str
    resolution: PositiveFloat
    origin: tuple[float, float, float]
    free_thresh: Share
    negate: bool = False
    mode: str = "trinary"


def read_map(
    path: Path,
    origin: Origin | None,
    tracks: Imported,
    sources: Sequence[Path],
    body: tuple[float, bool],
) -> SiteMap:
    """Read a map, and place it under the tracks.

    Args:
        path: A `.osm`, `.yaml` or `.geojson` file.
        origin: The latitude and longitude of the tracks' (0, 0), if the map is in degrees.
        tracks: As imported.
        sources: Their files.
        body: The metres by which the robot's centre keeps from a wall, and whether it is a car.
    """
    if not path.is_file():
        raise InputError(f"no such file: {path}")
    coordinates, kind = tracks.header.coordinates, path.suffix.lower()
    if coordinates.unit == "deg":
        check_unused({"map_origin": origin}, "on tracks in degrees")
    if kind == ".osm":
        lanes, in_degrees = _lanelets(path, body[1])
        origin = origin or (_origin_beside(sources[0]) if coordinates.unit != "deg" else None)
        ways = (
            _from_degrees(coordinates, origin or (0.0, 0.0))
            if in_degrees
            else [_from_metres(coordinates)]
        )
        readings = [SiteMap(_joined(lanes, way).buffer(VERGE, 2)) for way in ways]
    elif kind in (".yaml", ".yml"):
        check_unused({"map_origin": origin}, "on an occupancy map, which has its own")
        if coordinates.unit == "deg":
            raise InputError(
                f"{path}: an occupancy map is in metres, and these tracks are in degrees"
            )
        readings = [
            SiteMap(
                shapely.transform(_occupancy(path), _from_metres(coordinates)).buffer(-body[0], 2)
            )
        ]
    elif kind in (".geojson", ".json"):
        free, blocked = _features(path)
        ways = _from_degrees(coordinates, origin) if origin else [coordinates.to_metres]
        readings = [
            SiteMap(_joined(free, way) if free else None, _joined(blocked, way)) for way in ways
        ]
    else:
        raise InputError(
            f"{path}: a map is Lanelet2's .osm, ROS's .yaml beside its image, or .geojson"
        )
    points = tracks.samples.position[:: len(tracks.samples) // 20_000 + 1, :2]
    placed = [each._replace(inside=_share_inside(each.free, points)) for each in readings]
    if (best := max(placed, key=lambda each: each.inside)).inside < LEAST_INSIDE:
        advice = (
            "" if kind[1] == "y" else "; if it is in degrees, give the tracks' --map-origin LAT,LON"
        )
        raise InputError(
            f"{path} holds only {best.inside:.0%} of the tracks, so it lies elsewhere{advice}"
        )
    return best


def _share_inside(free: Geometry | None, points: Array) -> float:
    return 1.0 if free is None else float(shapely.contains_xy(free, points).mean())


def _joined(shapes: Sequence[Geometry], way: Transform) -> Geometry:
    moved = shapely.transform(np.array(shapes), way)
    if not (np.abs(shapely.get_coordinates(moved)) < 1e8).all():
        return shapely.Polygon()
    return shapely.union_all(shapely.make_valid(moved))


def _from_metres(coordinates: Coordinates) -> Transform:
    """From metres about the tracks' (0, 0), with y up, to the scenario's."""
    corner = coordinates.to_metres(np.zeros((1, 2)))
    return lambda metres: metres + corner


def _from_degrees(coordinates: Coordinates, origin: Origin) -> list[Transform]:
    """Lanelet2's two projections. A file does not say which made its tracks, so both are tried."""
    if coordinates.unit == "deg":
        return [coordinates.to_metres]
    (latitude, longitude), shift = origin, _from_metres(coordinates)
    if abs(latitude) > 84 or abs(longitude) > 180:
        raise InputError("--map-origin takes a latitude and a longitude, in that order")
    utm = pyproj.Proj(proj="utm", zone=int((longitude + 180) // 6) % 60 + 1, ellps="WGS84")
    mercator = pyproj.Proj(proj="merc", R=EARTH, lat_ts=latitude, lon_0=longitude)

    def by(projection: Any) -> Transform:
        centre = projection(longitude, latitude)
        return lambda degrees: shift(np.column_stack(projection(*degrees.T)) - centre)

    return [by(utm), by(mercator)]


def _origin_beside(tracks: Path) -> Origin | None:
    """That of a `meta_data.csv` in the tracks' folder, as TAF-BW has."""
    if not (path := tracks.with_name("meta_data.csv")).is_file():
        return None
    try:
        latitude, longitude = pd.read_csv(path).loc[0, ["originLat", "originLon"]].astype(float)
    except (KeyError, ValueError):
        return None
    return latitude, longitude


def _lanelets(path: Path, for_cars: bool) -> tuple[list[Geometry], bool]:
    """The polygons of the lanelets and areas, and whether they are in degrees."""

    def tags(element: ElementTree.Element) -> dict[Any, Any]:
        return {tag.get("k"): tag.get("v") for tag in element.iter("tag")}

    try:
        root, shapes = ElementTree.fromstring(read_text(path)), []
        nodes = {node.get("id"): node.attrib | tags(node) for node in root.iter("node")}
        in_degrees = not all("local_x" in node for node in nodes.values())
        axes = ("lon", "lat") if in_degrees else ("local_x", "local_y")
        ways = {
            way.get("id"): np.array(
                [[float(nodes[nd.get("ref")][a]) for a in axes] for nd in way.iter("nd")]
            )
            for way in root.iter("way")
        }
        for relation in root.iter("relation"):
            about = tags(relation)
            if (
                relation.get("action") == "delete"
                or about.get("subtype") in NOT_GROUND + NOT_FOR_CARS * for_cars
            ):
                continue
            members = [(each.get("role"), each.get("ref")) for each in relation.iter("member")]
            if about.get("type") == "lanelet":
                left, right = (ways[dict(members)[side]] for side in ("left", "right"))
                agree = np.dot(left[-1] - left[0], right[-1] - right[0]) > 0
                shapes.append(shapely.Polygon([*left, *(right[::-1] if agree else right)]))
            elif about.get("type") == "multipolygon":
                edges = [
                    shapely.LineString(ways[ref])
                    for role, ref in members
                    if role in ("outer", "inner")
                ]
                shapes.append(shapely.build_area(shapely.MultiLineString(edges)))
    except (
        ElementTree.ParseError,
        KeyError,
        IndexError,
        ValueError,
        shapely.errors.ShapelyError,
    ) as error:
        raise InputError(f"{path} is not a Lanelet2 map, or is damaged: {error!r}") from None
    if not shapes:
        raise InputError(f"{path} has no lanelet that the robot may use")
    return shapes, in_degrees


def _occupancy(path: Path) -> Geometry:
    """The free cells of a ROS map, in its frame. Unknown cells are not free."""
    try:
        about = parse(_RosMap, yaml.safe_load(read_text(path)), path)
        with Image.open(path.parent / about.image) as image:
            if image.width * image.height > MOST_PIXELS:
                raise InputError(f"{path}: its image is past the limit of {MOST_PIXELS:,} pixels")
            shade = np.asarray(image.convert("L"))[::-1]
    except (yaml.YAMLError, OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} cannot be read: {' '.join(str(error).split())[:160]}") from None
    occupied = (
        shade / 100 if about.mode == "raw" else shade / 255 if about.negate else 1 - shade / 255
    )
    # ROS saves unknown cells as 205, which its own default threshold of 0.25 would take for free.
    is_free = (occupied < about.free_thresh) & ((shade != 205) | (about.mode != "trinary"))
    x, y, yaw = about.origin
    turn = about.resolution * np.array(
        [[math.cos(yaw), math.sin(yaw)], [-math.sin(yaw), math.cos(yaw)]]
    )
    cells = outline_of(np.pad(is_free, 1).astype(np.float32), 0.5).simplify(0.5)
    return shapely.transform(cells, lambda nodes: (nodes - 0.5) @ turn + (x, y))


def _features(path: Path) -> tuple[list[Geometry], list[Geometry]]:
    """GeoJSON's free space and obstacles. Lines, points and the BLOCKING polygons are obstacles."""
    free, obstacles = list[Geometry](), list[Geometry]()
    try:
        whole = json.loads(read_text(path))
        for feature in whole.get("features", [whole]):
            if geometry := feature.get("geometry", feature):
                shape, properties = (
                    shapely.from_geojson(json.dumps(geometry)),
                    feature.get("properties") or {},
                )
                blocks = any(properties.get(key) not in (None, False, "no") for key in BLOCKING)
                (obstacles if blocks or not shape.area else free).append(shapely.force_2d(shape))
    except (ValueError, AttributeError, TypeError, shapely.errors.ShapelyError) as error:
        raise InputError(f"{path}: not GeoJSON: {' '.join(str(error).split())[:160]}") from None
    if not free + obstacles:
        raise InputError(f"{path} holds no shape")
    return free, obstacles
