"""Turning whatever is given as `predictor` into a Predictor."""

from pathlib import Path

import torch

from trajsim._util.errors import InputError
from trajsim.config import registry
from trajsim.config.options import PredictorLike
from trajsim.interfaces.numpy_predictor import NumpyPredictor
from trajsim.interfaces.predictor import Predictor, Task


def load_predictor(predictor: PredictorLike, task: Task, device: torch.device) -> Predictor | None:
    """A Predictor from the option `predictor`, fit for the task and on the device; or None."""
    if predictor is None or predictor == "none":
        return None
    found: object = predictor
    if isinstance(predictor, str | Path):
        found = registry.find(
            "predictor", str(predictor), registry.PREDICTORS, registry.PREDICTOR_LOADER
        )
    if isinstance(found, type) and issubclass(found, Predictor):
        found = found.for_task(task)
    if not isinstance(found, Predictor):
        if not (callable(found) or hasattr(found, "predict")):
            raise InputError(
                f"predictor {registry.label(predictor)} is not a trajsim.Predictor, a class with "
                "`predict`, or a function"
            )
        found = NumpyPredictor(found)
    found = found.suited_to(task)
    if isinstance(found, torch.nn.Module):
        found.to(device).eval()
    return found


def name_of(given: PredictorLike, loaded: Predictor | None) -> str | None:
    """The model's name, whether it was given by name, by path or as an object."""
    return None if loaded is None else getattr(loaded, "name", registry.label(given))
