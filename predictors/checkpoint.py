"""Checkpoints: one safetensors file, whose header says what the weights are for."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import TypeAdapter

from trajsim._util.errors import InputError
from trajsim._util.tensor_files import load_weights, read_tensors, write_tensors
from trajsim._util.validation import Checked, parse
from trajsim.config import registry
from trajsim.interfaces.predictor import Task

from .learned import LearnedPredictor, Scales

FILE_NAME = "predictor.safetensors"


@dataclass(frozen=True)
class PredictorHeader(Checked):
    """A checkpoint's header: all that is needed to rebuild the model, and its training record."""

    model: str
    unit: Literal["m"]
    task: Task
    scales: Scales
    options: dict[str, Any]
    trained_on: dict[str, Any]


def find_model(name: str) -> type[LearnedPredictor]:
    """The class of a trainable predictor, by name. Any other predictor raises InputError."""
    model = registry.find("model", name, registry.PREDICTORS)
    if not (isinstance(model, type) and issubclass(model, LearnedPredictor)):
        raise InputError(f"{name} has nothing to train")
    return model


def save(model: LearnedPredictor, path: Path, dtype: torch.dtype = torch.float32) -> None:
    """Write a checkpoint. It loads as float32 whatever it is stored as."""
    options = vars(model.options)
    header = PredictorHeader(model.name, "m", model.task, model.scales, options, model.trained_on)
    fields = TypeAdapter(PredictorHeader).dump_python(header, mode="json")
    fields["task"] = dict(zip(Task._fields, fields["task"], strict=True))
    write_tensors(path, {name: each.to(dtype) for name, each in model.state_dict().items()}, fields)


def load(path: Path) -> LearnedPredictor:
    """Load a model from a checkpoint file, or from the folder that training wrote."""
    path = path / FILE_NAME if path.is_dir() else path
    tensors, fields = read_tensors(path)
    header = parse(PredictorHeader, fields, path)
    if header.model not in registry.PREDICTORS:  # a file must not choose which code is imported
        raise InputError(f"{path}: holds weights for {header.model!r}, which is not a known model")
    kind = find_model(header.model)
    with torch.random.fork_rng(devices=[]):  # loading leaves the user's random numbers alone
        model = kind(header.task, header.scales, parse(kind.Options, header.options, path))
    load_weights(model, tensors, path)
    model.trained_on = header.trained_on
    return model.eval()
