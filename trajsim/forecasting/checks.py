"""Refusing forecasts whose shapes or values are wrong."""

import torch
from torch import Tensor

from trajsim._util.errors import InputError, NotFinite
from trajsim.config import registry
from trajsim.datatypes.forecast import Forecast, History
from trajsim.interfaces.predictor import Predictor

WEIGHT_TOLERANCE = 0.01  # on their sum, which half precision may have rounded
NOT_FINITE, NOT_PROBABILITIES = 1, 2  # the faults that a forecast can have


def checked_forecast(predictor: Predictor, history: History, steps: int, samples: int) -> Forecast:
    """The predictor's forecast, refused if its shapes or its values are wrong."""
    forecast = shaped_forecast(predictor, history, steps, samples)
    refuse_faults(predictor, faults_of(forecast, history.valid))
    return forecast


def shaped_forecast(predictor: Predictor, history: History, steps: int, samples: int) -> Forecast:
    """The predictor's forecast, refused if its shapes are wrong.

    This reads no values, so it can be compiled. The caller must check the forecast's `faults_of`.
    """
    name = registry.label(predictor)
    if history.given is not None and not predictor.conditional:
        raise InputError(f"{name} cannot be conditioned on future points")
    forecast = predictor.predict(history, steps, samples)
    if not isinstance(forecast, Forecast):
        raise InputError(f"{name} gave a {type(forecast).__name__}, not a trajsim.Forecast")
    scenes, agents, _, dimensions = history.position.shape
    if forecast.weight.ndim != 2 or forecast.weight.shape[0] != scenes:
        raise InputError(f"{name} gave weights {tuple(forecast.weight.shape)}, not ({scenes}, K)")
    count = forecast.weight.shape[1]
    expected = (scenes, count, agents, steps, dimensions)
    if forecast.position.shape != expected or count > samples or forecast.dt != history.dt:
        raise InputError(
            f"{name} gave positions {tuple(forecast.position.shape)} at "
            f"{forecast.dt} s; expected {expected} at {history.dt} s, with K up to {samples}"
        )
    for what, axes in (("spread", 4), ("radius", 4), ("own_weight", 3)):
        if (values := getattr(forecast, what)) is not None and values.shape != expected[:axes]:
            raise InputError(f"{name} gave a {what} {tuple(values.shape)}, not {expected[:axes]}")
    return forecast


def faults_of(forecast: Forecast, valid: Tensor) -> Tensor:
    """(B,) 0, or what is wrong with each scene. Only the agents that are valid (B, N) count."""
    weight, totals = forecast.weight.float(), forecast.position.float().sum((1, 3, 4))
    for lengths in (forecast.spread, forecast.radius):
        totals = totals if lengths is None else totals + lengths.float().sum((1, 3))
    finite = (torch.where(valid, totals, 0).sum(1) + weight.sum(1)).isfinite()
    improper = _improper(weight)
    if forecast.own_weight is not None:
        improper = improper | (_improper(forecast.own_weight.float()) & valid).any(1)
    return torch.where(finite, improper * NOT_PROBABILITIES, NOT_FINITE)


def _improper(weight: Tensor) -> Tensor:
    return (weight < 0).any(1) | ~((weight.sum(1) - 1).abs() < WEIGHT_TOLERANCE)


def refuse_faults(predictor: Predictor, faults: Tensor) -> None:
    """Raise if any scene has one of the `faults_of`. This waits for the device."""
    if not faults.any():
        return
    name = registry.label(predictor)
    if (faults == NOT_PROBABILITIES).any():
        raise InputError(f"{name} gave weights that are not probabilities which sum to 1")
    raise NotFinite(f"{name} gave a forecast or weights that are not finite")
