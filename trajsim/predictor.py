"""The Predictor interface: histories in, joint futures out."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from trajsim import registry
from trajsim.engine import noise
from trajsim.errors import InputError, NotFinite
from trajsim.settings import Horizon, Symmetry
from trajsim.tensors import norm

HEIGHT_GAIN = 5.0  # aircraft keep five times as far apart across as they do in height
WEIGHT_TOLERANCE = 0.01  # on their sum, which half precision may have rounded
NOT_FINITE, NOT_PROBABILITIES = 1, 2  # the faults that a forecast can have


class History(NamedTuple):
    """What is known of N agents in each of B scenes. Masked slots may hold anything, even NaN."""

    position: Tensor  # (B, N, H, D) metres, world frame, oldest first; the last is the present
    seen: Tensor  # (B, N, H) bool; a slot holds an agent if it is seen at present
    id: Tensor  # (B, N)
    kind: Tensor  # (B, N) index into the scenario's classes
    context: Tensor  # (B, C): the wind in m/s in the air, else C = 0
    key: Tensor  # (B,) for `trajsim.engine.noise`, so that sampling is reproducible
    dt: float  # seconds between steps
    true_future: Tensor | None = None  # (B, N, F, D), only for predictors that look ahead
    environment: Tensor | None = None  # (B,) in a loop: which environment each scene is of
    step: Tensor | None = None  # (B,) in a loop: how far into its episode

    @property
    def valid(self) -> Tensor:
        """(B, N) which slots hold an agent."""
        return self.seen[..., -1]

    def normal(self, *shape: int) -> Tensor:
        """(B, N, *shape) noise. An agent's draws do not depend on its slot or on the batch."""
        return noise.normal(noise.mix(self.key[:, None], self.id.long()), *shape)

    def filled(self) -> Tensor:
        """(B, N, H, D) positions in which each unseen step repeats the next; empty slots are 0."""
        count = self.seen.shape[-1]
        steps = torch.arange(count, device=self.seen.device)
        next_seen = torch.where(self.seen, steps, count - 1).flip(-1).cummin(-1).values.flip(-1)
        position = self.position.gather(2, next_seen[..., None].expand_as(self.position))
        return torch.where(self.valid[..., None, None], position, 0)

    def displacements(self) -> Tensor:
        """(B, N, H - 1, D) metres moved in each step; 0 unless both of its ends were seen."""
        both = self.seen[..., 1:] & self.seen[..., :-1] & self.valid[..., None]
        return torch.where(both[..., None], self.position.diff(dim=2), 0)


class Forecast(NamedTuple):
    """K joint futures of N agents. Sample k is one consistent future of the whole scene."""

    position: Tensor  # (B, K, N, F, D) metres, world frame; step f is (f + 1) dt after its making
    weight: Tensor  # (B, K), sums to 1
    valid: Tensor  # (B, N)
    dt: float  # seconds between future steps
    # (B, K, N, F, P, D) metres, from pattern models: the P steps foreseen before each future step
    patterns: Tensor | None = None
    # (B, K, N, F) metres, from models that know when they are unsure: the `miss` to expect of this
    # future if it is the agent's nearest. Only proportions matter; calibration sets the scale.
    spread: Tensor | None = None
    # (B, K, N, F) metres, set by calibration: 9 times in 10 the truth is this near to some future
    radius: Tensor | None = None

    @property
    def sub_goals(self) -> Tensor | None:
        """(B, K, N, F, D) where each pattern ends."""
        return None if self.patterns is None else self.patterns[..., -1, :]

    @classmethod
    def certain(cls, position: Tensor, history: History) -> "Forecast":
        """A single future, from (B, N, F, D) positions."""
        return cls.sampled(position[:, None], history)

    @classmethod
    def sampled(cls, position: Tensor, history: History, mode_first: bool = False) -> "Forecast":
        """Equally likely futures, from (B, K, N, F, D) positions.

        With `mode_first`, the first is free of noise, and weighs a trifle more: the likeliest.
        """
        weight = position.new_ones(position.shape[:2])
        weight[:, 0] += 1e-3 * mode_first
        return cls(position, weight / weight.sum(1, keepdim=True), history.valid, history.dt)


class Task(NamedTuple):
    """What a predictor is asked to do: serve a scenario's loop, or a benchmark."""

    name: str
    horizon: Horizon
    dimensions: int
    classes: tuple[str, ...]
    context: int  # C
    samples: int  # K
    symmetry: Symmetry


class Predictor(ABC):
    """Forecasts padded batches of scenes. It keeps no state between calls."""

    looks_ahead = False  # if true it is given `History.true_future`, and every output says so
    capturable = False  # true if it never waits for the GPU, so that it can be in a CUDA graph

    @classmethod
    def for_task(cls, task: Task) -> "Predictor":
        """Called when the predictor is given by name; a learned one loads its weights here."""
        return cls()

    def is_built_in(self) -> bool:
        """Whether its code is all trajsim's, so that what is derived from it can be cached."""
        return type(self).__module__.startswith("trajsim.predictors.")

    def check(self, task: Task) -> None:  # noqa: B027
        """Raise InputError if this predictor cannot serve the task."""

    def suited_to(self, task: Task) -> "Predictor":
        """What will serve the task: itself once checked, unless it has to adapt."""
        self.check(task)
        return self

    @abstractmethod
    def predict(self, history: History, steps: int, samples: int) -> Forecast:
        """`steps` future steps, as `samples` futures or fewer."""


PredictorLike = Any  # None, a name, a path, a Predictor or its class, a NumPy class, or a function


def load_predictor(predictor: PredictorLike, task: Task, device: torch.device) -> Predictor | None:
    if predictor is None or predictor == "none":
        return None
    found: object = predictor
    if isinstance(predictor, str | Path):
        found = registry.find(
            "predictor", str(predictor), registry.PREDICTORS, registry.PREDICTOR_LOADER
        )
    if isinstance(found, type) and issubclass(found, Predictor):
        found = found.for_task(task)
    if not isinstance(found, Predictor):
        if not (callable(found) or hasattr(found, "predict")):
            raise InputError(
                f"predictor {registry.label(predictor)} is not a trajsim.Predictor, a class with "
                "`predict`, or a function"
            )
        from trajsim.plain_predictor import PlainPredictor

        found = PlainPredictor(found)
    found = found.suited_to(task)
    if isinstance(found, torch.nn.Module):
        found.to(device).eval()
    return found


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


def miss(offset: Tensor) -> Tensor:
    """(..., D) to (...) metres: the size of the least disc, or upright cylinder, that holds it."""
    if offset.shape[-1] == 2:
        return norm(offset)
    return torch.maximum(norm(offset), HEIGHT_GAIN * offset[..., 2].abs())


def last_move(position: Tensor, seen: Tensor) -> Tensor:
    """(..., H, D) to (..., D) metres a step, from the latest earlier sighting to the present."""
    count = seen.shape[-1]
    number = torch.arange(1, count, device=seen.device)
    latest = (seen[..., :-1] * number).amax(-1, keepdim=True)  # counted from 1; 0 is never
    earlier = position.take_along_dim((latest - 1).clamp(min=0)[..., None], -2)[..., 0, :]
    move = (position[..., -1, :] - earlier) / (count - latest)
    return torch.where((latest > 0) & seen[..., -1:], move, 0)


def extrapolate(position: Tensor, velocity: Tensor, seconds: Tensor) -> Tensor:
    """Constant velocity: (..., D) and (..., D) to (..., F, D), at `seconds` (..., F) from now."""
    return position[..., None, :] + velocity[..., None, :] * seconds[..., None]


def continue_after_end(position: Tensor, present: Tensor) -> Tensor:
    """(..., 2 + F, D) from the step before now on, to (..., F, D): an ended track goes straight."""
    steps = torch.arange(position.shape[-2], device=position.device)
    last = (present * steps).amax(-1, keepdim=True).clamp(min=1)
    index = last[..., None].expand(*last.shape, position.shape[-1])
    end = position.gather(-2, index)
    step = (end - position.gather(-2, index - 1)) * present.gather(-1, last - 1)[..., None]
    onward = end + step * (steps - last)[..., None]
    return torch.where(present[..., None], position, onward)[..., 2:, :]


def name_of(given: PredictorLike, loaded: Predictor | None) -> str | None:
    """The model's name, whether it was given by name, by path or as an object."""
    return None if loaded is None else getattr(loaded, "name", registry.label(given))
