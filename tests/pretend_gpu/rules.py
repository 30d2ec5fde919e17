"""What CUDA refuses, and what makes the host wait for it."""

import torch

from pretend_gpu.graphs import wait_for_device

READ_VALUES = {
    *("_local_scalar_dense", "equal", "allclose", "nonzero", "masked_select", "bincount", "histc"),
    *("_unique", "_unique2", "unique_dim", "unique_consecutive"),
    *("_linalg_check_errors", "linalg_eigh", "_linalg_eigh", "_linalg_svd"),
}
INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
MATRIX_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "mv", "dot", "addmv"}
# Pointwise operators take a CPU tensor with no axes as a number. These are the exceptions.
TAKE_HOST_SCALARS = {
    *("where", "fill", "fill_", "masked_fill", "masked_fill_", "index_fill", "index_fill_"),
    *("_foreach_add_", "_foreach_mul_"),
}
REFUSE_HOST_SCALARS = {"clamp", "clamp_", "clamp_min", "clamp_max", "addcdiv"}


def check(operator, args, kwargs, on_host):
    """Raise as CUDA would. `on_host` lists those of the tensor arguments that are on the CPU."""
    name = operator._opname
    if kwargs.get("generator") is not None:
        raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
    if name in MATRIX_PRODUCTS and not args[-1].is_floating_point():
        raise RuntimeError(f'"{name}_cuda" not implemented for {args[-1].dtype}')
    if on_host and not _may_mix_devices(operator, args, kwargs, on_host):
        raise RuntimeError(f"Expected all tensors to be on the same device ({operator})")
    if _waits(operator, args, kwargs, on_host):
        wait_for_device(operator)


def _may_mix_devices(operator, args, kwargs, on_host):
    name = operator._opname
    if name == "copy_" or name.endswith("_like") or kwargs.get("device") is not None:
        return True
    if name in INDEXING:  # indices may be on the host, and so may a single value
        return args[0].is_cuda and (len(args) < 3 or args[2].is_cuda or not args[2].ndim)
    if name == "cat":
        return all(tensor.shape == (0,) for tensor in on_host)
    if name.endswith("_") and not name.startswith("_") and not args[0].is_cuda:
        return False
    pointwise = torch.Tag.pointwise in operator.tags and name not in REFUSE_HOST_SCALARS
    return (pointwise or name in TAKE_HOST_SCALARS) and not any(t.ndim for t in on_host)


def _waits(operator, args, kwargs, on_host):
    name = operator._opname
    if name == "_to_copy":
        return (kwargs.get("device") or args[0].device).type != args[0].device.type
    if name == "copy_":
        return bool(on_host)
    if name in INDEXING:
        return bool(on_host) or any(i is not None and i.dtype == torch.bool for i in args[1])
    if name == "isin":  # from this size on it sorts
        return args[1].numel() >= 10 * args[0].numel() ** 0.145
    if operator is torch.ops.aten.repeat_interleave.Tensor:
        return kwargs.get("output_size") is None
    return name in READ_VALUES
