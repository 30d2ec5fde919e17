"""Taking the tensors out of nested values and objects, and putting others in their places."""

import gc
from collections.abc import Callable
from copy import copy
from dataclasses import is_dataclass
from types import FunctionType, ModuleType
from typing import Any

from torch import nn

from trajsim._util.trees import map_leaves


def is_holder(value: object) -> bool:
    """Whether a value's attributes may be tensors, as an engine's, terrain's or network's are."""
    ours = type(value).__module__.startswith("trajsim.") and not is_dataclass(value)
    return isinstance(value, nn.Module) or (ours and hasattr(value, "__dict__"))


def rebuilt(value: Any, change: Callable[[Any, bool], Any], held: bool = False) -> Any:
    """A copy in which each leaf is `change(leaf, whether it is inside a holder)`.

    A holder's class counts as a leaf too, whose replacement is ignored.
    """

    def on_leaf(leaf: Any) -> Any:
        if not is_holder(leaf):
            return change(leaf, held)
        change(type(leaf), True)
        twin = copy(leaf)
        vars(twin).update(rebuilt(vars(leaf), change, True))
        return twin

    return map_leaves(on_leaf, value)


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
