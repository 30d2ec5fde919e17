"""Taking the tensors out of nested values and objects, and putting others in their places."""

import gc
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import is_dataclass
from types import FunctionType, ModuleType
from typing import Any

from torch import Tensor, nn


def is_holder(value: object) -> bool:
    """An object whose attributes may be tensors: an engine, a terrain, a network."""
    ours = type(value).__module__.startswith("trajsim.") and not is_dataclass(value)
    return isinstance(value, nn.Module) or (ours and hasattr(value, "__dict__"))


def tensors_in(value: Any, found: list[Tensor]) -> list[Tensor]:
    """Add those of nested tuples and dicts, but not those of holders."""
    for part in value.values() if type(value) is dict else value:
        if isinstance(part, Tensor):
            found.append(part)
        elif isinstance(part, tuple | dict):
            tensors_in(part, found)
    return found


def builder(like: Any) -> Callable[[Iterator[Tensor]], Any]:
    """The inverse of `tensors_in`. The structure is looked at once, since this runs every step."""
    if isinstance(like, Tensor):
        return next
    if isinstance(like, dict):
        named = [(key, builder(part)) for key, part in like.items()]
        return lambda tensors: {key: build(tensors) for key, build in named}
    if isinstance(like, tuple):
        kind, parts = type(like), [builder(part) for part in like]
        return lambda tensors: tuple.__new__(kind, [build(tensors) for build in parts])
    return lambda tensors: like


def rebuilt(value: Any, change: Callable[[Any, bool], Any], held: bool = False) -> Any:
    """A copy in which each leaf is `change(leaf, whether it is inside a holder)`.

    A holder's class counts as a leaf too, whose replacement is ignored.
    """
    if isinstance(value, dict):
        return type(value)((key, rebuilt(part, change, held)) for key, part in value.items())
    if isinstance(value, tuple) and type(value).__module__ != "torch":
        return tuple.__new__(type(value), [rebuilt(part, change, held) for part in value])
    if not is_holder(value):
        return change(value, held)
    change(type(value), True)
    twin = copy(value)
    vars(twin).update(rebuilt(vars(value), change, True))
    return twin


def definitions_in(value: object) -> set[type | FunctionType]:
    """The functions that a value holds at any depth, and the classes of all that it holds."""
    found: set[type | FunctionType] = set()
    seen, waiting = {}, [value]
    while waiting:
        part = waiting.pop()
        if id(part) in seen or isinstance(part, ModuleType):
            continue
        seen[id(part)] = part
        if isinstance(part, type | FunctionType):
            found.add(part)
            waiting += part.__closure__ or () if isinstance(part, FunctionType) else ()
        else:
            waiting += [type(part), *gc.get_referents(part)]
    return found
