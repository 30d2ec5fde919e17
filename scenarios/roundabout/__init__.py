"""A bicycle crosses a campus roundabout among pedestrians, bikers, skaters and vehicles."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import shapely

from trajsim.data.readers.sdd import CLASSES
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Contents, Dataset
from trajsim.datatypes.layout import Photo
from trajsim.datatypes.recording import Recording
from trajsim.interfaces.scenario import Leg, Scenario

from . import demo, videos

if TYPE_CHECKING:
    from trajsim.viewer.look import Look

BIKER = CLASSES.index("biker")
MIN_LENGTH = 15.0  # metres
MAX_TIME = 15.0  # seconds
NEAR_CENTRE = 10.0  # metres
INSIDE_CROP = 3.0  # metres


class Roundabout(Scenario):
    """The roundabout scenario, on Stanford Drone Dataset videos or generated traffic."""

    def files(self, folder: Path) -> list[Path]:
        return videos.files(folder)

    def read(self, folder: Path) -> Contents:
        return videos.read(folder, self.settings.dt)

    def generate(self, rng: np.random.Generator) -> Contents:
        return demo.generate(rng, self.settings)

    def look(self) -> "Look":
        from .drawing import RoundaboutLook

        return RoundaboutLook()

    def photo(self, data: str | Path, recording: str) -> Photo | None:
        return videos.photo(data, recording)

    def legs(self, dataset: Dataset, recording: Recording) -> Iterator[Leg]:
        """One leg for each biker that passes the island: up to 15 s around its nearest point."""
        inner = dataset.layouts[recording.layout].features["crop"].buffer(-INSIDE_CROP)
        inside = shapely.contains_xy(inner, recording.position)
        most = self.settings.steps(MAX_TIME)
        for track in recording.tracks():
            path = recording.position[track]
            from_centre = np.linalg.norm(path, axis=1)
            usable = np.flatnonzero(inside[track])
            usable = usable[usable >= self.settings.stride]  # it starts with a known velocity
            if recording.kind[track.start] != BIKER or not len(usable):
                continue
            first = max(usable[0], min(from_centre.argmin() - most // 2, usable[-1] - most))
            last = min(usable[-1], first + most)
            if (
                inside[track][[first, last]].all()
                and from_centre[first : last + 1].min() < NEAR_CENTRE
                and np.linalg.norm(path[last] - path[first]) >= MIN_LENGTH
            ):
                yield Leg(recording, slice(track.start + int(first), track.start + int(last) + 1))

    def waypoints(self, dataset: Dataset, layout: int, leg: Leg) -> Array | None:
        from .routes import shortest_route  # SciPy is slow to import, and only mining needs it

        start, goal = leg.recording.position[leg.rows][[0, -1]]
        return shortest_route(dataset, layout, start, goal)
