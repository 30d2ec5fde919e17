"""Polylines, for routes and for generated traffic."""

import numpy as np
from numpy.typing import ArrayLike

from trajsim.datatypes.arrays import Array


def arc_length(points: Array) -> Array:
    """(n,) metres along the ground from the first of (n, D) points."""
    return np.append([0.0], np.linalg.norm(np.diff(points[:, :2], axis=0), axis=1).cumsum())


def interpolate(at: ArrayLike, known: Array, points: Array) -> Array:
    """`np.interp` for each column of (n, D) points."""
    return np.stack([np.interp(np.asarray(at), known, axis) for axis in points.T], axis=-1)


def respace(points: Array, spacing: float) -> Array:
    """Points evenly spread along the line, at most `spacing` apart, both ends included."""
    along = arc_length(points)
    count = int(np.ceil(along[-1] / spacing)) + 1
    return interpolate(np.linspace(0, along[-1], count), along, points)


def round_corners(points: Array, window: int) -> Array:
    """A moving average over 2 × window + 1 evenly spaced points that keeps both ends in place."""
    padded = np.pad(points, ((window, window), (0, 0)), "reflect", reflect_type="odd")
    return np.lib.stride_tricks.sliding_window_view(padded, 2 * window + 1, axis=0).mean(-1)


def project(points: Array, line: Array) -> tuple[Array, Array]:
    """Project (n, D) points onto each segment of a polyline.

    Returns:
        Two (n, segments) arrays: the distance in metres, and the fractional index along the
        line of the segment's nearest point.
    """
    start, along = line[:-1], np.diff(line, axis=0)
    offset = points[:, None] - start
    share = ((offset * along).sum(-1) / ((along * along).sum(-1) + 1e-12)).clip(0, 1)
    return np.linalg.norm(offset - share[..., None] * along, axis=-1), np.arange(len(start)) + share
