"""Engine, predictor and observation as one step, which every interface is an adapter on."""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, NamedTuple, Self, TypeVar

import torch
from torch import Tensor

from trajsim.engine.accelerate import Compiler, Compiling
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
        compile: Compiling = False,
        driver: Predictor | None = None,
        single: bool = False,
    ) -> None:
        """`single` promises a batch of one, which compiles to faster code."""
        self.engine, self.view, self.parts = engine, view, Parts(engine, view)
        self.forecaster = None if predictor is None else Forecaster(engine, predictor)
        self.driver = None if driver is None else Driver(engine, driver)
        self.step_unchecked: Callable[..., Any] = self._step
        self._bind(partial)
        if compile:
            self.compile(single, compile)

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def compile(self, single: bool = False, how: Compiling = "if possible") -> None:
        """Each part is compiled when it is first used."""
        compiler = Compiler(how, self.engine.device, single)
        self._bind(compiler.compile)
        models = [each for each in (self.forecaster, self.driver) if each]
        for each in models:
            each.compile(compiler)
        if all(each.predictor.capturable for each in models):
            self.step_unchecked = compiler.capture(self._step)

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

    def step(
        self, moment: Moment, action: Tensor, restart: Tensor | None = None
    ) -> tuple[Moment, Transition, View]:
        """Environments marked in `restart` (B,) begin a new episode instead, with no reward."""
        result, driver_faults, forecast_faults = self.step_unchecked(moment, action, restart)
        if self.driver:
            self.driver.check(driver_faults)
        if self.forecaster:
            self.forecaster.check(forecast_faults)
        return result

    def _step(
        self, moment: Moment, action: Tensor, restart: Tensor | None
    ) -> tuple[tuple[Moment, Transition, View], Tensor | None, Tensor | None]:
        """The part of `step` that reads no values; and the faults of driver and forecaster."""
        state, driver_faults = moment.state, None
        if self.driver:
            state, driver_faults = self.driver.steer_unchecked(state)
        if not self.forecaster:
            state, transition, view = self.move_and_look(state, action, restart)
            return (Moment(state, None), transition, view), driver_faults, None
        state, transition = self.move(state, action, restart)
        memory, forecast_faults = self.forecaster.refresh_unchecked(state, moment.memory)
        result = Moment(state, memory), transition, self.look(state, memory)
        return result, driver_faults, forecast_faults

    def _bind(self, bind: Callable[..., Any]) -> None:
        self.move, self.look, self.move_and_look, self.renew = (
            bind(part, self.parts)
            for part in (Parts.move, Parts.look, Parts.move_and_look, Parts.renew)
        )


def as_it_is(observation: Observation) -> Observation:
    return observation


def _plain(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)
