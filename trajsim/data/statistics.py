"""Summary statistics of a dataset."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trajsim.datatypes.dataset import Dataset
from trajsim.datatypes.recording import SPLITS, Recording


def describe(dataset: Dataset, classes: Sequence[str]) -> dict[str, Any]:
    """A dataset's provenance, split sizes, speeds by class and cleaning tally, as JSON values."""
    rows = Recording.concatenate(dataset.recordings)
    speed, by_class = rows.speed, {}
    for kind, name in enumerate(classes):
        speeds = speed[(rows.kind == kind) & ~rows.first]
        if len(speeds):
            median, top = np.quantile(speeds, [0.5, 0.99]).tolist()
            tracks = int((rows.kind[rows.first] == kind).sum())
            by_class[name] = {"tracks": tracks, "median_speed": median, "top_speed": top}
    return {
        "data": dataset.name,
        "fingerprint": dataset.fingerprint,
        "data_files": dataset.provenance,
        "splits": {
            split: _size([each for each in dataset.recordings if each.split == split])
            for split in SPLITS
        },
        "classes": by_class,
        "cleaning": dataset.cleaning,
        "files": dataset.files,
    }


def _size(recordings: list[Recording]) -> dict[str, float]:
    return {
        "recordings": len(recordings),
        "tracks": sum(len(each.starts) for each in recordings),
        "rows": sum(map(len, recordings)),
        "minutes": round(sum(int(np.ptp(each.step)) * each.dt for each in recordings) / 60, 1),
        "most_at_once": max((each.most_at_once for each in recordings), default=0),
    }
