"""Trees: nested tuples and dicts whose tensors share a batch axis."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor


def _shaped_like(node: Any, parts: list[Any]) -> Any:
    if isinstance(node, dict):
        return type(node)(zip(node, parts, strict=True))
    return tuple(parts) if type(node) is tuple else type(node)(*parts)


def map_leaves(
    function: Callable[..., Any],
    tree: Any,
    *others: Any,
    join: Callable[[Any, list[Any]], Any] = _shaped_like,
) -> Any:
    """Apply a function to the matching leaves of some trees.

    `join(node, results)` gives the result for a tuple or dict; by default, one of the same kind.
    """
    groups: Any
    if isinstance(tree, dict):
        groups = [[tree[key], *(other[key] for other in others)] for key in tree]
    elif isinstance(tree, tuple) and not isinstance(tree, torch.Size):
        groups = zip(tree, *others, strict=True)
    else:
        return function(tree, *others)
    return join(tree, [map_leaves(function, *group, join=join) for group in groups])


def map_tensors[Tree](function: Callable[..., Any], tree: Tree, *others: Any) -> Tree:
    """Apply a function to the matching tensors of some trees, and keep the other leaves."""

    def on_leaf(leaf: Any, *matching: Any) -> Any:
        return function(leaf, *matching) if isinstance(leaf, Tensor) else leaf

    return map_leaves(on_leaf, tree, *others)


def tensors_in(tree: Any, found: list[Tensor]) -> list[Tensor]:
    """Append a tree's tensors to `found`. Every compiled step runs this, so it builds nothing."""
    for part in tree.values() if type(tree) is dict else tree:
        if isinstance(part, Tensor):
            found.append(part)
        elif isinstance(part, tuple | dict):
            tensors_in(part, found)
    return found


def builder(like: Any) -> Callable[[Iterator[Tensor]], Any]:
    """A function that rebuilds a tree like this from its tensors: the inverse of `tensors_in`.

    The structure is inspected only once.
    """

    def for_leaf(leaf: Any) -> Any:
        return next if isinstance(leaf, Tensor) else lambda tensors: leaf

    def for_node(node: Any, builders: list[Any]) -> Any:
        if isinstance(node, dict):
            named = list(zip(node, builders, strict=True))
            return lambda tensors: {key: build(tensors) for key, build in named}
        kind = type(node)
        return lambda tensors: tuple.__new__(kind, [build(tensors) for build in builders])

    return map_leaves(for_leaf, like, join=for_node)


def replaced[Tree](record: Tree, **changes: Any) -> Tree:
    """A named tuple with some fields changed, since torch 2.11 cannot always trace `_replace`."""
    node: Any = record
    fields = {name: getattr(node, name) for name in type(node)._fields}
    return type(node)(**(fields | changes))


def to_device[Tree](tree: Tree, device: torch.device | str) -> Tree:
    """The tree with its tensors on a device."""
    return map_tensors(lambda tensor: tensor.to(device), tree)


def to_numpy(tree: object) -> Any:
    """The tree with NumPy arrays in place of its tensors."""
    return map_tensors(lambda tensor: tensor.numpy(force=True), tree)


def take_rows[Tree](tree: Tree, rows: Any) -> Tree:
    """The tree with each tensor and array indexed by `rows`."""
    return map_leaves(
        lambda leaf: leaf[rows] if isinstance(leaf, Tensor | np.ndarray) else leaf, tree
    )


def put_rows[Tree](tree: Tree, rows: Tensor, new: Tree) -> Tree:
    """A copy in which these rows of every tensor are those of `new`."""
    return map_tensors(lambda old, part: old.index_copy(0, rows, part), tree, new)


def where_rows[Tree](condition: Tensor, chosen: Tree, otherwise: Tree) -> Tree:
    """Row b of every tensor from `chosen` where condition[b], else from `otherwise`."""
    return map_tensors(
        lambda a, b: torch.where(condition.view(-1, *[1] * (a.ndim - 1)), a, b), chosen, otherwise
    )


def plain_copy[Tree](tree: Tree) -> Tree:
    """A copy whose tensors are contiguous and share no memory, as compiled code expects."""
    return map_tensors(lambda tensor: tensor.clone(memory_format=torch.contiguous_format), tree)
