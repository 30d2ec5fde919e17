"""Predictors with nothing to learn."""

import math

import torch
from torch import Tensor

from trajsim._util.vectors import rotate
from trajsim.datatypes.forecast import Forecast, History, extrapolate, last_move
from trajsim.interfaces.predictor import Predictor

HEADING_NOISE = 25.0  # degrees


class ConstantVelocity(Predictor):
    """Continues the last observed step."""

    name = "constant-velocity"
    capturable = True

    def predict(self, history: History, steps: int, samples: int) -> Forecast:
        move = last_move(history.position, history.seen)
        return Forecast.certain(extrapolate(_now(history), move, _ahead(history, steps)), history)


class SampledConstantVelocity(Predictor):
    """Constant velocity, turned by a random angle for each agent in each future but the first."""

    name = "constant-velocity-sampled"
    capturable = True

    def predict(self, history: History, steps: int, samples: int) -> Forecast:
        angle = history.normal(samples).transpose(1, 2) * math.radians(HEADING_NOISE)
        angle[:, 0] = 0
        move = rotate(last_move(history.position, history.seen)[:, None], angle.cos(), angle.sin())
        position = extrapolate(_now(history)[:, None], move, _ahead(history, steps))
        return Forecast.sampled(position, history, mode_first=True)


class Stationary(Predictor):
    """Everyone stays where they are."""

    name = "stationary"
    capturable = True

    def predict(self, history: History, steps: int, samples: int) -> Forecast:
        return Forecast.certain(_now(history)[:, :, None].repeat(1, 1, steps, 1), history)


class Linear(Predictor):
    """Constant acceleration: the mean over the history, applied to the last observed step."""

    name = "linear"
    capturable = True

    def predict(self, history: History, steps: int, samples: int) -> Forecast:
        moves, seen, ahead = history.displacements(), history.seen, _ahead(history, steps)
        known = (seen[..., 2:] & seen[..., 1:-1] & seen[..., :-2])[..., None]
        change = (moves.diff(dim=2) * known).sum(2) / known.sum(2).clamp(min=1)
        straight = extrapolate(_now(history), moves[:, :, -1], ahead)
        return Forecast.certain(straight + change[:, :, None] * ahead.cumsum(0)[:, None], history)


class Oracle(Predictor):
    """The recorded future of those who are in view: the ceiling for any predictor."""

    name = "oracle"
    looks_ahead = capturable = True

    def predict(self, history: History, steps: int, samples: int) -> Forecast:
        assert history.true_future is not None
        return Forecast.certain(history.true_future, history)


def _now(history: History) -> Tensor:
    return torch.where(history.valid[..., None], history.position[:, :, -1], 0)


def _ahead(history: History, steps: int) -> Tensor:
    return torch.arange(1, steps + 1, device=history.seen.device)
