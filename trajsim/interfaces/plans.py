"""The paths that a planner shows in playback. Their number and length may change at any step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trajsim._util.errors import InputError
from trajsim._util.trees import to_numpy
from trajsim.datatypes.arrays import Array


def episode_plans(given: Any, dimensions: int) -> Tensor | None:
    """(M, T, D) metres, from a NumPy planner's `plans`: one path (T, D), or a sequence of them."""
    if given is None:
        return None
    try:
        paths = [np.array(to_numpy(path), np.float32) for path in given]
        paths = [np.stack(paths)] if paths and all(p.ndim == 1 for p in paths) else paths
    except (TypeError, ValueError) as error:
        raise InputError(f"`plans` must be paths of numbers, (M, T, D): {error}") from error
    for path in paths:
        if path.size and path.shape[1:] != (dimensions,):
            raise InputError(f"a path in `plans` is (T, {dimensions}), not {path.shape}")
    return stack_padded([torch.from_numpy(path) if path.size else None for path in paths])


def batch_plans(given: Any, position: Tensor) -> Tensor | None:
    """(B, M, T, D) metres: a copy of the `plans` of an Agent whose robots are at (B, D)."""
    if given is None:
        return None
    plans, (count, dimensions) = torch.as_tensor(given).detach(), position.shape
    if plans.ndim != 4 or (plans.shape[0], plans.shape[3]) != (count, dimensions):
        raise InputError(f"`plans` must be ({count}, M, T, {dimensions}), not {tuple(plans.shape)}")
    return plans.to(position, copy=True)


def stack_padded(parts: Sequence[Tensor | None]) -> Tensor | None:
    """Stack along a new first axis, with NaN where a part is smaller than others, or missing."""
    present = {index: part for index, part in enumerate(parts) if part is not None}
    if not present:
        return None
    shape = map(max, zip(*(part.shape for part in present.values()), strict=True))
    stacked = next(iter(present.values())).new_full((len(parts), *shape), torch.nan)
    for index, part in present.items():
        stacked[index][tuple(map(slice, part.shape))] = part
    return stacked


def without_padding(plans: Array) -> Array:
    """Plans (M, T, D) without the paths and the steps that are only NaN padding."""
    known = np.isfinite(plans.sum(-1))
    return plans[known.any(1)][:, known.any(0)]
