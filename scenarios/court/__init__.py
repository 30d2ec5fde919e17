"""A player runs to a spot on a basketball court while a play goes on."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from trajsim.data.cleaning import Tally, ease_jolts
from trajsim.data.readers import basketball, nba
from trajsim.datatypes.dataset import Contents, Dataset
from trajsim.datatypes.recording import Recording
from trajsim.interfaces.scenario import Leg, Scenario

from . import demo, layout

if TYPE_CHECKING:
    from trajsim.viewer.look import Look

LEG_TIME = 4.0  # seconds
LEG_EVERY = 1.0  # seconds
MIN_LENGTH = 6.0  # metres
HARDEST_PUSH = 12.0  # m/s²: more than a shoe can grip


class Court(Scenario):
    """The basketball scenario, on NBA tracking data or generated plays."""

    def files(self, folder: Path) -> list[Path]:
        return basketball.find_files(folder)

    def read(self, folder: Path) -> Contents:
        tally, dt = Tally(), self.settings.dt
        plays = (play for path in self.files(folder) for play in basketball.read_plays(path, tally))
        return Contents(
            [_eased(play, tally).resample(dt) for play in plays], [layout.court()], tally
        )

    def generate(self, rng: np.random.Generator) -> Contents:
        return Contents(demo.generate(rng, self.settings.dt), [layout.court()])

    def look(self) -> "Look":
        from .drawing import CourtLook

        return CourtLook()

    def legs(self, dataset: Dataset, recording: Recording) -> Iterator[Leg]:
        """Every four-second piece of a track in which a player ends over six metres away."""
        steps, every = self.settings.steps(LEG_TIME), self.settings.steps(LEG_EVERY)
        first = recording.pieces(steps, every, self.settings.stride)  # with a velocity to start at
        position = recording.position
        length = np.linalg.norm(position[first + steps] - position[first], axis=1)
        player = recording.kind[first] != nba.BALL
        for row in first[player & (length > MIN_LENGTH)].tolist():
            yield Leg(recording, slice(row, row + steps + 1))


def _eased(play: Recording, tally: Tally) -> Recording:
    most = np.where(play.kind == nba.BALL, np.inf, HARDEST_PUSH)
    return ease_jolts(play, tally, acceleration=most)
