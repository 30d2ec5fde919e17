"""Predictors written in NumPy for one scene: a function, or a class with `predict`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from trajsim._util.errors import InputError
from trajsim._util.trees import to_numpy
from trajsim.config import registry
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.forecast import Forecast, History, last_move
from trajsim.interfaces.predictor import Predictor, Task


class Tracks(NamedTuple):
    """A NumPy predictor's input: one scene's N agents, in the world frame.

    In a loop the robot is the last.
    """

    id: Array  # (N,)
    kind: Array  # (N,) class names
    position: Array  # (N, D) metres, at present
    velocity: Array  # (N, D) m/s since each was last seen; 0 for a newcomer
    history: Array  # (N, H, D) metres, `dt` apart and oldest first; NaN where unseen
    wind: Array  # (2,) m/s in the air, else (0,)
    dt: float
    time: Array  # (F,) seconds from now, to forecast at
    samples: int  # the most futures to give
    rng: np.random.Generator


class NumpyPredictor(Predictor):
    """A Predictor from a NumPy function of Tracks, or from a class with `predict`.

    With a class, each episode has an object of its own, as does each window of a benchmark.
    """

    def __init__(self, given: Any) -> None:
        self.given, self.stateful = given, hasattr(given, "predict")
        self.name = self.__name__ = registry.label(given)
        self.objects: dict[int, Any] = {}  # by environment
        self.futures: int | None = None

    def check(self, task: Task) -> None:
        self.names = np.array(task.classes)

    def predict(self, history: History, steps: int, samples: int) -> Forecast:
        seen: Any = to_numpy(history)
        velocity = to_numpy(last_move(history.position, history.seen)) / history.dt
        time, parts = np.arange(1, steps + 1) * history.dt, []
        for row, key in enumerate(seen.key.tolist()):
            who = row, np.flatnonzero(seen.valid[row])
            past = np.where(seen.seen[who][..., None], seen.position[who], np.nan)
            agents = seen.id[who], self.names[seen.kind[who]], past[:, -1], velocity[who], past
            rest = seen.context[row], history.dt, time, samples, np.random.default_rng(key)
            made = self._function(seen, row)(Tracks(*agents, *rest))
            futures, weight = self._checked(made, (len(past), steps, past.shape[-1]))
            padded = np.zeros((len(weight), seen.id.shape[1], *futures.shape[2:]), np.float32)
            padded[:, who[1]] = futures
            parts.append((padded, weight))
        position, weights = (
            torch.from_numpy(np.stack(part)).to(history.position)
            for part in zip(*parts, strict=True)
        )
        return Forecast(position, weights, history.valid, history.dt)

    def _function(self, seen: Any, row: int) -> Callable[[Tracks], Any]:
        if not self.stateful:
            return self.given
        if seen.environment is None:
            return registry.fresh(self.given).predict
        environment = int(seen.environment[row])
        if seen.step[row] == 0:
            self.objects[environment] = registry.fresh(self.given)
        return self.objects[environment].predict

    def _checked(self, made: Any, shape: tuple[int, int, int]) -> tuple[Array, Array]:
        futures, weight = made if isinstance(made, tuple) else (made, None)
        futures = np.array(futures, np.float32, ndmin=4)
        weight = np.full(len(futures), 1 / len(futures)) if weight is None else np.asarray(weight)
        self.futures = self.futures or len(futures)
        if futures.shape != (self.futures, *shape) or weight.shape != (self.futures,):
            raise InputError(
                f"{self.name} gave futures {futures.shape} and weights {weight.shape}; expected "
                f"(N, F, D) = {shape}, or K of those with the same K each time"
            )
        return futures, weight
