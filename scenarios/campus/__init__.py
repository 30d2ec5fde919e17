"""A delivery robot goes where a walker went, along the paths and across the squares of a campus."""

from collections.abc import Iterator

import numpy as np

from trajsim.data.readers.sdd import CLASSES
from trajsim.data.videos import Ground, Video
from trajsim.datatypes.dataset import Contents, Dataset
from trajsim.datatypes.layout import Layout
from trajsim.datatypes.recording import Recording
from trajsim.interfaces.scenario import Leg

from ..filmed import Filmed
from . import demo

PEDESTRIAN = CLASSES.index("pedestrian")
LEG_TIME, LEG_EVERY = 12.0, 4.0  # seconds
MIN_LENGTH, MAX_LENGTH = 10.0, 24.0  # metres; one who goes farther is a rider with the wrong label


class Campus(Filmed):
    """The campus scenario, on videos of seven sites or on generated traffic."""

    roundabouts = False

    def lay_out(self, video: Video, ground: Ground) -> Layout:
        return _layout(ground)

    def generate(self, rng: np.random.Generator) -> Contents:
        return Contents(demo.generate(rng, self.settings), [_layout(demo.ground())])

    def legs(self, dataset: Dataset, recording: Recording) -> Iterator[Leg]:
        """Every twelve seconds of a walk that lead ten metres or more."""
        steps, every = self.settings.steps(LEG_TIME), self.settings.steps(LEG_EVERY)
        first = recording.pieces(steps, every, self.settings.stride)
        inside, position = self.well_inside(dataset, recording), recording.position
        length = np.linalg.norm(position[first + steps] - position[first], axis=1)
        fit = (recording.kind[first] == PEDESTRIAN) & inside[first] & inside[first + steps]
        for row in first[fit & (length >= MIN_LENGTH) & (length <= MAX_LENGTH)].tolist():
            yield Leg(recording, slice(row, row + steps + 1))


def _layout(ground: Ground) -> Layout:
    free = ground.paved & ground.crop
    return Layout(free, {"crop": ground.crop, "pavement": free, "road": ground.road & ground.crop})
