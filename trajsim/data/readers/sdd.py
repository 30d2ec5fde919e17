"""The Stanford Drone Dataset, as original annotations and as the 3 Hz labelled copy."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from trajsim._util.errors import InputError
from trajsim.data import cleaning
from trajsim.data.readers.table import read_table
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.recording import Recording

CLASSES = ("pedestrian", "biker", "skater", "cart", "car", "bus")
FRAME_RATE = 30
FRAMES_A_LABELLED_STEP = 10
SCALES = Path("raw/estimated_scales.yaml")
_LABELLED_NAME = re.compile(r"stan_(?P<site>[A-Za-z]+)_(?P<video>\d+)\.txt")


class _UnknownScaleError(InputError):
    """The table lists the video, but with no certainty."""


@dataclass(frozen=True)
class Camera:
    """The mapping from a video's pixels, y down, to metres, y up."""

    pixel: float  # metres
    origin: tuple[float, float] = (0.0, 0.0)  # pixels

    def to_metres(self, pixels: Array) -> Array:
        """Convert (..., 2) pixels to metres from the origin."""
        return (pixels - self.origin) * (self.pixel, -self.pixel)


def read_scale(path: Path, site: str, video: int) -> float:
    """Metres a pixel, from OpenTraj's `estimated_scales.yaml`."""
    try:
        entry = yaml.safe_load(path.read_bytes())[site][f"video{video}"]
        scale, certainty = float(entry["scale"]), float(entry["certainty"])
    except (OSError, yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: cannot read the scale of {site} video {video}") from error
    if not (certainty > 0 and 0 < scale < np.inf):
        raise _UnknownScaleError(f"{path}: the scale of {site} video {video} is not known")
    return scale


def find_labelled(folder: Path) -> list[Path]:
    """The labelled copy's video files, sorted by name."""
    videos = (path for path in folder.glob("labelled/**/*") if _LABELLED_NAME.fullmatch(path.name))
    return sorted(videos, key=lambda path: path.name)


def camera_of(folder: Path, labelled: Path) -> Camera | None:
    """A labelled video's camera; None if the file is not one, or its scale is not known."""
    name = _LABELLED_NAME.fullmatch(labelled.name)
    try:
        return (
            Camera(read_scale(folder / SCALES, name["site"], int(name["video"]))) if name else None
        )
    except _UnknownScaleError:
        return None


def repair(recording: Recording, tally: cleaning.Tally) -> Recording:
    """Join broken tracks, split them at jumps and drop duplicates, with this dataset's limits."""
    recording = cleaning.join_pieces(recording, tally, overlap=6, apart=2, within=1.5)
    recording = cleaning.split_at_jumps(recording, tally, speed=12.0)
    return cleaning.drop_duplicates(recording, tally, within=0.4)


def read_original(path: Path, name: str, camera: Camera) -> tuple[Recording, int]:
    """A recording of an original's box centres, and the number of rows dropped as flagged lost."""
    table = read_table(path, "id xmin ymin xmax ymax frame lost occluded generated label", CLASSES)
    seen = table[table["lost"] == 0]
    centre = np.column_stack([seen["xmin"] + seen["xmax"], seen["ymin"] + seen["ymax"]]) / 2
    recording = Recording.from_rows(
        name,
        1 / FRAME_RATE,
        seen["frame"],
        seen["id"],
        camera.to_metres(centre),
        kind=seen["label"],
        pixel=camera.pixel,
    )
    return recording, len(table) - len(seen)


def read_labelled(path: Path, name: str, camera: Camera) -> Recording:
    """Read a labelled copy. It keeps lost rows unflagged: they show as tracks that stand still."""
    table = read_table(path, "step id x y label", CLASSES)
    position = camera.to_metres(np.column_stack([table["x"], table["y"]]))
    return Recording.from_rows(
        name,
        FRAMES_A_LABELLED_STEP / FRAME_RATE,
        table["step"],
        table["id"],
        position,
        kind=table["label"],
        pixel=camera.pixel,
    )
