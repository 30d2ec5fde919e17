"""Running a predictor inside the loop."""

import torch
from torch import Tensor

from trajsim.engine import sensing
from trajsim.engine.engine import Engine
from trajsim.engine.sensing import Memory
from trajsim.engine.state import State
from trajsim.predictor import Predictor, checked_forecast, continue_after_end
from trajsim.tensors import map_tensors, take_rows, where_rows

CPU_CHUNK = 64  # scenes a call, so that a model's activations stay in the cache


class Forecaster:
    """Renews each environment's forecast every `every` steps of its own episode."""

    def __init__(self, engine: Engine, predictor: Predictor) -> None:
        self.engine, self.predictor = engine, predictor
        self.every = engine.settings.steps_between_forecasts

    def refresh(self, state: State, memory: Memory | None, moved: Tensor | None = None) -> Memory:
        """`moved` (B,) says which environments have changed since the last call; all by default."""
        if memory is None:
            return self._forecast(state)
        due = state.step % self.every == 0
        due = due if moved is None else due & moved
        if not due.is_cpu:  # choosing rows would make the host wait, and cannot be in a CUDA graph
            return where_rows(due, self._forecast(state), memory)
        rows = due.nonzero()[:, 0]
        if len(rows) in (0, len(due)):
            return self._forecast(state) if len(rows) else memory
        fresh = self._forecast(take_rows(state, rows))
        return map_tensors(lambda old, new: old.index_copy(0, rows, new), memory, fresh)

    @torch.no_grad()
    def _forecast(self, state: State) -> Memory:
        engine, settings = self.engine, self.engine.settings
        slot = sensing.nearest(engine, state)
        history = sensing.with_robot(engine, state, sensing.history_of(engine, state, slot))
        if self.predictor.looks_ahead:
            history = history._replace(true_future=self._true_future(state, slot))
        chunk = CPU_CHUNK if slot.is_cpu else len(slot)
        parts = [
            checked_forecast(
                self.predictor,
                take_rows(history, slice(row, row + chunk)) if len(slot) > chunk else history,
                settings.forecast.future,
                settings.samples,
            )
            for row in range(0, len(slot), chunk)
        ]
        position = torch.cat([part.position[:, :, :-1] for part in parts]).float().contiguous()
        weight = torch.cat([part.weight for part in parts]).float()
        patterns = [part.patterns[:, 0, :-1, 0] for part in parts if part.patterns is not None]
        slot = slot.masked_fill(~history.valid[:, :-1], -1)
        return Memory(position, weight, slot, state.step, torch.cat(patterns) if patterns else None)

    def _true_future(self, state: State, slot: Tensor) -> Tensor:
        """(B, N + 1, F, D). The robot's future is not recorded, so it stands still."""
        engine, settings = self.engine, self.engine.settings
        offsets = (
            torch.arange(-1, settings.forecast.future + 1, device=slot.device) * settings.stride
        )
        frame = engine.frame(state.episode, state.step)
        future = continue_after_end(*engine.timeline.follow(frame, slot, offsets))
        return torch.cat([future, state.robot.position[:, None, None].expand_as(future[:, :1])], 1)
