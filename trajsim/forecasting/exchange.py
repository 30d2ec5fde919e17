"""Windows written to a NumPy `.npz` file, and predictions for them read from one."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from trajsim._util.errors import InputError, check_format
from trajsim._util.files import replacing
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.forecast import Forecast, History
from trajsim.forecasting.window_dataset import WindowDataset
from trajsim.interfaces.predictor import Predictor

FORMAT = 1
MOST_BYTES = 8 * 2**30  # of either file, unpacked
AT_ONCE = 4096  # windows
WEIGHTS = ("weight", "own_weight")


def write_windows(windows: WindowDataset, path: Path, most: int | None = None) -> int:
    """Write all the windows, or `most` evenly spread ones, and give their number."""
    index, first = windows.spread(most), windows[0]
    if len(index) * sum(each.nbytes for each in first.values()) > MOST_BYTES:
        raise InputError(f"that is over {MOST_BYTES >> 30} GiB of windows; ask for fewer")
    columns = {name: each.new_empty(len(index), *each.shape) for name, each in first.items()}
    for start in range(0, len(index), AT_ONCE):
        for name, values in windows.stacked(index[start : start + AT_ONCE]).items():
            columns[name][start : start + AT_ONCE] = values
    task = windows.task
    about = {"format": FORMAT, "benchmark": task.name, "split": windows.split}
    arrays = {"dt": task.horizon.dt, "classes": task.classes, **about, **columns}
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez_compressed(
            file, allow_pickle=False, **{k: np.asarray(v) for k, v in arrays.items()}
        )
    return len(index)


class Predictions(Predictor):
    """Forecasts that were made elsewhere, for the windows at `index` (W,), read from a file.

    It looks a window up by `History.window`.
    """

    def __init__(self, path: Path, windows: WindowDataset, index: Tensor) -> None:
        self.__name__, task, arrays = str(path), windows.task, _read(path)
        ids, position = arrays["window"], arrays["position"]
        if ids.ndim != 1 or ids.dtype.kind not in "iu":
            raise InputError(f"{path}: `window` must be (W,) whole numbers, as they were written")
        self.samples = position.shape[1] if position.ndim == 5 else 0
        shape = len(ids), self.samples, windows.agents, task.horizon.future, task.dimensions
        for name, axes in (("position", 5), *zip(WEIGHTS, (2, 3), strict=True)):
            if name in arrays and (arrays[name].shape != shape[:axes] or not self.samples):
                expected = "W", "K", *shape[2:]
                raise InputError(
                    f"{path}: `{name}` is {arrays[name].shape}; expected "
                    f"({', '.join(map(str, expected[:axes]))}), with W = {len(ids)}"
                )
        number, wanted = ids.astype(np.int64) - windows.first_id, index.numpy()
        where = f"the {windows.split} split of {windows.recordings.name}"
        if ((number < 0) | (number >= len(windows))).any():
            raise InputError(f"{path} is for other windows than {task.name}'s in {where}")
        if len(np.unique(number)) < len(number):
            raise InputError(f"{path} holds a window twice")
        self.row = np.full(len(windows), -1)
        self.row[number] = np.arange(len(number))
        if missing := int((self.row[wanted] < 0).sum()):
            raise InputError(
                f"{path} lacks {missing:,} of the {len(wanted):,} windows to be scored; if only "
                "some were exported, give the same --windows"
            )
        self.arrays = arrays

    def predict(self, history: History, steps: int, samples: int) -> Forecast:
        assert history.window is not None
        rows, agents = self.row[history.window.cpu().numpy()], history.id.shape[1]
        found = {
            name: torch.from_numpy(values[rows].astype(np.float32)).to(history.position.device)
            for name, values in self.arrays.items()
            if name != "window"
        }
        made = Forecast.sampled(found["position"][:, :, :agents], history)
        own = found["own_weight"][..., :agents] if "own_weight" in found else None
        return made._replace(weight=found.get("weight", made.weight), own_weight=own)


def _read(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MOST_BYTES:
            raise InputError(f"{path} unpacks to over {MOST_BYTES >> 30} GiB")
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, MemoryError) as error:
        raise InputError(f"{path} is not an .npz file of numbers, or is damaged: {error}") from None
    check_format(path, np.asarray(arrays.pop("format", FORMAT)).tolist(), FORMAT)
    if not {"window", "position"} <= set(arrays) <= {"window", "position", *WEIGHTS}:
        raise InputError(
            f"{path} holds {', '.join(arrays) or 'nothing'}; predictions are `window` and "
            "`position`, and optionally `weight` and `own_weight`"
        )
    for name, values in arrays.items():
        if not isinstance(values, np.ndarray) or values.dtype.kind not in "iuf":
            raise InputError(f"{path}: `{name}` must hold numbers")
    return arrays
