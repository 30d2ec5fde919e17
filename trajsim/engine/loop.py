"""Engine, predictor and observation as one step, which every interface is an adapter on."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, Self, TypeVar

import torch
from torch import Tensor

from trajsim.engine.accelerate import CudaGraph, compiled
from trajsim.engine.engine import Engine
from trajsim.engine.forecasting import Driver, Forecaster
from trajsim.engine.observation import Observation
from trajsim.engine.sensing import Memory, observe
from trajsim.engine.state import State, Transition
from trajsim.predictor import Predictor
from trajsim.tensors import map_tensors, where_rows

View = TypeVar("View")


class Moment(NamedTuple):
    """All that a batch of environments needs in order to go on."""

    state: State
    memory: Memory | None


class Loop(Generic[View]):
    """It keeps no state of its own. `view` turns an Observation into what the caller wants."""

    def __init__(
        self,
        engine: Engine,
        predictor: Predictor | None,
        view: Callable[[Observation], View],
        compile: bool = False,
        driver: Predictor | None = None,
    ) -> None:
        self.engine, self.view = engine, view
        self.forecaster = None if predictor is None else Forecaster(engine, predictor)
        self.driver = None if driver is None else Driver(engine, driver)
        models = [model for model in (predictor, driver) if model is not None]
        self.move, self.look = self._move, self._look
        self.step: Callable[..., tuple[Moment, Transition, View]] = self._step
        self.restart = self._restart
        if not compile:
            return
        if not models:
            self.step = compiled(self._step, engine.device)
            self.restart = compiled(self._restart, engine.device)
        else:  # a predictor may be any code, so it stays outside
            self.move = compiled(self._move, engine.device)
            self.look = compiled(self._look, engine.device)
        if engine.device.type == "cuda" and all(model.capturable for model in models):
            self.step = CudaGraph(self.step, engine.device)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def begin(self, episode: Tensor, seed: Tensor, draws: Tensor) -> State:
        # Compiled code is specialised to its inputs' strides and aliasing, so give it plain ones.
        return map_tensors(_plain, self.engine.reset(episode, seed, draws))

    def reset(self, episode: Tensor, seed: Tensor, draws: Tensor) -> tuple[Moment, View]:
        state = self.begin(episode, seed, draws)
        memory = self.forecaster.refresh(state, None) if self.forecaster else None
        return Moment(state, memory), self._look(state, memory)

    def _step(
        self, moment: Moment, action: Tensor, restart: Tensor | None = None
    ) -> tuple[Moment, Transition, View]:
        """Environments marked in `restart` (B,) begin a new episode instead, with no reward."""
        state = self.driver.steer(moment.state) if self.driver else moment.state
        state, transition = self.move(state, action, restart)
        memory = self.forecaster.refresh(state, moment.memory) if self.forecaster else None
        return Moment(state, memory), transition, self.look(state, memory)

    def _restart(self, moment: Moment, restart: Tensor) -> tuple[Moment, View]:
        """Begin a new episode in the environments marked (B,), and leave the others as they are."""
        state = where_rows(restart, self.engine.restart(moment.state), moment.state)
        memory = self.forecaster.refresh(state, moment.memory, restart) if self.forecaster else None
        return Moment(state, memory), self.look(state, memory)

    def _move(
        self, state: State, action: Tensor, restart: Tensor | None
    ) -> tuple[State, Transition]:
        moved, transition = self.engine.step(state, action)
        if restart is None:
            return moved, transition
        idle = self.engine.idle(transition)
        return where_rows(restart, (self.engine.restart(state), idle), (moved, transition))

    def _look(self, state: State, memory: Memory | None) -> View:
        return self.view(observe(self.engine, state, memory))


def _plain(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)
