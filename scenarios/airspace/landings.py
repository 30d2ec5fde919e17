"""Finding the moments at which aircraft cross a threshold to land."""

import math

import numpy as np

from trajsim.datatypes.arrays import Array
from trajsim.datatypes.recording import Recording

from .layout import CROSSING_ALTITUDE, THRESHOLDS

OFF_CENTRE = 100.0  # metres
ABOVE_CROSSING = 50.0  # metres; higher is a go-around or an overflight
APPROACH_TIME = 20.0  # seconds of descent before the threshold
APPROACH_DESCENT = 15.0  # metres


def find_landings(recording: Recording) -> tuple[Array, Array]:
    """The first row past a threshold of each landing, and its runway's heading in radians."""
    x, y, z = recording.position.T
    track, velocity = recording.track, recording.velocity
    back = round(APPROACH_TIME / recording.dt)
    descending = (np.roll(track, back) == track) & (np.roll(z, back) - z > APPROACH_DESCENT)
    descending[:back] = False
    lined_up = np.abs(velocity[:, 1]) < np.abs(velocity[:, 0]) * math.tan(math.radians(30))
    on_final = (
        descending & lined_up & (abs(y) < OFF_CENTRE) & (z < CROSSING_ALTITUDE + ABOVE_CROSSING)
    )
    rows, headings = [], []
    for heading, (threshold, _, _) in THRESHOLDS.items():
        past = (x - threshold) * math.cos(heading) >= 0
        rows.append(np.flatnonzero(on_final & past & ~np.roll(past, 1)))
        headings.append(np.full(len(rows[-1]), heading))
    return np.concatenate(rows), np.concatenate(headings)
