"""Choosing the device to work on."""

import sys
from contextlib import suppress
from functools import cache

import torch

from trajsim._util.errors import InputError


def pick_device(device: torch.device | str | None) -> torch.device:
    """The device asked for; by default CUDA if it is available, else the CPU."""
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(0, device=chosen)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device {device!r} is not available here; try 'cpu'") from error
    _keep_freed_memory()
    return chosen


def device_here(device: torch.device | str | None) -> torch.device:
    """This process's device: `pick_device`, with a GPU for each numbered Dask worker in turn."""
    chosen = pick_device(device)
    if chosen == torch.device("cuda") and (distributed := sys.modules.get("distributed")):
        with suppress(ValueError):  # not on a worker, or on one with a name
            return torch.device(
                "cuda", int(distributed.get_worker().name) % torch.cuda.device_count()
            )
    return chosen


@cache
def _keep_freed_memory() -> None:
    """Make glibc keep freed memory for the rest of the process, by freeing one large block.

    Otherwise it hands every temporary back, and page faults take half of an eager step.
    """
    torch.empty(31_000_000, dtype=torch.uint8, device="cpu")
