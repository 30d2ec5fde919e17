"""Making a pure function of tensors fast: compiled, and on a GPU replayed as a CUDA graph."""

import os
import shutil
import sys
import types
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any, Literal

import torch

from trajsim.engine.lifting import tensors_in
from trajsim.engine.native import Native
from trajsim.errors import InputError
from trajsim.tensors import map_tensors

# True makes a failure to compile an error. With "if possible", eager code takes over.
Compiling = bool | Literal["if possible"]
COMPILERS = {"win32": "cl", "darwin": "clang++"}  # that torch calls; elsewhere it is g++


class CompileError(InputError):
    """Compiling was asked for, and cannot be done. It ends a run."""


def should_compile(asked: bool | None, pays: bool, device: torch.device) -> Compiling:
    """As asked; if not asked, "if possible" where it pays and the machine has the tools."""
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

    def compile(self, function: Callable[..., Any], owner: object) -> Callable[..., Any]:
        """Like `partial(function, owner)`. See `Native` for what the function must keep to."""
        eager = partial(function, owner)
        if not self.how:
            return eager
        on_cpu = self.device.type == "cpu"
        fast = Native(function, owner, self.single) if on_cpu else partial(_traced(function), owner)
        return partial(self._call, "kernels", fast, eager)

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
            warnings.warn(f"{failure}, so this runs slower", stacklevel=2)
        except UserWarning as warning:  # a filter made it an error, which is not the planner's
            raise CompileError(failure) from warning
        self.failed.add(stage)


def _traced(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        return function(*arguments)

    # The compiler keeps only a few versions of each code object, so every use gets its own.
    own = types.FunctionType(call.__code__.replace(), globals(), closure=call.__closure__)
    return torch.compile(own, fullgraph=True, dynamic=False)


class CudaGraph:
    """Records a function's kernels at the first call with each set of shapes, and replays them."""

    def __init__(self, function: Callable[..., Any], device: torch.device) -> None:
        self.function, self.device = function, device
        self.recorded: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, Any, Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        shapes = tuple(tensor.shape for tensor in tensors_in(arguments, []))
        with torch.cuda.device(self.device):
            if shapes not in self.recorded:
                self.recorded[shapes] = self._capture(map_tensors(torch.clone, arguments))
            graph, inputs, outputs = self.recorded[shapes]
            map_tensors(torch.Tensor.copy_, inputs, arguments)
            graph.replay()
        return map_tensors(torch.clone, outputs)  # the next replay overwrites its own

    def _capture(self, inputs: tuple[Any, ...]) -> tuple[torch.cuda.CUDAGraph, Any, Any]:
        warm_up = torch.cuda.Stream()
        warm_up.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(warm_up):  # compiling and tuning must be over before the capture
            for _ in range(3):
                self.function(*inputs)
        torch.cuda.current_stream().wait_stream(warm_up)
        graph = torch.cuda.CUDAGraph()
        # A capture that fails does not put the current stream back by itself.
        with torch.cuda.stream(warm_up), torch.cuda.graph(graph, stream=warm_up):
            outputs = self.function(*inputs)
        return graph, inputs, outputs
