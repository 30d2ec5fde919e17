"""What every trainable predictor has in common."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from trajsim.checked import Checked
from trajsim.data.windows import Batch
from trajsim.errors import InputError
from trajsim.predictor import History, Predictor, Task

WEIGHTS = Path(__file__).parent / "weights"
# Benchmarks with a loop's splits and whole range of scenes, whose weights can stand in for its own.
SERVES_LOOP = {"airspace": "trajair", "roundabout": "sdd-roundabout"}
VERTICAL_GAIN = 8.0  # aircraft climb far slower than they fly


@dataclass(frozen=True)
class Scales(Checked):
    """Typical lengths in the training data, in metres. Models work in multiples of them."""

    step: PositiveFloat  # moved in one step
    travel: PositiveFloat  # moved over the whole future
    extent: PositiveFloat  # from the scene's centre
    altitude: float = 0.0  # mean height, in 3-D


@dataclass(frozen=True)
class Options(Checked):
    """A model's own settings; each model extends this."""


class LearnedPredictor(Predictor, nn.Module):
    name: ClassVar[str]  # as in the registry
    Options: ClassVar[type] = Options
    gain: Tensor  # (D,) brings heights to the size of the other coordinates
    centre: Tensor  # (D,) metres

    def __init__(self, task: Task, scales: Scales, options: object) -> None:
        nn.Module.__init__(self)
        self.task, self.scales, self.options = task, scales, options
        self.trained_on: dict[str, object] = {}
        self.constant("gain", torch.tensor([1.0, 1.0, VERTICAL_GAIN][: task.dimensions]))
        self.constant(
            "centre", torch.tensor([*task.symmetry.centre, scales.altitude][: task.dimensions])
        )

    def constant(self, name: str, value: Tensor) -> None:
        """An attribute that moves between devices with the weights, but is not saved."""
        self.register_buffer(name, value, persistent=False)

    def to_steps(self, position: Tensor) -> Tensor:
        """From metres to typical steps from the centre."""
        return (position - self.centre) * (self.gain / self.scales.step)

    def to_metres(self, position: Tensor) -> Tensor:
        return position * (self.scales.step / self.gain) + self.centre

    def moves(self, history: History) -> Tensor:
        """(B, N, H - 1, D) observed displacements, in typical steps."""
        return history.displacements() * (self.gain / self.scales.step)

    def whole_tracks(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Past and future as one: (B, N, H + F, D) in typical steps, and where they are known."""
        history = batch.history
        known = torch.cat([history.seen, batch.known], 2) & history.valid[..., None]
        return self.to_steps(torch.cat([history.filled(), batch.future], 2)) * known[
            ..., None
        ], known

    def wind(self, history: History) -> Tensor:
        """(B, N, C) of about unit size."""
        return (history.context / 5)[:, None].expand(-1, history.seen.shape[1], -1)

    @classmethod
    def for_task(cls, task: Task) -> Predictor:
        from .checkpoint import load

        for trained_for in (task.name, SERVES_LOOP.get(task.name)):
            if (path := WEIGHTS / f"{cls.name}.{trained_for}.safetensors").exists():
                return load(path)
        raise InputError(
            f"{cls.name} ships no weights for {task.name}; run `trajsim train predictor "
            f"{cls.name} {task.name} --out FOLDER`, then give that folder as the predictor"
        )

    def check(self, task: Task) -> None:
        for what in ("horizon", "dimensions", "classes", "context"):
            ours, theirs = getattr(self.task, what), getattr(task, what)
            if ours != theirs:
                raise InputError(
                    f"this {self.name} checkpoint was trained for {self.task.name}, with {what} "
                    f"{ours}; {task.name} has {theirs}"
                )

    @abstractmethod
    def loss(self, batch: Batch, step_weight: Tensor, progress: float) -> Tensor:
        """A scalar to minimise, when training is `progress` of the way from 0 to 1.

        `step_weight` (F,) has mean 1, and says how much each future step matters.
        """
