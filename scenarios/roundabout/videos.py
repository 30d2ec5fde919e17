"""The five deathCircle videos of the Stanford Drone Dataset, cleaned for simulation."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from trajsim._util.errors import InputError
from trajsim.data import cleaning
from trajsim.data.loading import locate
from trajsim.data.readers import sdd
from trajsim.datatypes.dataset import Contents
from trajsim.datatypes.layout import Layout, Photo
from trajsim.datatypes.recording import Recording

from . import layout

SITE = "deathCircle"
ISLAND_PIXELS = {0: (826, 1120), 1: (664, 1022), 2: (701, 1150), 3: (627, 962), 4: (653, 1044)}
TEST_ONLY = (2, 4)  # seconds long, too short to split in time


def files(folder: Path) -> list[Path]:
    """The tracks, scales and masks that `read` uses; empty if the folder has no tracks."""
    tracks = _track_files(folder)
    beside = [folder / sdd.SCALES, *(_mask(folder, video) for video in tracks)]
    return [*tracks.values(), *filter(Path.is_file, beside)] if tracks else []


def read(folder: Path, dt: float) -> Contents:
    """Read, repair and resample each video, with a layout of its own from its mask."""
    recordings: list[Recording] = []
    layouts: list[Layout] = []
    tally = cleaning.Tally()
    for video, path in _track_files(folder).items():
        camera, name = _camera(folder, video), f"{SITE}_{video}"
        if path.name == "annotations.txt":
            recording, lost = sdd.read_original(path, name, camera)
            recording = recording.every(sdd.FRAMES_A_LABELLED_STEP)
            tally["lost rows dropped"] += lost
            cleaning.count_gaps(recording, tally)
        else:
            recording = sdd.read_labelled(path, name, camera)
            cleaning.count_gaps(recording, tally)
            recording = cleaning.trim_frozen(recording, tally)
        recording = replace(sdd.repair(recording, tally).resample(dt), layout=len(layouts))
        recordings += [recording] if video in TEST_ONLY else recording.split_in_time()
        layouts.append(layout.from_mask(_mask(folder, video), camera))
    return Contents(recordings, layouts, tally)


def photo(data: str | Path, recording: str) -> Photo | None:
    """The reference photo of a recording's video; None if it or the dataset is missing."""
    with suppress(InputError):  # a saved run plays without its dataset
        folder = locate(data, "sdd")
        for video in ISLAND_PIXELS:
            path = folder / "raw" / SITE / f"video{video}" / "reference.jpg"
            if recording == f"{SITE}_{video}" and path.is_file():
                camera = _camera(folder, video)
                return Photo(path, tuple(camera.to_metres(np.zeros(2))), camera.pixel)
    return None


def _camera(folder: Path, video: int) -> sdd.Camera:
    return sdd.Camera(sdd.read_scale(folder / sdd.SCALES, SITE, video), ISLAND_PIXELS[video])


def _track_files(folder: Path) -> dict[int, Path]:
    """Each video's original annotations, which flag lost rows, or else its labelled copy."""
    found = {}
    for video in ISLAND_PIXELS:
        original = folder.glob(f"raw/{SITE}/video{video}/annotations.txt")
        labelled = sorted(folder.glob(f"labelled/**/stan_{SITE}_{video}.txt"))
        if paths := [*original, *labelled]:
            found[video] = paths[0]
    return found


def _mask(folder: Path, video: int) -> Path:
    return folder / "masks" / f"{SITE}_{video}_mask.png"
