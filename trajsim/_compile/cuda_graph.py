"""Replaying a function's GPU kernels as one CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch

from trajsim._util.trees import map_tensors, tensors_in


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
        capture = torch.cuda.graph(graph, stream=warm_up, capture_error_mode="thread_local")
        with torch.cuda.stream(warm_up), capture:
            outputs = self.function(*inputs)
        return graph, inputs, outputs
