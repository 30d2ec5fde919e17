"""Taking the jitter out of a clock, using only what came before each moment."""

from dataclasses import replace

import numpy as np

from trajsim.data.paths import arc_length, interpolate
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.recording import Recording, steps_spanned

WINDOW, MEMORY = 32, 5.0  # samples that count, and the age of the one that counts most
LEAST = 6  # samples that a track needs before its speed means anything


def resample_steadily(recording: Recording, dt: float) -> Recording:
    """Resample tracks whose samples lie on the true path, but were stamped early or late.

    A line is fitted to the distance flown so far, and says how far along its own path each agent
    is at each multiple of `dt`. So turns are not cut, and no later sample changes an earlier step.
    The altitude is the latest sample's.
    """
    ratio, starts, lengths = dt / recording.dt, recording.starts, recording.lengths
    began = recording.step[starts]
    first, last = np.minimum(began + LEAST - 1, began + lengths), began + lengths - 1
    track, age, step = steps_spanned(recording.name, first / ratio, last / ratio)
    since = np.round(step * ratio - began[track], 6)
    latest = starts[track] + since.astype(np.int64)
    ground, flown = recording.position[:, :2].astype(np.float64), arc_length(recording.position)
    earlier = np.maximum(latest[:, None] - np.arange(WINDOW), starts[track, None])
    fit = _line_fits()[np.minimum(since.astype(np.int64), WINDOW - 1)]
    offset, speed = (fit * (flown[earlier] - flown[latest, None])[:, None]).sum(2).T
    ahead = offset + speed * (since % 1)  # metres past the latest sample
    course = ground[latest] - ground[earlier[:, 2]]
    course /= np.linalg.norm(course, axis=1, keepdims=True).clip(min=1e-6)
    along = np.maximum(flown[latest] + ahead.clip(max=0), flown[starts[track]])
    steady = recording.take(latest)
    if len(steady):
        steady.position[:, :2] = interpolate(along, flown, ground) + course * ahead.clip(0)[:, None]
    return replace(steady, dt=dt, step=step.astype(np.int32), first=age == 0)


def _line_fits() -> Array:
    """(WINDOW, 2, WINDOW) weights of the samples, latest first, for a line's present value and its
    slope; row n is for a track that has n + 1 samples."""
    back = np.arange(WINDOW)
    # The newest sample counts little, or its jitter would come straight through.
    root = np.sqrt((back + 0.5) * np.exp(-back / MEMORY)) * (back <= back[:, None])
    return np.linalg.pinv(root[..., None] * np.column_stack([back**0, -back])) * root[:, None]
