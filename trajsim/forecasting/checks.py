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
    forecast = predictor.predict(history, steps, samples)
    name = registry.label(predictor)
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
    for what, lengths in (("spread", forecast.spread), ("radius", forecast.radius)):
        if lengths is not None and lengths.shape != expected[:-1]:
            raise InputError(f"{name} gave a {what} {tuple(lengths.shape)}, not {expected[:-1]}")
    return forecast


def faults_of(forecast: Forecast, valid: Tensor) -> Tensor:
    """(B,) 0, or what is wrong with each scene. Only the agents that are valid (B, N) count."""
    weight, totals = forecast.weight.float(), forecast.position.float().sum((1, 3, 4))
    for lengths in (forecast.spread, forecast.radius):
        totals = totals if lengths is None else totals + lengths.float().sum((1, 3))
    total = weight.sum(1)
    finite = (torch.where(valid, totals, 0).sum(1) + total).isfinite()
    improper = (weight < 0).any(1) | ((total - 1).abs() >= WEIGHT_TOLERANCE)
    return torch.where(finite, improper * NOT_PROBABILITIES, NOT_FINITE)


def refuse_faults(predictor: Predictor, faults: Tensor) -> None:
    """Raise if any scene has one of the `faults_of`. This waits for the device."""
    if not faults.any():
        return
    name = registry.label(predictor)
    if (faults == NOT_PROBABILITIES).any():
        raise InputError(f"{name} gave weights that are not probabilities which sum to 1")
    raise NotFinite(f"{name} gave a forecast or weights that are not finite")
