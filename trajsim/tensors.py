"""Small helpers for vectors, and for named tuples of tensors that share a batch axis."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from trajsim.errors import InputError

Tree = TypeVar("Tree")

# Freeing one large block makes glibc keep such memory for the rest of the process. Otherwise it
# hands every temporary back to the system, and page faults take half of an eager step.
torch.empty(31_000_000, dtype=torch.uint8, device="cpu")


def map_tensors(function: Callable[..., Any], tree: Tree, *others: Any) -> Tree:
    """Apply a function to the matching tensors of nested tuples and dicts; keep other values."""
    node: Any = tree
    if isinstance(node, Tensor):
        return function(node, *others)
    if isinstance(node, dict):
        node = {key: map_tensors(function, node[key], *(o[key] for o in others)) for key in node}
    elif isinstance(node, tuple):
        parts = [map_tensors(function, *group) for group in zip(node, *others, strict=True)]
        node = tuple(parts) if type(node) is tuple else type(node)(*parts)
    return node


def replaced(record: Tree, **changes: Any) -> Tree:
    """A named tuple with some fields changed. Code that is compiled uses this, since torch 2.11
    cannot always trace `_replace`."""
    node: Any = record
    fields = {name: getattr(node, name) for name in type(node)._fields}
    return type(node)(**(fields | changes))


def to_device(tree: Tree, device: torch.device | str) -> Tree:
    return map_tensors(lambda tensor: tensor.to(device), tree)


def to_numpy(tree: object) -> Any:
    return map_tensors(lambda tensor: tensor.numpy(force=True), tree)


def take_rows(tree: Tree, rows: Tensor | slice | int | tuple[int, slice]) -> Tree:
    return map_tensors(lambda tensor: tensor[rows], tree)


def put_rows(tree: Tree, rows: Tensor, new: Tree) -> Tree:
    """A copy in which these rows of every tensor are those of `new`."""
    return map_tensors(lambda old, part: old.index_copy(0, rows, part), tree, new)


def where_rows(condition: Tensor, chosen: Tree, otherwise: Tree) -> Tree:
    """Row b of every tensor from `chosen` where condition[b], else from `otherwise`."""
    return map_tensors(
        lambda a, b: torch.where(condition.view(-1, *[1] * (a.ndim - 1)), a, b), chosen, otherwise
    )


def pick_device(device: torch.device | str | None) -> torch.device:
    """The device asked for, or the best at hand."""
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=chosen)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device {device!r} is not available here; try 'cpu'") from error
    return chosen


def vector(axes: Sequence[Tensor]) -> Tensor:
    """(..., D) from its coordinates. For many vectors a row, each coordinate stays in one piece
    of memory, so that loops over them vectorise."""
    return torch.stack(list(axes), -1) if axes[0].ndim < 2 else torch.stack(list(axes), -2).mT


def norm(vector: Tensor) -> Tensor:
    """Length over the ground: (..., D) to (...)."""
    x, y = vector[..., 0], vector[..., 1]
    return (x * x + y * y).sqrt()


def bearing(vector: Tensor) -> Tensor:
    """Radians anticlockwise from +x: (..., D) to (...)."""
    return torch.atan2(vector[..., 1], vector[..., 0])


def wrap(angle: Tensor) -> Tensor:
    """Into [-pi, pi]."""
    return angle - (angle * (1 / math.tau)).round() * math.tau


def rotate(vector: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Turn (..., D) anticlockwise about the vertical; `cos` and `sin` broadcast to (...)."""
    return torch.stack(_rotated_axes(vector, cos, sin), -1)


def rotate_planes(arrow: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """As `rotate`, laid out as `vector` does."""
    return vector(_rotated_axes(arrow, cos, sin))


def _rotated_axes(vector: Tensor, cos: Tensor, sin: Tensor) -> list[Tensor]:
    x, y, *z = vector.unbind(-1)
    turned = cos * x - sin * y
    return [turned, sin * x + cos * y, *(up.expand_as(turned) for up in z)]
