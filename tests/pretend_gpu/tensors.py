"""Tensors that claim to be on `cuda:0`, and operators that run on their CPU data."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

from pretend_gpu import rules
from pretend_gpu.graphs import Graph, wait_for_device

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class GpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, host):
        layout = {"strides": host.stride(), "storage_offset": host.storage_offset()}
        self = cls._make_wrapper_subclass(cls, host.shape, dtype=host.dtype, device=CUDA, **layout)
        self.host = host
        return self

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _dispatch(operator, args, kwargs or {})

    def __repr__(self):
        return f"GpuTensor({self.host!r})"

    def __format__(self, spec):
        return format(self.host, spec)

    def __deepcopy__(self, memo):
        """A function under the memo's key `GpuTensor` makes the copies instead."""
        if GpuTensor in memo:
            return memo[GpuTensor](self)
        copy = self.detach().clone()
        if isinstance(self, torch.nn.Parameter):
            return torch.nn.Parameter(copy, self.requires_grad)
        return copy.requires_grad_(self.requires_grad)

    def tolist(self):
        wait_for_device("tolist")
        return self.host.tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        wait_for_device("numpy")
        return self.host.detach().clone().numpy()


class GpuMode(TorchDispatchMode):
    """Also catches the operators that make a GPU tensor out of none."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return _dispatch(operator, args, kwargs or {})

    @classmethod
    def _should_skip_dynamo(cls):
        return False


def _dispatch(operator, args, kwargs):
    tensors, target = [], kwargs.get("device")
    _map(tensors.append, (args, kwargs))
    on_host = [tensor for tensor in tensors if type(tensor) is not GpuTensor]
    from_gpu = len(on_host) < len(tensors)
    to_gpu = from_gpu if target is None else target.type == "cuda"
    if torch.is_inference_mode_enabled() and operator.has_kernel_for_dispatch_key(COMPOSITE):
        with GpuMode():  # otherwise autograd would have decomposed it
            return operator._op_dk(COMPOSITE, *args, **kwargs)
    if not (from_gpu or to_gpu):
        return operator(*args, **kwargs)
    rules.check(operator, args, kwargs, on_host)
    result = _run_on_host(operator, args, kwargs)
    return _as_on_gpu(result, operator, args, kwargs, tensors) if to_gpu else result


def _run_on_host(operator, args, kwargs):
    # A captured kernel keeps the value that a host scalar had at the time.
    unwrap = _host_or_copy if Graph.capturing else _host
    args, kwargs = _map(unwrap, (args, kwargs))
    if kwargs.get("device") is not None:
        kwargs["device"] = CPU
    with torch._C._DisableAutocast():
        result = operator(*args, **kwargs)
    if Graph.capturing and not _is_view(operator):
        outputs = None if operator._schema.is_mutable else result
        Graph.capturing.operations.append((operator, args, kwargs, outputs))
    return result


def _as_on_gpu(result, operator, args, kwargs, tensors):
    if torch.Tag.inplace_view in operator.tags:
        return return_and_correct_aliasing(operator, args, kwargs, args[0])
    if operator._schema.is_mutable:
        given = {id(_host(tensor)): tensor for tensor in tensors}
        return _map(lambda host: given[id(host)] if id(host) in given else GpuTensor(host), result)
    if _is_view(operator) and args[0].is_inference() != torch.is_inference_mode_enabled():
        with torch.inference_mode(args[0].is_inference()):
            return _map(GpuTensor, result)
    return _map(GpuTensor, result)


def _is_view(operator):
    return operator.is_view or operator._opname == "_unsafe_view"


def _host(tensor):
    return tensor.host if type(tensor) is GpuTensor else tensor


def _host_or_copy(tensor):
    return tensor.host if type(tensor) is GpuTensor else tensor.clone()


def _map(function, value):
    """As torch's `tree_map_only(Tensor, ...)`, which would take most of each operator's time."""
    kind = type(value)
    if kind is tuple or kind is list:
        return kind([_map(function, part) for part in value])
    if kind is dict:
        return {key: _map(function, part) for key, part in value.items()}
    return function(value) if isinstance(value, torch.Tensor) else value
