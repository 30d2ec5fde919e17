"""Rows that are not what they seem: placeholders for lost positions, and two clocks in one."""

import numpy as np

from trajsim._util.errors import InputError
from trajsim.data.cleaning import Tally
from trajsim.data.samples import Samples
from trajsim.datatypes.arrays import Array

NINES = (-9999, -99999, -999999, 99999, 999999)
LOST = "placeholder positions dropped"
ZIGZAG = 0.1  # the share of rows that leap away and straight back, from which a file is refused


def is_placeholder(points: Array, in_degrees: bool) -> Array:
    """(rows,) whether a position (rows, D), as the file has it, is a usual code for `unknown`."""
    return np.asarray(np.isin(points, NINES).any(1) | (in_degrees and (points[:, :2] == 0).all(1)))


def without_leaps(
    source: str, samples: Samples, fastest: Array, dt: float, advice: str, tally: Tally
) -> Samples:
    """Drop where a track leaps to one spot and stays, as a tracker does that has lost it.

    Args:
        source: For errors.
        samples: The tracks.
        fastest: (classes,) m/s, beyond which a step is a leap.
        dt: Seconds; a shorter step may go as far as one of these, for its noise.
        advice: What to do about a clock that starts again.
        tally: Counts what is dropped.
    """
    x, y = samples.position[:, :2].T
    step = np.hypot(np.diff(x, prepend=x[0]), np.diff(y, prepend=y[0]))
    leaps = ~samples.first & (step > fastest[samples.kind] * samples.interval.clip(min=dt))
    if not leaps.any():
        return samples
    turns = np.flatnonzero(leaps[:-1] & leaps[1:])
    back = np.hypot(x[turns + 1] - x[turns - 1], y[turns + 1] - y[turns - 1]) < step[turns] / 2
    if back.sum() > ZIGZAG * len(samples):
        raise InputError(f"{source}: its agents leap back and forth between two places; {advice}")
    starts = np.flatnonzero(samples.first | leaps)
    sizes = np.diff(starts, append=len(samples))
    is_still = np.add.reduceat(np.where(samples.first | leaps, 0, step), starts) == 0
    entered, left = leaps[starts], np.append(leaps[starts][1:], False)
    # At a track's end, one who stands may be real: unless others are at that very spot.
    spot = np.where(is_still & (entered | left), x[starts] + 1j * y[starts], np.nan)
    _, which, sharing = np.unique(spot, return_inverse=True, return_counts=True, equal_nan=False)
    is_lost = (
        is_still
        & (entered | left)
        & (entered & left | (sizes == 1) | (sharing[which] > 1) | (spot == 0))
    )
    lost = np.repeat(is_lost, sizes)
    tally[LOST] += int(lost.sum())
    return samples.without(lost)
