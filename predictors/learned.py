"""What every trainable predictor has in common."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from trajsim._compile.compiler import Compiler
from trajsim._util.errors import InputError
from trajsim._util.validation import Checked
from trajsim.config import registry
from trajsim.config.registry import OWN
from trajsim.datatypes.forecast import Forecast, History
from trajsim.forecasting.windows import Batch
from trajsim.interfaces.predictor import Predictor, Task

from .shipped import find_weights, site_of

VERTICAL_GAIN = 8.0  # aircraft climb far slower than they fly
Share = Annotated[float, Field(ge=0, le=1)]


@dataclass(frozen=True)
class Scales(Checked):
    """Typical lengths in the training data, in metres. Models work in multiples of them."""

    step: PositiveFloat  # moved in one step
    travel: PositiveFloat  # moved over the whole future
    extent: PositiveFloat  # from the scene's centre
    altitude: float = 0.0  # mean height, in 3-D


@dataclass(frozen=True)
class ModelOptions(Checked):
    """A model's own settings; each model extends this."""


class LearnedPredictor(Predictor, nn.Module):
    """The base of trainable predictors: a torch module tied to one task and its length scales."""

    name: ClassVar[str]  # as in the registry
    Options: ClassVar[type] = ModelOptions
    matches_classes = False  # true if `inherit` can take another list of classes, by name
    habits: tuple[str, ...] = ()  # options that fine-tuning takes from the recipe, not the weights
    gain: Tensor  # (D,) brings heights to the size of the other coordinates
    centre: Tensor  # (D,) metres

    def __init__(self, task: Task, scales: Scales, options: object) -> None:
        nn.Module.__init__(self)
        self.task, self.scales, self.options = task, scales, options
        self.trained_on: dict[str, Any] = {}
        self.constant("gain", torch.tensor([1.0, 1.0, VERTICAL_GAIN][: task.dimensions]))
        self.constant(
            "centre", torch.tensor([*task.symmetry.centre, scales.altitude][: task.dimensions])
        )

    def constant(self, name: str, value: Tensor) -> None:
        """Register a tensor that moves between devices with the weights, but is not saved."""
        self.register_buffer(name, value, persistent=False)

    def to_steps(self, position: Tensor) -> Tensor:
        """Convert positions from metres to typical steps from the centre."""
        return (position - self.centre) * (self.gain / self.scales.step)

    def to_metres(self, position: Tensor) -> Tensor:
        """The inverse of `to_steps`."""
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
        """(B, N, C) the wind for each agent, scaled to about unit size."""
        return (history.context / 5)[:, None].expand(-1, history.seen.shape[1], -1)

    @classmethod
    def for_task(cls, task: Task) -> Predictor:
        where = "SCENARIO_FILE" if task.name.startswith(OWN) else task.name
        command = f"`trajsim train predictor {cls.name} {where} --out FOLDER`"
        if (path := find_weights(cls.name, task)) is None:
            raise InputError(
                f"{cls.name} ships no weights for {task.name}; run {command}, then give that "
                "folder as the predictor"
            )
        model = registry.load(registry.PREDICTOR_LOADER)(path)
        try:
            return model.suited_to(task)
        except InputError as error:
            raise InputError(
                f"{cls.name} ships no weights for {task.name} ({error}). Use the predictor "
                f"constant-velocity, or run {command} and give that folder"
            ) from None

    def suited_to(self, task: Task) -> Predictor:
        """Itself, or a copy that numbers its classes as the task does."""
        ours, theirs = self.task.classes, task.classes
        if not (self.matches_classes and ours != theirs and set(theirs) <= set(ours)):
            return super().suited_to(task)
        with torch.random.fork_rng(devices=[]):
            copy = type(self)(self.task._replace(classes=theirs), self.scales, self.options)
        copy.inherit(self)
        copy.trained_on = self.trained_on
        return copy.suited_to(task)

    def check(self, task: Task) -> None:
        self.check_same(task, "horizon", "dimensions", "context")
        if self.task.symmetry.fixed_map and site_of(self.task) != site_of(task):
            raise InputError(
                f"this {self.name} checkpoint learned the map of {self.task.name}, so it is not "
                f"valid at {task.name}; fine-tune it there with `trajsim train predictor --from`"
            )
        self.check_same(task, "classes")

    def check_same(self, task: Task, *fields: str) -> None:
        """Raise InputError if the task differs from the model's own in any of these fields."""
        for what in fields:
            ours, theirs = getattr(self.task, what), getattr(task, what)
            if ours != theirs:
                advice = "; `trajsim train predictor --from` teaches it others"
                raise InputError(
                    f"this {self.name} checkpoint was trained for {self.task.name}, with {what} "
                    f"{ours}; {task.name} has {theirs}"
                    + advice
                    * (what == "classes" and self.matches_classes)
                )

    def shares_map(self, task: Task) -> bool:
        """Whether the absolute positions that it learned mean the same in that task."""
        ours, theirs = self.task.symmetry, task.symmetry
        same = site_of(self.task) == site_of(task) and ours.centre == theirs.centre
        return same and ours.fixed_map and theirs.fixed_map

    def inherit(self, source: Self) -> None:
        """Take over another's weights. Parts that only one of the two has are passed over."""
        source.check_same(self.task, "horizon", "dimensions", "context")
        try:
            self.load_state_dict(self._translated(source), strict=False)
        except RuntimeError as error:
            raise InputError(
                f"weights trained with {vars(source.options)} do not fit {vars(self.options)}"
            ) from error

    def _translated(self, source: Self) -> dict[str, Tensor]:
        """The source's weights, rearranged for this model's task."""
        source.check_same(self.task, "classes")
        return source.state_dict()

    def predict(self, history: History, steps: int, samples: int) -> Forecast:
        """Forecast, after refusing a history unlike those that the weights were trained on."""
        horizon, (observed, dimensions) = self.task.horizon, history.position.shape[2:]
        trained = horizon.observed, self.task.dimensions
        if abs(history.dt - horizon.dt) > 1e-6 or (observed, dimensions) != trained:
            raise InputError(
                f"this {self.name} checkpoint reads {horizon.observed} positions in "
                f"{self.task.dimensions}-D, {horizon.dt} s apart; it was given {observed} in "
                f"{dimensions}-D, {history.dt} s apart"
            )
        if not 0 < steps <= horizon.future:
            raise InputError(
                f"this {self.name} checkpoint forecasts 1 to {horizon.future} steps, not {steps}"
            )
        return self._predict(history, steps, samples)

    def fuse(self, compiler: Compiler) -> None:
        """Compile what is repeated at every time step, before a long training."""

    @abstractmethod
    def _predict(self, history: History, steps: int, samples: int) -> Forecast:
        """Do the work of `predict`, once its arguments are known to suit the weights."""

    @abstractmethod
    def loss(self, batch: Batch, step_weight: Tensor, progress: Tensor) -> Tensor:
        """A scalar to minimise, when training is `progress` of the way from 0 to 1.

        `step_weight` (F,) has mean 1, and says how much each future step matters.
        """
