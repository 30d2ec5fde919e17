"""`torch.compile`: Dynamo traces on fake CUDA tensors, and the results come from eager code."""

from contextlib import nullcontext
from copy import deepcopy
from unittest.mock import patch

import torch
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import _disable_current_modes

from pretend_gpu import oldest_torch
from pretend_gpu.graphs import wait_for_device
from pretend_gpu.tensors import CUDA, GpuTensor

FAKE_MODE = FakeTensorMode(allow_non_fake_inputs=True)
real_compile = torch.compile


class Traced:
    """A compiled function. It must reach every tensor through its arguments."""

    traces = 0  # of all functions

    def __init__(self, function, **options):
        self.function = function
        self.compiled = real_compile(function, backend=_backend, **options)
        self.twins = {}  # by id: (object, its copy). Dynamo guards on some objects' identity.

    def __call__(self, *arguments):
        before = Traced.traces
        with _disable_current_modes():
            self.compiled(*self._twin(arguments, {}))
        with (
            patch("torch.compiler.is_compiling", lambda: True),
            oldest_torch.checks() if Traced.traces > before else nullcontext(),
        ):
            return self.function(*arguments)

    def _twin(self, value, fakes):
        """A copy with fake tensors, which share identity where the real ones do."""
        if isinstance(value, GpuTensor):
            return fakes.setdefault(id(value), _fake(value))
        if isinstance(value, tuple):
            return tuple.__new__(type(value), [self._twin(part, fakes) for part in value])
        if id(value) not in self.twins:
            self.twins[id(value)] = value, deepcopy(value, {GpuTensor: _fake})
        return self.twins[id(value)][1]


def no_compiling():
    """CUDA graphs without the time that tracing takes."""
    return patch("torch.compile", lambda function, **options: function)


def _fake(tensor):
    with FAKE_MODE, torch.inference_mode(tensor.is_inference()):
        fake = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=CUDA)
    is_parameter = isinstance(tensor, torch.nn.Parameter)
    return torch.nn.Parameter(fake, tensor.requires_grad) if is_parameter else fake


def _backend(module, inputs):
    wait_for_device("compiling")
    Traced.traces += 1
    outputs = [node.meta["example_value"] for node in module.graph.output_node().args[0]]
    return lambda *inputs: outputs
