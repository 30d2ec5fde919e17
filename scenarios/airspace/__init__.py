"""A light aircraft flies the traffic pattern of an airport with no tower, and lands."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from trajsim.data import cleaning
from trajsim.data.jitter import resample_steadily
from trajsim.data.readers import trajair
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Contents, Dataset
from trajsim.datatypes.recording import Recording
from trajsim.interfaces.scenario import Leg, Scenario

from . import demo
from .landings import find_landings
from .layout import CROSSING_ALTITUDE, FIELD_ALTITUDE, THRESHOLDS, airport

if TYPE_CHECKING:
    from trajsim.viewer.look import Look

LEG_TIMES = (120.0, 150.0, 180.0)  # seconds before the threshold
WAYPOINT_EVERY = 30.0  # seconds
ALTITUDE_STEP = 30.48  # metres: altitudes are reported in hundreds of feet

_landings = lru_cache(maxsize=1024)(find_landings)  # mining asks in every round


class Airspace(Scenario):
    """The airport scenario, on TrajAir's recordings or generated flights."""

    def files(self, folder: Path) -> list[Path]:
        return trajair.find_scenes(folder)

    def read(self, folder: Path) -> Contents:
        tally = cleaning.Tally()
        scenes = (clean(trajair.read_trajair(path), tally) for path in self.files(folder))
        steady = [resample_steadily(scene, self.settings.dt) for scene in scenes]
        return Contents(steady, [airport()], tally)

    def generate(self, rng: np.random.Generator) -> Contents:
        return Contents(demo.generate(rng, self.settings.dt), [airport()])

    def look(self) -> "Look":
        from .drawing import AirspaceLook

        return AirspaceLook()

    def legs(self, dataset: Dataset, recording: Recording) -> Iterator[Leg]:
        """The last two to three minutes of each landing."""
        track = recording.track
        for last, heading in zip(*find_landings(recording), strict=True):
            for seconds in LEG_TIMES:
                first = int(last) - self.settings.steps(seconds)
                earlier = first - self.settings.stride  # it starts with a known velocity
                if earlier >= 0 and track[earlier] == track[last]:
                    yield Leg(recording, slice(first, int(last) + 1), float(heading))

    def waypoints(self, dataset: Dataset, layout: int, leg: Leg) -> Array:
        every = self.settings.steps(WAYPOINT_EVERY)
        gates = leg.recording.position[leg.rows][every:-1:every]
        return np.vstack([gates, THRESHOLDS[leg.goal_heading]])

    def admits(self, recording: Recording, steps: Array, legs: Sequence[Leg]) -> Array:
        """Which legs land on the runway end in use: that of the landing nearest in time."""
        rows, headings = _landings(recording)
        if not len(rows):
            return np.zeros(len(steps), dtype=bool)
        arrival = steps + [leg.rows.stop - leg.rows.start for leg in legs]
        in_use = headings[np.abs(recording.step[rows] - arrival[:, None]).argmin(1)]
        return in_use == [leg.goal_heading for leg in legs]


def clean(scene: Recording, tally: cleaning.Tally) -> Recording:
    """Keep what flies, and correct the altitude, which is recorded for standard air pressure."""
    cleaning.count_gaps(scene, tally)
    scene = cleaning.split_at_jumps(scene, tally, speed=260.0)  # jitter can double one step
    leaps = np.abs(scene.velocity[:, 2]) > 2.1 * ALTITUDE_STEP
    tally["leaps in altitude split"] += int(leaps.sum())
    scene = scene.cut(leaps)
    scene = cleaning.keep_speeds(scene, tally, least=20.0, most=130.0, window=3)
    scene = cleaning.drop_short(scene, tally, seconds=15.0)
    rows, _ = find_landings(scene)
    tally["scenes with altitude corrected" if len(rows) else "scenes with no landing"] += 1
    if not len(rows):
        return scene
    error = np.median(scene.position[rows, 2]) - CROSSING_ALTITUDE
    scene = replace(scene, position=scene.position - np.array([0, 0, error], np.float32))
    underground = scene.position[:, 2] < FIELD_ALTITUDE - 2 * ALTITUDE_STEP
    return cleaning.drop_rows(scene, underground, tally, "rows under the ground dropped")
