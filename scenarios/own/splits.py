"""Dividing a site's recordings into train, val and test, in order of time."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from trajsim.datatypes.recording import SPLITS, Recording

from .description import Data

PAUSE = 1000  # steps with nobody there that end a recording, so that no timeline holds them


def cut_at_pauses(scene: Recording) -> list[Recording]:
    """Split a scene at pauses of over `PAUSE` steps, into parts named `name#1`, `name#2`, ..."""
    steps = np.unique(scene.step)
    resumes = steps[1:][np.diff(steps) > PAUSE]
    if not len(resumes):
        return [scene]
    part = np.searchsorted(resumes, scene.step, "right")
    order = np.argsort(part, kind="stable")
    edges = np.searchsorted(part[order], np.arange(len(resumes) + 2))
    return [
        replace(scene.take(order[begin:end]), name=f"{scene.name}#{number}")
        for number, (begin, end) in enumerate(pairwise(edges), start=1)
    ]


def share_out(recordings: list[Recording], shares: Data) -> list[Recording]:
    """Cut recordings, taken in order, into train, val and test parts.

    Shares are of the rows and not of the clock, so that a quiet hour leaves no split empty.
    """
    total, before, parts = sum(map(len, recordings)), 0, []
    limits = np.cumsum([shares.train, shares.val]) * total / 100
    for recording in recordings:
        since = recording.step - recording.step.min()
        counts = np.bincount(since)
        part = np.searchsorted(limits, before + counts.cumsum() - counts, "right")[since]
        parts += [replace(recording.select(part == i), split=SPLITS[i]) for i in np.unique(part)]
        before += len(recording)
    return parts
