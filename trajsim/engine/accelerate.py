"""Making a pure function of tensors fast: compiled, and on a GPU replayed as a CUDA graph."""

import os
import shutil
import types
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import torch

from trajsim.engine.lifting import tensors_in
from trajsim.engine.native import Native
from trajsim.errors import InputError
from trajsim.tensors import map_tensors


def should_compile(asked: bool | None, pays: bool, device: torch.device) -> bool:
    """As asked; if not asked, where it pays and the machine can."""
    able = bool(shutil.which(os.environ.get("CXX", "g++")) or shutil.which("clang++"))
    able = able and (device.type == "cpu" or (device.type == "cuda" and bool(find_spec("triton"))))
    if asked and not able:
        raise InputError(
            "compiling needs a C++ compiler, and Triton on a GPU; or turn `compile` off"
        )
    return able and pays if asked is None else asked


def compiled(
    function: Callable[..., Any], owner: object, device: torch.device, single: bool = False
) -> Callable[..., Any]:
    """Like `partial(function, owner)`. See `Native` for what the function must keep to."""
    if device.type == "cpu":
        return Native(function, owner, single)

    def call(*arguments: Any) -> Any:
        return function(owner, *arguments)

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
        with torch.cuda.graph(graph, stream=warm_up):
            outputs = self.function(*inputs)
        return graph, inputs, outputs
