"""Making a pure function of tensors fast: compiled, and on a GPU replayed as a CUDA graph."""

import os
import shutil
import sys
import types
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch

from trajsim._compile.cuda_graph import CudaGraph
from trajsim._compile.native import Native
from trajsim._util.errors import InputError
from trajsim.config import registry
from trajsim.config.options import Compiling

COMPILERS = {"win32": "cl", "darwin": "clang++"}  # that torch calls; elsewhere it is g++


class CompileError(InputError):
    """Raised when compiling was asked for and cannot be done. It ends a run."""


def should_compile(asked: bool | None, pays: bool, device: torch.device) -> Compiling:
    """Decide whether to compile: as asked, or else "if possible" where it pays and tools exist."""
    compiler = os.environ.get("CXX", COMPILERS.get(sys.platform, "g++"))
    able = device.type == "cpu" or (device.type == "cuda" and bool(find_spec("triton")))
    able = able and bool(shutil.which(compiler))
    if asked and not able:
        raise CompileError(
            f"compiling needs the C++ compiler {compiler}, and on a GPU Triton; or turn it off"
        )
    if asked is None:
        return "if possible" if able and pays else False
    return bool(asked)


class Compiler:
    """Makes fast versions of pure functions, each at its first call.

    Once one has failed to compile, they all run eager. `single` promises batches of one.
    """

    def __init__(self, how: Compiling, device: torch.device, single: bool = False) -> None:
        self.how, self.device, self.single = how, device, single
        self.failed: set[str] = set()  # the stages that have been given up

    @property
    def active(self) -> bool:
        """Whether its functions run compiled."""
        return bool(self.how) and "kernels" not in self.failed

    def for_parts(self, parts: Sequence[Any]) -> "Compiler":
        """The compiler for code that calls these robots, traffic models or observation blocks.

        That a user's part cannot be traced is no fault, so it is tried without a word.
        """
        if not self.how or all(map(registry.is_built_in, parts)):
            return self
        how: Compiling = all(part.compiles for part in parts) and "quietly"
        return Compiler(how, self.device, self.single)

    def compile(self, function: Callable[..., Any], owner: object) -> Callable[..., Any]:
        """A compiled `partial(function, owner)`. `Native` says what the function must keep to."""
        eager = partial(function, owner)
        if not self.how:
            return eager
        on_cpu = self.device.type == "cpu"
        fast = Native(function, owner, self.single) if on_cpu else partial(_traced(function), owner)
        return partial(self._call, "kernels", fast, eager)

    def for_training(self, function: Callable[..., Any], owner: object) -> Callable[..., Any]:
        """Like `compile`, but with gradients, and for tensors of any size."""
        eager = partial(function, owner)
        if not self.how:
            return eager
        return partial(
            self._call, "kernels", partial(_traced(function, dynamic=True), owner), eager
        )

    def capture(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """On a GPU, the function as a CUDA graph. It must not wait for the device."""
        if not self.how or self.device.type != "cuda":
            return function
        return partial(self._call, "CUDA graph", CudaGraph(function, self.device), function)

    def _call(
        self, stage: str, fast: Callable[..., Any], eager: Callable[..., Any], *arguments: Any
    ) -> Any:
        if stage in self.failed:
            return eager(*arguments)
        try:
            return fast(*arguments)
        except CompileError:
            raise
        except Exception as error:  # compilers fail in many ways
            cause = f"{type(error).__name__}: {str(error).strip()}".partition("\n")[0]
        result = eager(*arguments)  # if this raises too, the fault is the function's own
        self._give_up(stage, f"compiling failed ({stage}: {cause})")
        return result

    def _give_up(self, stage: str, failure: str) -> None:
        if self.how is True:
            raise CompileError(f"{failure}; turn `compile` off to run without")
        try:
            if self.how != "quietly":
                warnings.warn(f"{failure}, so this runs slower", stacklevel=2)
        except UserWarning as warning:  # a filter made it an error, which is not the planner's
            raise CompileError(failure) from warning
        self.failed.add(stage)


def _traced(function: Callable[..., Any], dynamic: bool = False) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        return function(*arguments)

    # The compiler keeps only a few versions of each code object, so every use gets its own.
    own = types.FunctionType(call.__code__.replace(), globals(), closure=call.__closure__)
    return torch.compile(own, fullgraph=True, dynamic=dynamic)
