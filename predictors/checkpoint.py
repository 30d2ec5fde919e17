"""Checkpoints: one safetensors file, whose header says what the weights are for."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.torch import save as serialise
from torch import Tensor

from trajsim import registry
from trajsim.checked import Checked, parse
from trajsim.errors import InputError
from trajsim.files import write_atomically
from trajsim.predictor import Task

from .learned import LearnedPredictor, Scales

FORMAT = 1
FILE_NAME = "predictor.safetensors"


@dataclass(frozen=True)
class Header(Checked):
    format: int
    model: str
    unit: Literal["m"]
    task: Task
    scales: Scales
    options: dict[str, Any]
    trained_on: dict[str, Any]


def find_model(name: str) -> type[LearnedPredictor]:
    model = registry.find("model", name, registry.PREDICTORS)
    if not (isinstance(model, type) and issubclass(model, LearnedPredictor)):
        raise InputError(f"{name} has nothing to train")
    return model


def save(model: LearnedPredictor, path: Path) -> None:
    options = vars(model.options)
    header = Header(FORMAT, model.name, "m", model.task, model.scales, options, model.trained_on)
    fields = TypeAdapter(Header).dump_python(header, mode="json")
    fields["task"] = dict(zip(Task._fields, fields["task"], strict=True))
    write_tensors(path, model.state_dict(), fields)


def load(path: Path) -> LearnedPredictor:
    """From a checkpoint file, or the folder that training wrote."""
    path = path / FILE_NAME if path.is_dir() else path
    tensors, fields = read_tensors(path)
    header = parse(Header, fields, path)
    if header.model not in registry.PREDICTORS:  # a file must not choose which code is imported
        raise InputError(f"{path}: holds weights for {header.model!r}, which is not a known model")
    kind = find_model(header.model)
    with torch.random.fork_rng(devices=[]):  # loading leaves the user's random numbers alone
        model = kind(header.task, header.scales, parse(kind.Options, header.options, path))
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(f"{path}: the weights do not fit a {header.model} model") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path}: some weights are not finite")
    model.trained_on = header.trained_on
    return model.eval()


def write_tensors(path: Path, tensors: dict[str, Tensor], fields: dict[str, Any]) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(path, serialise(tensors, {"trajsim": json.dumps({**fields, "format": FORMAT})}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, "pt") as file:
            fields = json.loads(file.metadata()["trajsim"])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        version = fields["format"]
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a trajsim checkpoint, or is damaged") from error
    if version != FORMAT:
        raise InputError(f"{path} has format {version}; this trajsim reads {FORMAT}, so upgrade it")
    return tensors, fields
