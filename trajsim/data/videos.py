"""The Stanford Drone Dataset's videos: their files, cleaned tracks, maps and photos."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from shapely import Geometry

from trajsim._util.errors import InputError
from trajsim.data import cleaning
from trajsim.data.loading import locate
from trajsim.data.readers import sdd
from trajsim.data.shapes import polygons_above
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Contents
from trajsim.datatypes.layout import Layout, Photo
from trajsim.datatypes.recording import Recording

DEATH_CIRCLE = "deathCircle"
ISLANDS = {  # the centre of each roundabout's island, in pixels
    "deathCircle_0": (826, 1120),
    "deathCircle_1": (664, 1022),
    "deathCircle_2": (701, 1150),
    "deathCircle_3": (627, 962),
    "deathCircle_4": (653, 1044),
    "gates_1": (646, 1048),
    "gates_3": (576, 1254),
    "gates_4": (814, 1026),
    "gates_5": (608, 1256),
    "little_0": (684, 1014),
    "little_3": (687, 976),
}
# Videos of a minute or less are `test` as a whole. Those of one site were filmed at the same time.
SHORT = re.compile(r"deathCircle_[24]|gates_[4-8]|hyang_[7-9]|little_0|nexus_[3-5]|quad_\d")
PAVEMENT, ROAD, TREE = 1, 2, 5  # classes of the masks
CROP = 0.1  # the labelled tracks stop this share of the image inside each edge
HARDEST_PUSH = 6.0  # m/s²: about what a bicycle's brakes can do
VEHICLES = [sdd.CLASSES.index(name) for name in ("cart", "car", "bus")]  # they push half as hard
TURNING_BACK = 1.0  # m/s: nobody doubles back any faster
TRAIL_WIDTH, TRAIL_TRACKS = 1.5, 3  # metres, and how many tracks make a way under the trees
TRAIL_CELL = 0.25  # metres


class Video(NamedTuple):
    """One video in a dataset's folder."""

    folder: Path
    name: str  # such as `gates_3`

    @property
    def site(self) -> str:
        """The place that it shows."""
        return site_of(self.name)

    @property
    def tracks(self) -> Path | None:
        """Its original annotations, which flag lost rows, or else its labelled copy."""
        labelled = sorted(self.folder.glob(f"labelled/**/stan_{self.name}.txt"))
        return next(filter(Path.is_file, [self._raw / "annotations.txt", *labelled]), None)

    @property
    def mask(self) -> Path:
        """Its image of what the ground is made of."""
        return self.folder / "masks" / f"{self.name}_mask.png"

    def camera(self) -> sdd.Camera:
        """Its scale. The origin is the island's centre, or with no island the picture's."""
        scale = sdd.read_scale(self.folder / sdd.SCALES, self.site, self._number)
        if self.name in ISLANDS:
            return sdd.Camera(scale, ISLANDS[self.name])
        with _opened(self.mask) as mask:
            return sdd.Camera(scale, (mask.width / 2, mask.height / 2))

    def photo(self) -> Photo | None:
        """Its reference photo, if that is there."""
        if not (path := self._raw / "reference.jpg").is_file():
            return None
        camera = self.camera()
        return Photo(path, tuple(camera.to_metres(np.zeros(2))), camera.pixel)

    def read(self, tally: cleaning.Tally) -> Recording:
        """Its tracks at 3 Hz, with lost rows dropped and broken tracks joined."""
        path, camera = self.tracks, self.camera()
        assert path
        if path.name == "annotations.txt":
            recording, lost = sdd.read_original(path, self.name, camera)
            recording = recording.every(sdd.FRAMES_A_LABELLED_STEP)
            tally["lost rows dropped"] += lost
            cleaning.count_gaps(recording, tally)
        else:
            recording = sdd.read_labelled(path, self.name, camera)
            cleaning.count_gaps(recording, tally)
            recording = cleaning.trim_frozen(recording, tally)
        return sdd.repair(recording, tally)

    def split(self, recording: Recording) -> list[Recording]:
        """Its recording, cut in time into `train`, `val` and `test`."""
        if SHORT.fullmatch(self.name):
            return [recording]
        # The benchmark `sdd-roundabout` fixes the split of its videos.
        return recording.split_in_time(70 if self.site == DEATH_CIRCLE else 60, 10)

    @property
    def _number(self) -> int:
        return int(self.name.rpartition("_")[2])

    @property
    def _raw(self) -> Path:
        return self.folder / "raw" / self.site / f"video{self._number}"


class Ground(NamedTuple):
    """The shapes in a video's mask, in metres."""

    paved: Geometry
    road: Geometry
    crop: Geometry  # the part of the picture in which everyone is tracked


def site_of(video: str) -> str:
    """The place that a video of this name shows."""
    return video.partition("_")[0]


def find_videos(folder: Path, roundabouts: bool) -> list[Video]:
    """The videos that have tracks and a mask: those of the roundabouts, or all the others."""
    masks = (re.fullmatch(r"([A-Za-z]+_\d+)_mask.png", p.name) for p in folder.glob("masks/*"))
    names = sorted(mask[1] for mask in masks if mask and (mask[1] in ISLANDS) == roundabouts)
    return [video for name in names if (video := Video(folder, name)).tracks]


def files_of(videos: list[Video]) -> list[Path]:
    """The tracks, scales and masks that these videos are read from."""
    tracks = [video.tracks for video in videos if video.tracks]
    scales = {video.folder / sdd.SCALES for video in videos}
    return [*tracks, *filter(Path.is_file, scales), *(video.mask for video in videos)]


def read_videos(
    videos: list[Video], dt: float, lay_out: Callable[[Video, Ground], Layout]
) -> Contents:
    """Clean, resample and split each video for a loop, and give it a layout of its own."""
    recordings: list[Recording] = []
    layouts: list[Layout] = []
    tally = cleaning.Tally()
    for video in videos:
        recording = _plausible(video.read(tally), tally)
        recordings += video.split(replace(recording.resample(dt), layout=len(layouts)))
        layouts.append(lay_out(video, _ground(video, recording)))
    return Contents(recordings, layouts, tally)


def photo_of(data: str | Path, recording: str) -> Photo | None:
    """The reference photo of a recording's video; None if it or the dataset is missing."""
    with suppress(InputError, ValueError):  # a saved run plays without its dataset
        return Video(locate(data, "sdd"), recording).photo()
    return None


def _plausible(recording: Recording, tally: cleaning.Tally) -> Recording:
    """Tracks that real agents could have made. Where one is split, a newcomer begins."""
    recording = cleaning.split_at_jolts(recording, tally, acceleration=2 * HARDEST_PUSH)
    recording = cleaning.split_at_reversals(recording, tally, speed=TURNING_BACK)
    recording = cleaning.drop_short(recording, tally, seconds=0.6)
    hardest = np.where(np.isin(recording.kind, VEHICLES), HARDEST_PUSH / 2, HARDEST_PUSH)
    return cleaning.ease_jolts(recording, tally, acceleration=hardest)


def _ground(video: Video, recording: Recording) -> Ground:
    with _opened(video.mask) as image:
        mask, camera = np.asarray(image), video.camera()
    if mask.ndim != 2 or not (paved := np.isin(mask, (PAVEMENT, ROAD))).any():
        raise InputError(
            f"{video.mask}: a mask is a one-channel image in which {PAVEMENT} marks the pavement "
            f"and {ROAD} the road"
        )
    if video.site != DEATH_CIRCLE:  # its few trees hide no way through
        paved |= (mask == TREE) & _trodden(recording, camera, mask.shape[::-1])
    size = np.array(mask.shape[::-1])
    corners = shapely.multipoints(camera.to_metres(np.array([CROP * size, (1 - CROP) * size])))
    return Ground(_traced(paved, camera), _traced(mask == ROAD, camera), corners.envelope)


def _trodden(recording: Recording, camera: sdd.Camera, size: tuple[int, ...]) -> Array:
    """(rows, columns) bool: the pixels that several tracks pass near."""
    from PIL import Image, ImageDraw

    shrink = TRAIL_CELL / camera.pixel
    width, height = (round(side / shrink) for side in size)
    points = (recording.position * (1, -1) / camera.pixel + camera.origin) / shrink
    passes = np.zeros((height, width), np.float32)
    for track in recording.tracks():
        trail = Image.new("1", (width, height))
        line = points[track].ravel().tolist()
        ImageDraw.Draw(trail).line(line, 1, round(TRAIL_WIDTH / TRAIL_CELL), "curve")
        passes += np.asarray(trail)
    smooth = Image.fromarray(passes).resize((size[0], size[1]), Image.Resampling.BILINEAR)
    return np.asarray(smooth) > TRAIL_TRACKS - 0.5


def _traced(pixels: Array, camera: sdd.Camera) -> Geometry:

    polygons = (shapely.transform(each, camera.to_metres) for each in polygons_above(pixels, 0.5))
    return shapely.union_all([each.simplify(0.05).buffer(0) for each in polygons])


@contextmanager
def _opened(mask: Path) -> Iterator[Any]:
    from PIL import Image

    try:
        with Image.open(mask) as image:
            yield image
    except OSError as error:
        raise InputError(f"{mask}: cannot read this video's mask: {error}") from error
