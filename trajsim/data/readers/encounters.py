"""People who met a robot (NavWareSet) or a golf cart (CITR)."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from trajsim._util.errors import InputError
from trajsim.data.cleaning import Tally
from trajsim.data.readers.sdd import CLASSES
from trajsim.data.readers.table import read_table, read_text
from trajsim.data.samples import Samples
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Contents
from trajsim.datatypes.layout import Layout
from trajsim.datatypes.recording import Recording

ROBOT = -1  # its id in every recording
# The predictors know no class `robot`, so it is the least of those on wheels.
PERSON, SMALL_ROBOT, CART = map(CLASSES.index, ("pedestrian", "skater", "cart"))
SMALL_ROBOT_RADIUS = 0.22  # metres
CITR_RATE = 29.97  # frames a second
LONGEST_GAP, MARGIN = 0.5, 10.0  # seconds; metres of open ground round the tracks
SPLIT_OF_SCENE = ("test", "val", "train", "test", "train", "train")  # by its number, in turn
_ONE = "timestamp x y column robot_x robot_y robot_yaw_rad"
_FIVE = "timestamp robot_x robot_y robot_yaw_rad " + " ".join(f"x{i} y{i}" for i in range(1, 6))
Track = tuple[int, int, Array, Array]  # id, class, seconds (n,), metres (n, 2)


def find_files(folder: Path) -> list[Path]:
    """NavWareSet's runs, and both files of each of CITR's clips that has the cart."""
    return sorted([*folder.glob("navwareset/*/*.csv"), *folder.glob("citr/vci_*/*.csv")])


def read_encounters(folder: Path, dt: float) -> Contents:
    """Every run and clip, split by scene. Each of the two sources is one open place."""
    recordings, tally = [], Tally()
    for path in find_files(folder):
        if path.parent.parent.name == "navwareset":
            scene, layout, tracks = path.parent.name, 0, _navwareset(path)
        elif "_veh_" in path.name:
            scene, layout, tracks = path.stem.partition("_traj")[0], 1, _citr(path)
        else:
            continue
        if not (number := re.search(r"\d+", scene)):
            raise InputError(f"{path}: the name {scene!r} has no scene number")
        split = SPLIT_OF_SCENE[int(number[0]) % len(SPLIT_OF_SCENE)]
        recording = _recording(path, tracks, dt, tally)
        recordings.append(replace(recording, split=split, group=scene, layout=layout))
    points = np.concatenate([each.position for each in recordings])
    ground = shapely.box(*(points.min(0) - MARGIN), *(points.max(0) + MARGIN))
    return Contents(recordings, [Layout(ground)] * 2, tally)


def _navwareset(path: Path) -> list[Track]:
    five = "x5" in read_text(path)[:4096].lower()
    rows = read_table(path, _FIVE if five else _ONE)
    who = [(ROBOT, SMALL_ROBOT, "robot_x", "robot_y")]
    who += [(i, PERSON, f"x{i}", f"y{i}") for i in range(1, 6)] if five else [(1, PERSON, "x", "y")]
    time = rows["timestamp"] / 1e9
    return [(id, kind, time, np.column_stack([rows[x], rows[y]])) for id, kind, x, y in who]


def _citr(cart: Path) -> list[Track]:
    walkers = cart.with_name(cart.name.replace("_veh_", "_ped_"))
    if not walkers.is_file():
        raise InputError(f"{cart} needs {walkers.name} beside it")
    tracks = []
    for path, kind, rest in ((cart, CART, "psi_est vel_est"), (walkers, PERSON, "vx_est vy_est")):
        rows = read_table(path, f"id frame label x_est y_est {rest}", ("ped", "veh"))
        for id in np.unique(rows["id"]):
            own = rows[rows["id"] == id]
            position = np.column_stack([own["x_est"], own["y_est"]])
            tracks.append(
                (ROBOT if kind == CART else int(id), kind, own["frame"] / CITR_RATE, position)
            )
    return tracks


def _recording(path: Path, tracks: list[Track], dt: float, tally: Tally) -> Recording:
    ids, kinds, times, positions = zip(*tracks, strict=True)
    agent, kind = (np.repeat(each, list(map(len, times))) for each in (ids, kinds))
    time, position = np.concatenate(times), np.concatenate(positions)
    rows = agent.astype(np.int32), kind.astype(np.int8), time, position
    samples = Samples.gather(0 * agent, *rows, lambda _: str(path), tally)
    return samples.split_at_gaps(LONGEST_GAP, tally).resample(path.stem, dt)
