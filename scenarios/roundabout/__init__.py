"""A bicycle crosses a campus roundabout among pedestrians, bikers, skaters and vehicles."""

from collections.abc import Iterator

import numpy as np

from trajsim.data.readers.sdd import CLASSES
from trajsim.data.videos import Ground, Video
from trajsim.datatypes.dataset import Contents, Dataset
from trajsim.datatypes.layout import Layout
from trajsim.datatypes.recording import Recording
from trajsim.interfaces.scenario import Leg

from ..filmed import Filmed
from . import demo, layout

BIKER = CLASSES.index("biker")
MIN_LENGTH = 15.0  # metres
MAX_TIME = 15.0  # seconds
NEAR_CENTRE = 10.0  # metres


class Roundabout(Filmed):
    """The roundabout scenario, on videos of three of them or on generated traffic."""

    roundabouts = True

    def lay_out(self, video: Video, ground: Ground) -> Layout:
        return layout.of_video(video, ground)

    def generate(self, rng: np.random.Generator) -> Contents:
        return demo.generate(rng, self.settings)

    def legs(self, dataset: Dataset, recording: Recording) -> Iterator[Leg]:
        """One leg for each biker that passes the island: up to 15 s around its nearest point."""
        inside = self.well_inside(dataset, recording)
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
