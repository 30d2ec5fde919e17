"""What every trainable predictor has in common."""

from abc import abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from pydantic import PositiveFloat
from torch import Tensor, nn

from trajsim.checked import Checked
from trajsim.data.windows import Batch
from trajsim.errors import InputError
from trajsim.predictor import Predictor, Task

WEIGHTS = Path(__file__).parent / "weights"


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

    def __init__(self, task: Task, scales: Scales, options: object) -> None:
        nn.Module.__init__(self)
        self.task, self.scales, self.options = task, scales, options
        self.trained_on: dict[str, object] = {}

    @classmethod
    def for_task(cls, task: Task) -> Predictor:
        from .checkpoint import load

        path = WEIGHTS / f"{cls.name}.{task.name}.safetensors"
        if not path.exists():
            raise InputError(
                f"{cls.name} ships no weights for {task.name}; run `trajsim train predictor "
                f"{cls.name} {task.name} --out FOLDER`, then give that folder as the predictor"
            )
        return load(path)

    def check(self, task: Task) -> None:
        for what in ("horizon", "dimensions", "classes", "context"):
            ours, theirs = getattr(self.task, what), getattr(task, what)
            if ours != theirs:
                raise InputError(
                    f"this {self.name} checkpoint was trained for {self.task.name}, with {what} "
                    f"{ours}; {task.name} has {theirs}"
                )

    @abstractmethod
    def loss(self, batch: Batch, step_weight: Tensor) -> Tensor:
        """A scalar to minimise. `step_weight` (F,) has mean 1 and says which steps matter."""
