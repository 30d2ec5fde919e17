"""Predictors with nothing to learn."""

import torch

from trajsim.predictor import Forecast, History, Predictor, extrapolate


class ConstantVelocity(Predictor):
    """Continues the last observed step."""

    capturable = True

    def predict(self, history: History, steps: int, samples: int) -> Forecast:
        now = torch.where(history.valid[..., None], history.position[:, :, -1], 0)
        ahead = torch.arange(1, steps + 1, device=now.device)
        return Forecast.certain(extrapolate(now, history.displacements()[:, :, -1], ahead), history)


class Oracle(Predictor):
    """The recorded future of those who are in view: the ceiling for any predictor."""

    looks_ahead = capturable = True

    def predict(self, history: History, steps: int, samples: int) -> Forecast:
        assert history.true_future is not None
        return Forecast.certain(history.true_future, history)
