"""Weights on disk: safetensors with a JSON header. Nothing is ever unpickled."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from trajsim._util import checksums
from trajsim._util.errors import InputError, check_format
from trajsim._util.files import is_empty, write_atomically

FORMAT = 2  # 1 had no checksums
RESUME_FILE = "resume.safetensors"


def write_tensors(path: Path, tensors: dict[str, Tensor], header: dict[str, Any]) -> None:
    """Write tensors and a JSON header atomically, with checksums of both."""
    tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    sealed = checksums.seal({**header, "format": FORMAT, "tensors": _checksum(tensors)})
    write_atomically(path, save(tensors, {"trajsim": json.dumps(sealed)}))


def read_tensors(path: Path, what: str = "checkpoint") -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Read and verify a `write_tensors` file: (tensors, header). `what` names it in errors."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["trajsim"])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        version = header["format"]
        if version in (1, FORMAT):
            header = checksums.unseal(header, path, required=version == FORMAT)
        if version == FORMAT:
            checksums.verify(path, _checksum(tensors), header.pop("tensors"))
    except FileNotFoundError:
        raise InputError(f"no {what} at {path}") from None
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is not a trajsim {what}, or is damaged") from error
    if header.pop("format") != 1:
        check_format(path, version, FORMAT)
    return tensors, header


def _checksum(tensors: dict[str, Tensor]) -> str:
    described = {f"{name} {t.dtype} {list(t.shape)}": t for name, t in tensors.items()}
    # As bytes, since NumPy lacks some of torch's types.
    return checksums.of_arrays(
        {name: tensor.flatten().view(torch.uint8).numpy() for name, tensor in described.items()}
    )


def load_weights(module: nn.Module, tensors: dict[str, Tensor], path: Path) -> None:
    """Load a state dict read from `path`. Raises InputError if it is not finite or does not fit."""
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path}: some weights are not finite")
    try:
        module.load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(f"{path}: the weights do not fit the model that it names") from error


def check_training_folder(out: Path, resume: bool) -> None:
    """Require `out` to hold a training if `resume` is set, and else to be empty or absent."""
    if resume and not (out / RESUME_FILE).exists():
        raise InputError(f"{out} holds no training to resume")
    if not resume and out.exists() and not is_empty(out):
        raise InputError(f"{out} is not empty; add --resume to go on there, or choose another")


def store_training(
    out: Path,
    run: dict[str, Any],
    progress: dict[str, Any],
    module: nn.Module,
    optimiser: torch.optim.Optimizer,
) -> None:
    """Save the state that a training resumes from.

    Args:
        out: The training's folder, in which `RESUME_FILE` is written.
        run: The training's settings as JSON values, which `restore_training` compares.
        progress: JSON values that `restore_training` returns.
        module: The model, whose state dict is saved.
        optimiser: Its per-parameter state is saved, but not its hyperparameters.
    """
    tensors = {f"model/{name}": tensor for name, tensor in module.state_dict().items()}
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": tensor for name, tensor in moments.items()}
    write_tensors(out / RESUME_FILE, tensors, {"run": run, "progress": progress})


def restore_training(
    out: Path, run: dict[str, Any], module: nn.Module, optimiser: torch.optim.Optimizer
) -> dict[str, Any]:
    """Put back what `store_training` kept, and return its progress. `run` must be the same."""
    tensors, header = read_tensors(out / RESUME_FILE)
    for key, value in json.loads(json.dumps(run)).items():
        if _without_none(stored := header.get("run", {}).get(key)) != _without_none(value):
            raise InputError(f"{out} was trained with {key} {stored}, not {value}")
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        owner, _, name = key.partition("/")
        groups.setdefault(owner, {})[name] = tensor
    load_weights(module, groups.pop("model"), out / RESUME_FILE)
    moments = {int(index): group for index, group in groups.items()}
    optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
    return header["progress"]


def _without_none(value: Any) -> Any:
    """A dict less its None values, so that a None setting equals one that was not stored."""
    return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else value
