"""Running predictors inside the loop: one forecasts for the robot, and one may drive the others."""

from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from trajsim.engine import noise, sensing
from trajsim.engine.engine import Engine
from trajsim.engine.sensing import Memory
from trajsim.engine.sensor import perceive, truth
from trajsim.engine.state import State
from trajsim.engine.traffic import Steered
from trajsim.predictor import Forecast, History, Predictor, checked_forecast, continue_after_end
from trajsim.tensors import map_tensors, put_rows, take_rows, where_rows

CPU_CHUNK = 64  # scenes a call, so that a model's activations stay in the cache

Result = TypeVar("Result")


class _Asker:
    """A predictor and the engine that it reads."""

    def __init__(self, engine: Engine, predictor: Predictor) -> None:
        self.engine, self.predictor = engine, predictor

    def forecast(self, state: State, rows: Tensor) -> Memory:
        engine, percept = self.engine, perceive(state)
        slot = sensing.nearest(engine, state, percept)
        others = sensing.history_of(engine, state, percept, slot)
        history = sensing.with_robot(engine, state, others)
        if self.predictor.looks_ahead:
            history = history._replace(true_future=self._true_future(state, slot))
        made = self._predict(history, state, rows)
        patterns = None if made.patterns is None else made.patterns[:, 0, :, 0]
        slot = slot.masked_fill(~others.valid, -1)
        return Memory(made.position, made.weight, slot, state.step, patterns, made.radius)

    def orders(self, state: State, rows: Tensor, heed: bool = True) -> Tensor:
        """The detour that sends the robot's nearest along one future, drawn by its weight."""
        engine, percept = self.engine, truth(state)
        slot = sensing.nearest(engine, state, percept)
        others = sensing.history_of(engine, state, percept, slot)
        key = noise.mix(others.key, noise.TRAFFIC)
        history = sensing.with_robot(engine, state, others, heed)._replace(key=key)
        made = self._predict(history, state, rows)
        drawn = (made.weight.cumsum(1)[:, :-1] < noise.uniform(key, 1)).sum(1)
        goal = made.position[_numbers(state), drawn, :, 0]
        # One that has just come has shown no velocity yet, and nobody forecasts the ball.
        steered = others.seen[..., -2] & (engine.radii[others.kind] > 0)
        move = torch.where(steered[..., None], goal - others.position[:, :, -1], 0)
        assert state.detour is not None
        return Steered.order(state.detour, slot, move / engine.settings.stride, steered)

    def _predict(self, history: History, state: State, rows: Tensor) -> Forecast:
        """Of the others alone: the robot, which is the history's last agent, is cut off."""
        settings, history = (
            self.engine.settings,
            history._replace(environment=rows, step=state.step),
        )
        made = checked_forecast(self.predictor, history, settings.forecast.future, settings.samples)
        return map_tensors(lambda t: (t[:, :, :-1] if t.ndim > 2 else t).float(), made)

    def _true_future(self, state: State, slot: Tensor) -> Tensor:
        """(B, N + 1, F, D) the recorded moves, from where each agent is now.

        The robot's future is not recorded, so it stands still.
        """
        engine, settings = self.engine, self.engine.settings
        steps = torch.arange(-1, settings.forecast.future + 1, device=slot.device)
        frame = engine.frame(state.episode, state.step)
        offsets = steps * settings.stride + (steps > 0) * settings.latency
        then = (frame - settings.latency).clamp(min=0)  # when these agents held these slots
        future = continue_after_end(*engine.timeline.follow(then, slot, offsets))
        if state.detour is not None:
            astray = state.trail[:, -1] - engine.timeline.position[frame]
            future = future + astray.take_along_dim(slot[:, None], 2).mT[:, :, None]
        return torch.cat([future, state.robot.position[:, None, None].expand_as(future[:, :1])], 1)


class _InTheLoop(Generic[Result]):
    """Asks a predictor about the environments that are due."""

    question: Callable[..., Result]

    def __init__(self, engine: Engine, predictor: Predictor) -> None:
        self.engine, self.predictor, self.asker = engine, predictor, _Asker(engine, predictor)
        self.ask: Callable[[State, Tensor], Result] = partial(type(self).question, self.asker)

    def compile(self, bind: Callable[..., Any]) -> None:
        if self.predictor.capturable and self.predictor.is_built_in():
            self.ask = bind(type(self).question, self.asker)

    @torch.no_grad()
    def _renew(
        self, ask: Callable[..., Result], state: State, due: Tensor, old: Result | None
    ) -> Result:
        """`old`, with the rows that are due (B,) made anew; with no `old`, all of them are."""
        if not due.is_cpu and self.predictor.capturable:  # choosing rows would make the host wait
            new = map_tensors(Tensor.contiguous, ask(state, _numbers(state)))
            return new if old is None else where_rows(due, new, old)
        rows = _numbers(state) if old is None else due.nonzero()[:, 0]
        if old is not None and not len(rows):
            return old
        if len(due) == len(rows) <= CPU_CHUNK:
            return map_tensors(Tensor.contiguous, ask(state, rows))
        chunks = rows.split(CPU_CHUNK) if due.is_cpu else [rows]
        parts = [ask(take_rows(state, chunk), chunk) for chunk in chunks]
        new = map_tensors(lambda *each: torch.cat(each), *parts)
        if old is None or len(rows) == len(due):
            return new
        return put_rows(old, rows, new)


class Forecaster(_InTheLoop[Memory]):
    """Renews each environment's forecast every `every` steps of its own episode."""

    question = _Asker.forecast

    def __init__(self, engine: Engine, predictor: Predictor) -> None:
        super().__init__(engine, predictor)
        self.every = engine.settings.steps_between_forecasts

    def refresh(self, state: State, memory: Memory | None, moved: Tensor | None = None) -> Memory:
        """`moved` (B,) says which environments have changed since the last call; all by default."""
        due = state.step % self.every == 0
        return self._renew(self.ask, state, due if moved is None else due & moved, memory)


class Driver(_InTheLoop[Tensor]):
    """Gives the others new orders at each predictor step."""

    question = _Asker.orders

    def steer(self, state: State, running: Tensor | None = None, heed: bool = True) -> State:
        """Without `heed` the predictor is not shown the robot."""
        due = state.step % self.engine.settings.stride == 0
        ask = self.ask if heed else partial(self.asker.orders, heed=False)
        due = due if running is None else due & running
        return state._replace(detour=self._renew(ask, state, due, state.detour))


def _numbers(state: State) -> Tensor:
    return torch.arange(state.step.shape[0], device=state.step.device)
