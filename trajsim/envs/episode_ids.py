"""The ids of the episodes under way, looked up without making a step wait for the GPU."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from trajsim.datatypes.arrays import Array


class EpisodeIds(Sequence[Any]):
    """A sequence of ids, one for each environment. It waits for the device only when it is read."""

    def __init__(self, ids: Array, episode: Tensor) -> None:
        self._ids, self._episode = ids, episode.clone()  # (episodes,) and (B,) places among them

    @cached_property
    def _array(self) -> Array:
        return self._ids[self._episode.numpy(force=True)]

    def __len__(self) -> int:
        return len(self._episode)

    def __getitem__(self, index: Any) -> Any:
        return self._array[index.numpy(force=True) if isinstance(index, Tensor) else index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype, copy=copy)

    def tolist(self) -> list[str]:
        """The ids as a list, as from a NumPy array."""
        return self._array.tolist()
