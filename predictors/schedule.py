"""How long and how hard to train, and how far a run has come."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from trajsim._util.validation import Checked, parse
from trajsim.forecasting.benchmarks import Benchmark

from . import optimisers
from .learned import LearnedPredictor, Share
from .recipes import recipe

FINE_TUNING_STEPS, FINE_TUNING_RATE = 600, 0.3  # the rate is a share of the recipe's


@dataclass(frozen=True)
class Schedule(Checked):
    """The hyperparameters of one training: its length, optimiser, augmentation and validation."""

    steps: PositiveInt = 4000
    minutes: PositiveFloat | None = None  # a budget of processor time, instead of `steps`
    batch: PositiveInt = 128
    learning_rate: PositiveFloat = 2e-3
    weight_decay: NonNegativeFloat = 0.05
    optimiser: optimisers.Name = "adamw"
    clip: PositiveFloat = 1.0  # the gradient's greatest norm
    partial: Share = 0.0  # of the first batches, with tracks only partly in view; it falls to 0
    degraded: Share = 0.0  # of scenes with lost detections, and of those with noise
    average: Share = 0.0  # keep a running mean of the weights, over about this share of the run
    validations: PositiveInt = 12  # spread evenly over the run
    validation_windows: PositiveInt = 2048
    patience: PositiveInt = 5  # validations in a row with no improvement before it stops
    options: dict[str, Any] = field(default_factory=dict)  # the model's own

    def share(self, state: "TrainingProgress") -> float:
        """How much of the run is done, from 0 to 1."""
        return state.seconds / (60 * self.minutes) if self.minutes else state.step / self.steps

    def learning_rate_at(self, share: float) -> float:
        """The learning rate at this share of the run: a warm-up, then a cosine.

        With weight averaging the cosine's second half is left out: averaging does its work better.
        """
        fall = (1 + math.cos(math.pi * share * (0.5 if self.average else 1))) / 2
        return self.learning_rate * min(1.0, 0.02 + share / 0.03) * fall


@dataclass
class TrainingProgress:
    """How far a training has come, and its best validation. It is saved for resuming."""

    step: int = 0
    validations: int = 0
    best_step: int = 0
    since_best: int = 0  # validations
    best_error: float = math.inf  # metres, on `val`
    first_error: float | None = None  # of the weights that fine-tuning started from
    seconds: float = 0.0  # of processor time, without validation
    curve: list[dict[str, float]] = field(default_factory=list)  # each validation's step and errors


def plan(
    model: str,
    benchmark: Benchmark,
    start: LearnedPredictor | None,
    changes: Mapping[str, Any],
    begun: Mapping[str, Any] | None = None,
) -> Schedule:
    """The recipe, with the user's changes. Fine-tuning keeps the size of what it starts from.

    A run that is resumed keeps the schedule that it has `begun` with, whatever the recipe is now.
    """
    role = ["loop"] if benchmark.planning_horizon else []
    settings = recipe(model, *role, benchmark.family)
    if begun:
        settings = dict(begun)
        settings |= settings.pop("options")
    elif start:
        kept = {
            name: value for name, value in vars(start.options).items() if name not in start.habits
        }
        rate = FINE_TUNING_RATE * settings.get("learning_rate", Schedule.learning_rate)
        settings |= kept | {"steps": FINE_TUNING_STEPS, "learning_rate": rate}
    settings |= changes
    ours = {name: settings.pop(name) for name in vars(Schedule()) if name in settings}
    return parse(Schedule, {**ours, "options": settings}, "training settings")
