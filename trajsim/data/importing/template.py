"""The first scenario file of an import: defaults that suit its tracks, with comments."""

import re
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import shapely
import tomli_w

from trajsim.data.importing import classes
from trajsim.data.importing.imported import FILE_NAME, Imported
from trajsim.datatypes.arrays import Array

FORMAT = 1
CELLS_A_SIDE = 500  # of the map, where the finest cell would give more
FLYING = 15.0  # m/s; slower aircraft are parked or taxiing
ROUND = (classes.PEDESTRIAN, "player", "ball")  # discs, whatever size a file gives them
WALKING = 2.5  # m/s; up to this pace the robot is a point mass, and above it has wheels


def scenario_text(name: str, tracks: Imported) -> str:
    """The TOML of a new scenario file, with the robot, map and routes fitted to the tracks."""
    header, samples = tracks
    kind, speed = samples.speeds(2 * tracks.step)
    radii = {each: classes.traits(each).radius for each in header.classes}
    # The robot takes the place of the class that travels furthest, and is its size.
    solid = np.array(list(radii.values()))[kind] > 0
    lead = int(np.bincount(kind, speed * (solid + 1e-6)).argmax())
    name_of_lead, speeds = header.classes[lead], speed[kind == lead]
    moving = speeds[speeds >= min(classes.traits(name_of_lead).slow, speeds.max())]
    slow, usual, fast = np.quantile(moving, [0.02, 0.5, 0.98])

    low, high = samples.position[:, :2].min(0), samples.position[:, :2].max(0)
    finest, margin = (100.0, 2000.0) if tracks.flying else (0.25, 2.0)
    cell = max(finest, _rounded(float((high - low).max()) / CELLS_A_SIDE))
    margin = max(margin, 2 * cell)
    values: dict[str, Any] = {
        "format": FORMAT,
        "name": re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII)[:100] or "site",
        "dt": tracks.step,
        "tracks": FILE_NAME,
        "least_speed": FLYING if tracks.flying else 0.0,
        "bounds": _box(tracks, np.floor(low - margin), np.ceil(high + margin)),
        "lead": [name_of_lead],
        "radius": radii[name_of_lead] or 0.25,
        "cell": cell,
        "max_speed": _rounded(max(1.25 * fast, 0.5)),
    }
    if tracks.flying:
        floor = float(np.floor(samples.position[:, 2].min() / 10) * 10 - 10)
        values |= {"min_speed": _rounded(max(slow, 0.1)), "floor": floor}
        values |= {"climb": _rounded(max(5, fast / 10)), "least_distance": _rounded(30 * usual)}
    else:
        values |= {
            "least_distance": _rounded(3 * usual),
            "goal_radius": _rounded(max(0.5, usual / 4)),
        }
        values |= {"waypoint_radius": _rounded(max(1, usual))}
    boxes = _boxes(tracks)
    if lead_box := boxes.get(name_of_lead):
        values |= {"length": lead_box[0], "width": lead_box[1], "radius": lead_box[1] / 2}
        values["wheelbase"] = _rounded(0.6 * lead_box[0])
    fields = {key: _toml({"": value}).partition(" = ")[2] for key, value in values.items()}
    fields |= {"classes": _toml(radii), "coordinates": " and ".join(header.coordinates.titles)}
    robot = "air" if tracks.flying else "walking" if usual <= WALKING else "wheels"
    robot = "car" if lead_box else robot
    fields["bodies"] = _toml(boxes)
    parts = ["common", *["bodies"] * bool(boxes), robot] + ([] if tracks.flying else ["ground"])
    folder = Path(__file__).with_name("templates")
    text = "\n".join((folder / f"{part}.txt").read_text(encoding="utf-8") for part in parts)
    return Template(text).substitute(fields)


def _boxes(tracks: Imported) -> dict[str, list[float]]:
    """The median length and width of each class of vehicle whose size is recorded."""
    body, kind, boxes = tracks.samples.body, tracks.samples.kind, {}
    for index, name in enumerate(() if body is None else tracks.header.classes):
        sizes = np.asarray(body)[kind == index, :2]
        if name not in ROUND and len(sizes := sizes[~np.isnan(sizes).any(1)]):
            boxes[name] = [float(f"{each:.3g}") for each in np.median(sizes, 0)]
    return boxes


def _box(tracks: Imported, low: Array, high: Array) -> str:
    coordinates = tracks.header.coordinates
    box = shapely.transform(shapely.box(*low, *high), coordinates.from_metres)
    return shapely.to_wkt(box, rounding_precision=6)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _toml(values: dict[str, Any]) -> str:
    """TOML lines for these values, escaped so that a name from the user's file stays text."""
    lines = (tomli_w.dumps({key: value}) for key, value in values.items())
    return "\n".join(re.sub(r"(?<=\[)\n *|,?\n(?! )|\n   ", "", line) for line in lines)
