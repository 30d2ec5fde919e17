"""Scoring a model on `val` as it trains, and calibrating its probabilities there."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from trajsim._util.trees import to_device
from trajsim._util.vectors import norm
from trajsim.datatypes.forecast import Forecast, miss
from trajsim.forecasting.calibration import fit_factors
from trajsim.forecasting.metrics import best_of_samples, displacement_errors
from trajsim.forecasting.windows import Batch, Windows

from .layers import mixed_precision
from .learned import LearnedPredictor

TEMPERATURES = 2 ** torch.linspace(-1, 2, 25)


class Errors(NamedTuple):
    """Best-of-K ADE on `val`, in metres."""

    criterion: float  # the mix of the other two by which weights are chosen
    scene: float
    agent: float


@dataclass(frozen=True)
class Validation:
    """The `val` windows of a training, and the scores of a model on them."""

    windows: Windows
    most: int  # windows to use
    step_weight: Tensor  # (F,) on the model's device
    in_loop: bool  # a planner needs each agent covered, and counts height as separation does

    def errors(self, model: LearnedPredictor) -> Errors:
        """Best-of-K ADE. The agent's counts as far as the model trains for it."""
        scene = agent = steps = 0.0
        for made, batch in self._forecasts(model):
            error, counted = self._summed_errors(made, batch)
            scene += float(best_of_samples(error, by_scene=True).sum())
            agent += float(best_of_samples(error, by_scene=False).sum())
            steps += float(counted.sum())
        share = 0.5 if self.in_loop else getattr(model.options, "agent_share", 0.0)
        return Errors(((1 - share) * scene + share * agent) / steps, scene / steps, agent / steps)

    def energy(self, model: LearnedPredictor) -> float:
        """The energy score in metres, which is least for samples that spread as the truth does."""
        total = steps = 0.0
        for made, batch in self._forecasts(model):
            samples = made.position[:, 1:]  # the first may be free of noise
            error = norm(samples - batch.future[:, None]) - norm(samples - samples.roll(1, 1)) / 2
            total += float(error.mean(1)[batch.scored].sum())
            steps += float(batch.scored.sum())
        return total / steps

    def temperature(self, model: LearnedPredictor) -> float:
        """The divisor of a model's logits that best foretells which future will come nearest.

        That is to each agent in a loop, and else to the whole scene.
        """
        temperatures = TEMPERATURES.to(self.step_weight.device)
        surprise = torch.zeros_like(temperatures)
        for made, batch in self._forecasts(model):
            error, counted = self._summed_errors(made, batch)
            nearest = (error if self.in_loop else error.sum(2, keepdim=True)).argmin(1)
            logits = made.weight.log().clamp(min=math.log(1e-9))[..., None] / temperatures
            chosen = logits.log_softmax(1).take_along_dim(nearest[..., None], 1)
            surprise -= (chosen * counted[..., None]).sum((0, 1))
        return float(temperatures[surprise.argmin()])

    def regions(self, model: LearnedPredictor) -> dict[str, list[float]] | None:
        """By class, the factors of the model's regions at a place of which it knows nothing."""
        unknown = copy(self.windows)
        unknown.site = None
        factors = fit_factors(model, unknown, model.task, self.step_weight.device, self.most)
        if factors is None:
            return None
        return dict(
            zip(model.task.classes, factors.double().round(decimals=4).tolist(), strict=True)
        )

    @torch.no_grad()
    def _forecasts(self, model: LearnedPredictor) -> Iterator[tuple[Forecast, Batch]]:
        device, steps = self.step_weight.device, len(self.step_weight)
        for batch in self.windows.batches(self.most):
            batch = to_device(batch, device)
            with mixed_precision(device):
                made = model.eval().predict(batch.history, steps, model.task.samples)
            yield made, batch

    def _summed_errors(self, made: Forecast, batch: Batch) -> tuple[Tensor, Tensor]:
        """Metres (B, K, N), and the sum of their steps' weights (B, N)."""
        if self.in_loop:
            error = miss(made.position - batch.future[:, None])
        else:
            error = displacement_errors(made, batch)
        counted = batch.scored * self.step_weight
        return (error * counted[:, None]).sum(-1), counted.sum(-1)
