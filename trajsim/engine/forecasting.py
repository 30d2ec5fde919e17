"""Running predictors inside the loop: one forecasts for the robot, and one may drive the others."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

from trajsim.engine import noise, sensing
from trajsim.engine.engine import Engine
from trajsim.engine.sensing import Memory
from trajsim.engine.sensor import perceive, truth
from trajsim.engine.state import State
from trajsim.engine.traffic import Steered
from trajsim.predictor import Forecast, History, Predictor, checked_forecast, continue_after_end
from trajsim.tensors import map_tensors, take_rows, where_rows

CPU_CHUNK = 64  # scenes a call, so that a model's activations stay in the cache

Result = TypeVar("Result")


class _InTheLoop:
    def __init__(self, engine: Engine, predictor: Predictor) -> None:
        self.engine, self.predictor = engine, predictor

    def _renew(
        self, due: Tensor, make: Callable[[State, Tensor], Result], state: State, old: Result
    ) -> Result:
        """`old`, with the rows that are due (B,) made anew from their state and their numbers."""
        if not due.is_cpu and self.predictor.capturable:  # choosing rows would make the host wait
            return where_rows(due, make(state, _numbers(state)), old)
        rows = due.nonzero()[:, 0]
        if len(rows) in (0, len(due)):
            return make(state, rows) if len(rows) else old
        fresh = make(take_rows(state, rows), rows)
        return map_tensors(lambda kept, new: kept.index_copy(0, rows, new), old, fresh)

    def _predict(self, history: History, steps: int) -> Forecast:
        """Of the others alone: the robot, which is the history's last agent, is cut off."""
        scenes, samples = len(history.key), self.engine.settings.samples
        chunk = CPU_CHUNK if history.key.is_cpu else scenes
        parts = [
            checked_forecast(
                self.predictor,
                take_rows(history, slice(row, row + chunk)) if scenes > chunk else history,
                steps,
                samples,
            )
            for row in range(0, scenes, chunk)
        ]

        def joined(*tensors: Tensor) -> Tensor:
            if tensors[0].ndim > 2:
                return torch.cat([tensor[:, :, :-1] for tensor in tensors]).float().contiguous()
            return torch.cat(tensors).float()

        return map_tensors(joined, *parts)._replace(valid=history.valid[:, :-1])


class Forecaster(_InTheLoop):
    """Renews each environment's forecast every `every` steps of its own episode."""

    def __init__(self, engine: Engine, predictor: Predictor) -> None:
        super().__init__(engine, predictor)
        self.every = engine.settings.steps_between_forecasts

    def refresh(self, state: State, memory: Memory | None, moved: Tensor | None = None) -> Memory:
        """`moved` (B,) says which environments have changed since the last call; all by default."""
        if memory is None:
            return self._forecast(state, _numbers(state))
        due = state.step % self.every == 0
        return self._renew(due if moved is None else due & moved, self._forecast, state, memory)

    @torch.no_grad()
    def _forecast(self, state: State, rows: Tensor) -> Memory:
        engine, percept = self.engine, perceive(state)
        slot = sensing.nearest(engine, state, percept)
        history = sensing.with_robot(
            engine, state, sensing.history_of(engine, state, percept, slot)
        )
        history = history._replace(environment=rows, step=state.step)
        if self.predictor.looks_ahead:
            history = history._replace(true_future=self._true_future(state, slot))
        made = self._predict(history, engine.settings.forecast.future)
        patterns = None if made.patterns is None else made.patterns[:, 0, :, 0].contiguous()
        slot = slot.masked_fill(~made.valid, -1)
        return Memory(made.position, made.weight, slot, state.step, patterns, made.radius)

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


class Driver(_InTheLoop):
    """At each predictor step, sends the robot's nearest along one future, drawn by its weight."""

    def steer(self, state: State, running: Tensor | None = None, heed: bool = True) -> State:
        """Without `heed` the predictor is not shown the robot."""
        due = state.step % self.engine.settings.stride == 0
        due = due if running is None else due & running
        detour = self._renew(due, lambda s, rows: self._orders(s, rows, heed), state, state.detour)
        return state._replace(detour=detour)

    @torch.no_grad()
    def _orders(self, state: State, rows: Tensor, heed: bool) -> Tensor | None:
        engine, percept = self.engine, truth(state)
        slot = sensing.nearest(engine, state, percept)
        others = sensing.history_of(engine, state, percept, slot)
        history = sensing.with_robot(engine, state, others, heed)
        key = noise.mix(history.key, noise.TRAFFIC)
        history = history._replace(key=key, environment=rows, step=state.step)
        made = self._predict(history, engine.settings.forecast.future)
        drawn = (made.weight.cumsum(1)[:, :-1] < noise.uniform(key, 1)).sum(1)
        goal = made.position[_numbers(state), drawn, :, 0]
        # One that has just come has shown no velocity yet, and nobody forecasts the ball.
        steered = others.seen[..., -2] & (engine.radii[others.kind] > 0)
        move = torch.where(steered[..., None], goal - others.position[:, :, -1], 0)
        assert state.detour is not None
        return Steered.order(state.detour, slot, move / engine.settings.stride, steered)


def _numbers(state: State) -> Tensor:
    return torch.arange(len(state.step), device=state.step.device)
