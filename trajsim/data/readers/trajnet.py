"""TrajNet and ETH/UCY text: pedestrians in metres, 0.4 s apart."""

from pathlib import Path

import numpy as np

from trajsim.data.readers.table import read_table
from trajsim.datatypes.recording import Recording, whole_numbers


def read_trajnet(path: Path) -> Recording:
    """Read one file. Steps are its distinct frames in order, which count in tens or twelves."""
    table = read_table(path, "frame id x y")
    _, step = np.unique(whole_numbers(path.stem, "frame", table["frame"]), return_inverse=True)
    position = np.column_stack([table["x"], table["y"]])
    return Recording.from_rows(path.stem, 0.4, step, table["id"], position)
