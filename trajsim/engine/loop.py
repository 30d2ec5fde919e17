"""Engine, predictor and observation as one step, which every interface is an adapter on."""

from collections.abc import Callable
from functools import partial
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
from trajsim.tensors import map_tensors, put_rows, take_rows, where_rows

View = TypeVar("View")


class Moment(NamedTuple):
    """All that a batch of environments needs in order to go on."""

    state: State
    memory: Memory | None


class Parts(Generic[View]):
    """The parts of a step that hold no predictor, and so can always be compiled."""

    def __init__(self, engine: Engine, view: Callable[[Observation], View]) -> None:
        self.engine, self.view = engine, view

    def move(
        self, state: State, action: Tensor, restart: Tensor | None
    ) -> tuple[State, Transition]:
        moved, transition = self.engine.step(state, action)
        if restart is None:
            return moved, transition
        idle = self.engine.idle(transition)
        return self.renew(moved, restart), where_rows(restart, idle, transition)

    def look(self, state: State, memory: Memory | None) -> View:
        return self.view(observe(self.engine, state, memory))

    def move_and_look(
        self, state: State, action: Tensor, restart: Tensor | None
    ) -> tuple[State, Transition, View]:
        state, transition = self.move(state, action, restart)
        return state, transition, self.look(state, None)

    def renew(self, state: State, restart: Tensor) -> State:
        if torch.compiler.is_compiling() or not restart.is_cpu:  # these need fixed shapes
            return where_rows(restart, self.engine.restart(state), state)
        rows = restart.nonzero()[:, 0]
        return put_rows(state, rows, self.engine.restart(take_rows(state, rows)))


class Loop(Generic[View]):
    """It keeps no state of its own. `view` turns an Observation into what the caller wants."""

    def __init__(
        self,
        engine: Engine,
        predictor: Predictor | None,
        view: Callable[[Observation], View],
        compile: bool = False,
        driver: Predictor | None = None,
        single: bool = False,
    ) -> None:
        """`single` promises a batch of one, which compiles to faster code."""
        self.engine, self.view, self.parts = engine, view, Parts(engine, view)
        self.forecaster = None if predictor is None else Forecaster(engine, predictor)
        self.driver = None if driver is None else Driver(engine, driver)
        self.step: Callable[..., tuple[Moment, Transition, View]] = self._step
        self._bind(partial)
        if compile:
            self.compile(single)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def compile(self, single: bool = False) -> None:
        """Each part is compiled when it is first used."""
        bind = partial(compiled, device=self.engine.device, single=single)
        self._bind(bind)
        models = [each for each in (self.forecaster, self.driver) if each]
        for each in models:
            each.compile(bind)
        if self.engine.device.type == "cuda" and all(m.predictor.capturable for m in models):
            self.step = CudaGraph(self._step, self.engine.device)

    def begin(self, episode: Tensor, seed: Tensor, draws: Tensor) -> State:
        # Compiled code is specialised to its inputs' strides and aliasing, so give it plain ones.
        return map_tensors(_plain, self.engine.reset(episode, seed, draws))

    def reset(self, episode: Tensor, seed: Tensor, draws: Tensor) -> tuple[Moment, View]:
        state = self.begin(episode, seed, draws)
        memory = self.forecaster.refresh(state, None) if self.forecaster else None
        return Moment(state, memory), self.parts.look(state, memory)

    def restart(self, moment: Moment, restart: Tensor) -> tuple[Moment, View]:
        """Begin a new episode in the environments marked (B,), and leave the others as they are."""
        state = self.renew(moment.state, restart)
        memory = self.forecaster.refresh(state, moment.memory, restart) if self.forecaster else None
        return Moment(state, memory), self.look(state, memory)

    def _step(
        self, moment: Moment, action: Tensor, restart: Tensor | None = None
    ) -> tuple[Moment, Transition, View]:
        """Environments marked in `restart` (B,) begin a new episode instead, with no reward."""
        state = self.driver.steer(moment.state) if self.driver else moment.state
        if not self.forecaster:
            state, transition, view = self.move_and_look(state, action, restart)
            return Moment(state, None), transition, view
        state, transition = self.move(state, action, restart)
        memory = self.forecaster.refresh(state, moment.memory)
        return Moment(state, memory), transition, self.look(state, memory)

    def _bind(self, bind: Callable[..., Any]) -> None:
        self.move, self.look, self.move_and_look, self.renew = (
            bind(part, self.parts)
            for part in (Parts.move, Parts.look, Parts.move_and_look, Parts.renew)
        )


def as_it_is(observation: Observation) -> Observation:
    return observation


def _plain(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)
