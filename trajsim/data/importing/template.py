"""The first scenario file of an import: defaults that suit its tracks, with comments."""

import re
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
import shapely
import tomli_w
from shapely import Geometry

from trajsim.data.importing import classes
from trajsim.data.importing.free_space import along_tracks, extent_of
from trajsim.data.importing.imported import FILE_NAME, GROUND_STEP, Imported

FORMAT = 1
BOUNDS, OBSTACLES = "bounds.wkt", "obstacles.wkt"
CELLS_A_SIDE = 500  # of the map, where the finest cell would give more
FLYING = 15.0  # m/s; slower aircraft are parked or taxiing
ROUND = (classes.PEDESTRIAN, "player", "ball")  # discs, whatever size a file gives them
WALKING = 2.5  # m/s; up to this pace the robot is a point mass, and above it has wheels
MARGIN = 2.0  # metres of free space beside the tracks
FEWEST_STEPS = 300  # of all the scenes, for them to be split; fewer are all `test`
STEADY = 30.0  # seconds over which an aircraft's speeds are taken, since its clock jitters


class Defaults:
    """A robot, a map and routes that are fitted to imported tracks, and not to their outliers."""

    def __init__(self, tracks: Imported) -> None:
        self.tracks, self.dt, names = tracks, tracks.step, tracks.header.classes
        # Sparse tracks get a longer step, and all times and lengths on the ground grow with it.
        self.stretch = 1.0 if tracks.flying else self.dt / GROUND_STEP
        kind, speed = tracks.samples.speeds(STEADY if tracks.flying else 2 * self.dt)
        self.radii = {each: classes.traits(each).radius for each in names}
        # The robot takes the place of the class that travels furthest, and is its size.
        solid = np.array(list(self.radii.values()))[kind] > 0
        lead = int(np.bincount(kind, speed * (solid + 1e-6)).argmax())
        self.lead, speeds = names[lead], speed[kind == lead]
        moving = speeds[speeds >= min(classes.traits(self.lead).slow, speeds.max())]
        shares = [0.05, 0.5, 0.9] if tracks.flying else [0.02, 0.5, 0.98]
        self.slow, self.usual, self.fast = np.quantile(moving, shares).tolist()
        self.boxes = _boxes(tracks)
        self.box = self.boxes.get(self.lead)
        self.radius = self.box[1] / 2 if self.box else self.radii[self.lead] or 0.25

    @property
    def body(self) -> tuple[float, bool]:
        """The metres that the robot's centre must keep from a wall, and whether it is a car."""
        return 0.0 if self.box else self.radius, self.lead in ("car", "bus", "motorcycle")

    def free_space(self) -> Geometry:
        """On the ground, where the tracks go. In the air, a box round them."""
        low, high = extent_of(self.tracks.samples)
        cell = self._cell(*low, *high)
        if self.tracks.flying:
            margin = max(2000.0, 2 * cell)
            return shapely.box(*np.floor(low - margin), *np.ceil(high + margin))
        # A box's whole outline must be inside.
        margin = max(MARGIN * self.stretch + (self.radius if self.box else 0), 2 * cell)
        longest = 3 * self.fast * max(self.tracks.samples.usual_interval, 6 * self.dt)
        return along_tracks(self.tracks.samples, margin, cell, longest)

    def text(self, name: str, free: Geometry, blocked: bool, photo: dict[str, Any] | None) -> str:
        """The TOML of the scenario file, for this free space; `blocked` if there are OBSTACLES."""
        tracks, flying = self.tracks, self.tracks.flying
        is_short = sum(tracks.durations) < FEWEST_STEPS * self.dt
        values: dict[str, Any] = {
            "format": FORMAT,
            "name": re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII)[:100] or "site",
            "dt": self.dt,
            "tracks": FILE_NAME,
            "train": 0 if is_short else 60,
            "val": 0 if is_short else 20,
            "least_speed": FLYING if flying else 0.0,
            "bounds": BOUNDS,
            "obstacles": [OBSTACLES] * blocked,
            "lead": [self.lead],
            "radius": self.radius,
            "cell": self._cell(*free.bounds),
            "max_speed": _rounded(max((1.2 if flying else 1.25) * self.fast, 0.5)),
        }
        longest = np.median(tracks.durations) if len(tracks.durations) >= 5 else None
        room = longest or max(tracks.durations) * (1 if is_short else 0.2)  # of a `test` recording
        values |= self._in_the_air() if flying else self._on_the_ground(float(room))
        if self.box:
            values |= {"length": self.box[0], "width": self.box[1]}
            values["wheelbase"] = _rounded(0.6 * self.box[0])
        fields = {key: _toml({"": value}).partition(" = ")[2] for key, value in values.items()}
        fields |= {"classes": _toml(self.radii), "bodies": _toml(self.boxes)}
        fields["coordinates"] = " and ".join(tracks.header.coordinates.titles)
        fields["photo"] = f"photo = {{ {', '.join(_toml(photo).splitlines())} }}\n" if photo else ""
        robot = "air" if flying else "walking" if self.usual <= WALKING else "wheels"
        parts = ["common", *["bodies"] * bool(self.boxes), "car" if self.box else robot]
        folder = Path(__file__).with_name("templates")
        texts = (
            (folder / f"{part}.txt").read_text("utf-8")
            for part in parts + ["ground"] * (not flying)
        )
        return Template("\n".join(texts)).substitute(fields)

    def _cell(self, left: float, bottom: float, right: float, top: float) -> float:
        finest = 100.0 if self.tracks.flying else 0.25
        return max(finest, _rounded(float(max(right - left, top - bottom)) / CELLS_A_SIDE))

    def _in_the_air(self) -> dict[str, float]:
        samples = self.tracks.samples
        lowest = np.quantile(samples.position[:, 2], 0.001)
        climb = np.quantile(samples.speeds(STEADY, slice(2, 3))[1], 0.9)
        return {
            "min_speed": _rounded(max(0.9 * self.slow, 0.1)),
            "floor": float(np.floor(lowest / 10) * 10 - 20),
            "climb": _rounded(max(5, 1.5 * climb)),
            "least_distance": _rounded(30 * self.usual),
        }

    def _on_the_ground(self, room: float) -> dict[str, float]:
        """`room` is the seconds within which an episode must fit."""
        stretch, usual = self.stretch, self.usual
        longest = np.clip(0.5 * (room / stretch - 1.5), 2.0, 10.0)
        shortest = min(3.0, 0.7 * longest)
        grown = {
            "shortest": shortest,
            "longest": longest,
            "every": min(2.0, longest / 4),
            "least_distance": shortest * usual,
            "goal_radius": max(0.5, usual / 4),
            "waypoint_radius": max(1, usual),
            "turn_radius": 1.5,
        }
        values = {key: _rounded(value * stretch) for key, value in grown.items()}
        seconds = {"waypoint_every": 2, "grace": 1, "stretch": 20, "forecast_dt": 0.4, "horizon": 4}
        values |= {key: round(value * stretch, 6) for key, value in seconds.items()}
        values |= {"acceleration": _rounded(2 / stretch), "braking": _rounded(4 / stretch)}
        return values | {"personal_space": max(0.3, _rounded(self.radius / 4))}


def _boxes(tracks: Imported) -> dict[str, list[float]]:
    """The median length and width of each class of vehicle whose size is recorded."""
    body, kind, boxes = tracks.samples.body, tracks.samples.kind, {}
    for index, name in enumerate(() if body is None else tracks.header.classes):
        sizes = np.asarray(body)[kind == index, :2]
        if name not in ROUND and len(sizes := sizes[~np.isnan(sizes).any(1)]):
            boxes[name] = [float(f"{each:.3g}") for each in np.median(sizes, 0)]
    return boxes


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _toml(values: dict[str, Any]) -> str:
    """TOML lines for these values, escaped so that a name from the user's file stays text."""
    lines = (tomli_w.dumps({key: value}) for key, value in values.items())
    return "\n".join(re.sub(r"(?<=\[)\n *|,?\n(?! )|\n   ", "", line) for line in lines)
