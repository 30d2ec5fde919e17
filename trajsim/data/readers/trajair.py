"""TrajAir: aircraft around Pittsburgh-Butler airport, one file a scene."""

from pathlib import Path

import numpy as np

from trajsim._util.errors import InputError
from trajsim.data.readers.table import read_table
from trajsim.datatypes.recording import Recording

KILOMETRE = 1000.0


def find_scenes(folder: Path) -> list[Path]:
    """The scene files in every `train` and `test` folder under this one, sorted."""
    return sorted(path for path in folder.rglob("*.txt") if path.parent.name in ("train", "test"))


def read_trajair(path: Path) -> Recording:
    """Read one scene. Its folder gives its split, but every tenth training scene is `val`."""
    table = read_table(path, "second id x y z wind_x wind_y")
    split = "train" if path.parent.name == "train" else "test"
    if split == "train":
        if not path.stem.isdecimal():
            raise InputError(f"{path}: a training scene's name must be its number, as in 12.txt")
        split = "val" if int(path.stem) % 10 == 0 else "train"
    week = [part for part in path.parts[:-2] if part != "processed_data"][-1:]
    return Recording.from_rows(
        "/".join([*week, path.parent.name, path.stem]),
        dt=1.0,
        step=table["second"],
        agent=table["id"],
        position=np.column_stack([table["x"], table["y"], table["z"]]) * KILOMETRE,
        context=np.column_stack([table["wind_x"], table["wind_y"]]),
        split=split,
    )
