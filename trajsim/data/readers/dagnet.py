"""DAG-Net's NBA arrays: (plays, 50, 11, 4) at 5 Hz; the ball, five attackers, five defenders."""

from pathlib import Path
from tokenize import TokenError

import numpy as np

from trajsim._util.errors import InputError
from trajsim.data.readers import nba
from trajsim.data.readers.table import MAX_BYTES
from trajsim.datatypes.recording import Recording

DT, STEPS = 0.2, 50
KINDS = (nba.BALL, *[nba.OFFENCE] * 5, *[nba.DEFENCE] * 5)
_SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def read_plays(path: Path) -> list[Recording]:
    """A recording for each play in a `.npy` file.

    The arrays name no games, so the split is the file's name, or its folder's; else `test`.
    """
    try:  # mapped, so that a header cannot claim more memory than the file fills
        array = np.lib.format.open_memmap(path, "r")
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError, TypeError) as error:
        raise InputError(f"{path} is not a NumPy array of numbers, or is damaged") from error
    if array.ndim != 4 or array.shape[1:] != (STEPS, 11, 4) or array.dtype.kind not in "fi":
        raise InputError(f"{path}: expected numbers of shape (plays, 50, 11, 4), not {array.shape}")
    if array.nbytes > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of 1 GiB a file")
    feet = np.array(array[..., :2])
    for play in np.flatnonzero(~((feet > -30) & (feet < (124, 80))).all((1, 2, 3))):
        raise InputError(f"{path}, play {play}: a position is not on a court of 94 × 50 feet")
    if len(feet) and np.ptp(feet) < 10:
        raise InputError(f"{path}: positions look normalised; they must be in feet")
    words = [*path.stem.lower().replace("-", "_").split("_"), path.parent.name.lower()]
    split = next((_SPLITS[word] for word in words if word in _SPLITS), "test")
    step, agent = np.indices((STEPS, len(KINDS))).reshape(2, -1)
    return [
        Recording.from_rows(
            f"{path.parent.name}/{path.stem}_{number}",
            DT,
            step,
            agent,
            nba.to_metres(play.reshape(-1, 2)),
            np.array(KINDS)[agent],
            split=split,
        )
        for number, play in enumerate(feet)
    ]
