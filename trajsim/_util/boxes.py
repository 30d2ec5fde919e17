"""Gymnasium's Box spaces in torch."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces


class Bounds(NamedTuple):
    """The arguments of `clamp`: two floats, which are faster, or else two tensors."""

    low: Any
    high: Any


def bounds_of(box: spaces.Box, device: torch.device) -> Bounds:
    """A Box's bounds, as floats if they are the same on every axis."""
    ends = box.low.astype(np.float32), box.high.astype(np.float32)
    if all((each == each.flat[0]).all() for each in ends):
        return Bounds(*(each.flat[0].item() for each in ends))
    return Bounds(*(torch.tensor(each, device=device) for each in ends))
