"""Scoring a model on `val` as it trains, and calibrating its probabilities there."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from trajsim.data.windows import Windows
from trajsim.evaluation.forecast_metrics import best_of_samples, displacement_errors
from trajsim.predictor import miss
from trajsim.tensors import to_device

from .layers import mixed_precision
from .learned import LearnedPredictor

TEMPERATURES = 2 ** torch.linspace(-1, 2, 25)


@dataclass(frozen=True)
class Validation:
    windows: Windows
    most: int  # windows to use
    step_weight: Tensor  # (F,) on the model's device
    in_loop: bool  # a planner needs each agent covered, and counts height as separation does

    def error(self, model: LearnedPredictor) -> float:
        """Best-of-K ADE in metres: the scene's, and the agent's as far as it trains for that."""
        total = steps = 0.0
        share = 0.5 if self.in_loop else getattr(model.options, "agent_share", 0.0)
        for error, counted, _ in self._errors(model):
            scene, agent = (float(best_of_samples(error, way).sum()) for way in (True, False))
            total += (1 - share) * scene + share * agent
            steps += float(counted.sum())
        return total / steps

    def temperature(self, model: LearnedPredictor) -> float:
        """What to divide its logits by, to best foretell which future will come nearest.

        That is to each agent in a loop, and else to the whole scene.
        """
        temperatures = TEMPERATURES.to(self.step_weight.device)
        surprise = torch.zeros_like(temperatures)
        for error, counted, weight in self._errors(model):
            nearest = (error if self.in_loop else error.sum(2, keepdim=True)).argmin(1)
            logits = weight.log().clamp(min=math.log(1e-9))[..., None] / temperatures
            chosen = logits.log_softmax(1).take_along_dim(nearest[..., None], 1)
            surprise -= (chosen * counted[..., None]).sum((0, 1))
        return float(temperatures[surprise.argmin()])

    @torch.no_grad()
    def _errors(self, model: LearnedPredictor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """By batch: summed errors (B, K, N), their steps' weights (B, N), probabilities (B, K)."""
        device, steps = self.step_weight.device, len(self.step_weight)
        for batch in self.windows.batches(self.most):
            batch = to_device(batch, device)
            with mixed_precision(device):
                made = model.eval().predict(batch.history, steps, model.task.samples)
            if self.in_loop:
                error = miss(made.position - batch.future[:, None])
            else:
                error = displacement_errors(made, batch)
            counted = batch.scored * self.step_weight
            yield (error * counted[:, None]).sum(-1), counted.sum(-1), made.weight
