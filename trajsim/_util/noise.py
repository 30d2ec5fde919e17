"""Counter-based noise: a draw depends on its key alone, not on batch size, order or device."""

import hashlib
import math

import torch
from torch import Tensor

EPISODE, PREDICTOR, PLANNER, SENSOR, TRAFFIC, ACTUATOR, LIDAR = range(1, 8)  # streams
_MASK = 2**32 - 1


def key_of(value: object) -> int:
    """A 32-bit key from a seed or a name, the same in every process."""
    return int.from_bytes(hashlib.sha256(str(value).encode()).digest()[:4])


def mix(key: Tensor, counter: Tensor | int) -> Tensor:
    """A new 32-bit key, held in int64 so that no product overflows."""
    return _hash((_hash(key) + counter) & _MASK)


def uniform(key: Tensor, *shape: int) -> Tensor:
    """(*key.shape, *shape) draws in (0, 1)."""
    counter = torch.arange(math.prod(shape), device=key.device)
    bits = mix(key[..., None], counter) >> 9
    return ((bits + 0.5) / 2**23).view(*key.shape, *shape)


def normal(key: Tensor, *shape: int) -> Tensor:
    """(*key.shape, *shape) standard normal draws."""
    return torch.erfinv(2 * uniform(key, *shape) - 1) * math.sqrt(2)


def _hash(x: Tensor) -> Tensor:
    x = ((x >> 16) ^ x) * 0x21F0AAAD & _MASK
    x = ((x >> 15) ^ x) * 0x735A2D97 & _MASK
    return (x >> 15) ^ x
