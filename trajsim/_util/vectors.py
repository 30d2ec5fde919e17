"""Vectors and angles over the ground, as tensors."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor


def vector(axes: Sequence[Tensor]) -> Tensor:
    """Stack D coordinates, each (...), into vectors (..., D).

    With many vectors a row, each coordinate stays contiguous, so that loops over them vectorise.
    """
    return torch.stack(list(axes), -1) if axes[0].ndim < 2 else torch.stack(list(axes), -2).mT


def norm(vector: Tensor) -> Tensor:
    """Length over the ground: (..., D) to (...)."""
    x, y = vector[..., 0], vector[..., 1]
    return (x * x + y * y).sqrt()


def limit_length(arrow: Tensor, length: float) -> Tensor:
    """Scale down the vectors (..., D) that are longer than `length` over the ground."""
    return arrow * (length / norm(arrow).clamp(min=length))[..., None]


def bearing(vector: Tensor) -> Tensor:
    """Direction in radians anticlockwise from +x: (..., D) to (...)."""
    return torch.atan2(vector[..., 1], vector[..., 0])


def wrap(angle: Tensor) -> Tensor:
    """The angle wrapped into [-pi, pi]."""
    return angle - (angle * (1 / math.tau)).round() * math.tau


def rotate(vector: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turn (..., D) anticlockwise about the vertical; `cos` and `sin` broadcast to (...)."""
    return torch.stack(_rotated_axes(vector, cos, sin), -1)


def rotate_planes(arrow: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Rotate like `rotate`, but return the memory layout that `vector` gives."""
    return vector(_rotated_axes(arrow, cos, sin))


def _rotated_axes(vector: Tensor, cos: Tensor, sin: Tensor) -> list[Tensor]:
    x, y, *z = vector.unbind(-1)
    turned = cos * x - sin * y
    return [turned, sin * x + cos * y, *(up.expand_as(turned) for up in z)]
