"""Putting the pretend GPU in the place of `torch.cuda`."""

import importlib.util
import sys
from contextlib import nullcontext

import torch
import torch._dynamo
import torch._inductor.utils  # these two look for Triton and a GPU as they load
from torch.nn import functional
from torch.utils import _foreach_utils, _python_dispatch

from pretend_gpu import graphs
from pretend_gpu.tensors import GpuMode, GpuTensor
from pretend_gpu.tracing import Traced

# Parts of torch that would go on to ask the driver, if they were told of a GPU.
KEPT_IN_THE_DARK = (
    *("torch._dynamo", "torch._inductor", "torch._subclasses", "torch._functorch", "torch.fx"),
    *("torch.optim", "torch.cuda", "torch.accelerator", "torch.utils._triton"),
)
MODE = GpuMode()  # older releases of torch crash unless something keeps it alive
real_find_spec = importlib.util.find_spec


def install():
    vars(torch.cuda).update(
        is_available=lambda: not _caller().startswith(KEPT_IN_THE_DARK),
        device_count=lambda: 1,
        current_device=lambda: 0,
        is_bf16_supported=lambda including_emulation=True: True,
        synchronize=lambda device=None: graphs.wait_for_device("synchronize"),
        is_current_stream_capturing=lambda: graphs.Graph.capturing is not None,
        CUDAGraph=graphs.Graph,
        graph=graphs.capture,
        Stream=graphs.Stream,
        current_stream=graphs.Stream,
        stream=nullcontext,
        device=nullcontext,
        **dict.fromkeys(["_lazy_init", "get_rng_state", "set_rng_state"], lambda *_, **__: None),
    )
    torch.accelerator.is_available = lambda: False
    torch.accelerator.current_accelerator = lambda check_available=False: None
    torch.backends.cudnn.enabled = False
    torch.autograd.set_multithreading_enabled(False)  # the mode below holds for one thread
    torch._C._set_only_lift_cpu_tensors(True)  # so that `torch.tensor` copies through the mode
    torch.nn.Module._apply = _apply_by_swapping
    torch.nn.GRUCell.forward = _unfused_gru_cell
    _foreach_utils._foreach_supported_types.append(GpuTensor)
    torch.compile = Traced
    importlib.util.find_spec = _find_triton_too
    _python_dispatch._push_mode(MODE)  # entering it would tell Dynamo to skip every frame


def _caller():
    """The module that called the function that calls this."""
    return sys._getframe(2).f_globals.get("__name__", "")


def _find_triton_too(name, package=None):
    if name == "triton" and not _caller().startswith("torch"):
        return importlib.util.spec_from_loader(name, None)
    return real_find_spec(name, package)


def _apply_by_swapping(module, function, recurse=True):
    """`Module.to` assigns to each parameter's `data`, which cannot change the tensor's class."""
    for child in module.children() if recurse else ():
        child._apply(function)
    for parameter in module.parameters(recurse=False):
        with torch.no_grad():
            moved = function(parameter)
        if moved is not parameter:
            torch.utils.swap_tensors(parameter, torch.nn.Parameter(moved, parameter.requires_grad))
    for name, buffer in module._buffers.items():
        module._buffers[name] = None if buffer is None else function(buffer)
    return module


def _unfused_gru_cell(cell, inputs, hidden):
    """On CUDA torch picks a fused kernel, which exists neither for the CPU nor for tracing."""
    new = functional.linear(inputs, cell.weight_ih, cell.bias_ih).chunk(3, -1)
    old = functional.linear(hidden, cell.weight_hh, cell.bias_hh).chunk(3, -1)
    reset, keep = (new[0] + old[0]).sigmoid(), (new[1] + old[1]).sigmoid()
    candidate = (new[2] + reset * old[2]).tanh()
    return candidate + keep * (hidden - candidate)
