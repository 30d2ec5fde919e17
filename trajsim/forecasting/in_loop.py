"""Running predictors inside the loop: one forecasts for the robot, and one may drive the others."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from trajsim._compile.compiler import Compiler
from trajsim._util.trees import map_tensors, put_rows, replaced, take_rows, where_rows
from trajsim.datatypes.forecast import (
    Forecast,
    ForecastCache,
    History,
    continue_after_end,
    extrapolate,
)
from trajsim.datatypes.site import Site
from trajsim.datatypes.state import State
from trajsim.datatypes.timeline import AGE
from trajsim.dynamics.motion import move_freely
from trajsim.engine import observe
from trajsim.engine.engine import Engine
from trajsim.forecasting.checks import faults_of, refuse_faults, shaped_forecast
from trajsim.forecasting.ways_round import way_round
from trajsim.interfaces.predictor import Predictor
from trajsim.sensors.sensor import Percept, perceive
from trajsim.traffic.learned import with_orders

CPU_CHUNK = 64  # scenes a call, so that a model's activations stay in the cache


class _Asker:
    """A predictor and the engine that it reads. Each answer comes with its `faults_of` (B,)."""

    def __init__(self, engine: Engine, predictor: Predictor, site: Site | None) -> None:
        self.engine, self.predictor = engine, predictor
        self.site = site if predictor.reads_site else None  # a row for each episode

    def forecast(self, state: State, rows: Tensor) -> tuple[ForecastCache, Tensor]:
        engine, percept = self.engine, perceive(state)
        slot = observe.nearest(engine, state, percept)
        others = observe.history_of(engine, state, percept, slot)
        history = observe.with_robot(engine, state, others)
        if self.predictor.looks_ahead:
            history = replaced(history, true_future=self._true_future(state, slot))
        if state.plan is not None and self.predictor.conditional:
            free = torch.full_like(state.plan, torch.nan)[:, None].expand(-1, slot.shape[1], -1, -1)
            history = replaced(history, given=torch.cat([free, state.plan[:, None]], 1))
        made, faults = self._predict(history, state, rows)
        patterns = None if made.patterns is None else made.patterns[:, 0, :, 0]
        slot = slot.masked_fill(~others.valid, -1)
        extras = patterns, made.radius, made.own_weight, made.newcomers
        return ForecastCache(made.position, made.weight, slot, state.step, *extras), faults

    def orders(self, state: State, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The traffic's memory, with orders for the robot's neighbours.

        The predictor is shown their recorded tracks and destinations, shifted to where they are.
        """
        engine, settings = self.engine, self.engine.settings
        horizon, slots = settings.forecast, engine.timeline.tags.shape[2]
        percept = Percept(state.trail[..., :slots], state.tags[..., :slots], None)
        slot = observe.nearest(engine, state, percept)
        others = observe.history_of(engine, state, percept, slot)
        steps = torch.arange(1 - horizon.observed, horizon.future + 1, device=slot.device)
        frame = engine.frame(state.episode, state.step)
        track, present = engine.timeline.follow(frame, slot, steps * settings.stride)
        track = track + _of_slots(engine.astray(state), slot)[:, :, None]
        past, future = track.split([horizon.observed, horizon.future], 2)
        history = observe.with_robot(engine, state, replaced(others, position=past))
        seconds, there = steps[horizon.observed :] * horizon.dt, present[..., horizon.observed :]
        plan = extrapolate(state.robot.position, state.robot.velocity, seconds)
        if self.predictor.conditional:
            last = there & ~functional.pad(there[..., 1:], (0, 1))
            goal = torch.where(last[..., None], future, torch.nan)
            history = replaced(history, given=torch.cat([goal, plan[:, None]], 1))
        made, faults = self._predict(history, state, rows)
        reach = engine.radii[others.kind] + settings.robot_reach
        change = way_round(
            settings, made, track[:, :, horizon.observed - 1 :], there, state.robot, reach
        )
        # One that has just come has shown no velocity. The step runs on before faults are read.
        steered = others.seen[..., -2] & (faults == 0)[:, None]
        assert state.traffic_memory is not None
        orders = torch.where(steered[..., None], change, 0)
        return with_orders(state.traffic_memory, slot, orders), faults

    def _predict(self, history: History, state: State, rows: Tensor) -> tuple[Forecast, Tensor]:
        """The forecast of the others, and its faults. The robot, the last agent, is cut off."""
        settings = self.engine.settings
        site = take_rows(self.site, state.episode)
        history = replaced(history, environment=rows, step=state.step, site=site)
        made = shaped_forecast(self.predictor, history, settings.forecast.future, settings.samples)
        others = map_tensors(lambda t: (t[:, :, :-1] if t.ndim > 2 else t).float(), made)
        return replaced(others, newcomers=made.newcomers), faults_of(made, history.valid)

    def _true_future(self, state: State, slot: Tensor) -> Tensor:
        """(B, N + 1, F, D) where each agent will be.

        The robot's future is not recorded, so it stands still.
        """
        engine, settings = self.engine, self.engine.settings
        steps = torch.arange(-1, settings.forecast.future + 1, device=slot.device)
        frame = engine.frame(state.episode, state.step)
        offsets = steps * settings.stride + (steps > 0) * settings.latency
        then = (frame - settings.latency).clamp(min=0)  # when these agents held these slots
        future = continue_after_end(*engine.timeline.follow(then, slot, offsets))
        if not engine.replays:
            future = future + self._detours(state, slot)
        return torch.cat([future, state.robot.position[:, None, None].expand_as(future[:, :1])], 1)

    def _detours(self, state: State, slot: Tensor) -> Tensor:
        """(B, N, F, D) how far the traffic will be from its recording, as the robot goes on.

        The robot keeps to its plan, or else goes straight. That is simulated for the planning
        horizon. After it, or once a track ends, a detour holds.
        """
        engine, settings = self.engine, self.engine.settings
        count = settings.planned_forecast_steps
        state, age = replaced(state, trail=state.trail[:, -2:]), state.tags[:, AGE].gather(1, slot)
        detours = [_of_slots(engine.astray(state), slot)]
        for ahead in range(count):
            move = state.robot.velocity * settings.dt
            if state.plan is not None:
                planned = (state.plan[:, ahead] - state.robot.position) / settings.stride
                move = torch.where(planned.isnan(), move, planned)
            for _ in range(settings.stride):
                robot = move_freely(state.robot, move, settings.dt)
                position, tags, memory = engine.move_traffic(state, robot)
                trail = torch.stack([state.trail[:, -1], position], 1)
                state = replaced(state, step=state.step + 1, robot=robot, trail=trail, tags=tags)
                state, age = replaced(state, traffic_memory=memory), age + 1
            stays = (state.tags[:, AGE].gather(1, slot) == age)[..., None]
            detours.append(torch.where(stays, _of_slots(engine.astray(state), slot), detours[-1]))
        return torch.stack(detours[1:] + detours[-1:] * (settings.forecast.future - count), 2)


class _InTheLoop[Result]:
    """Asks a predictor about the environments that are due.

    Asking never waits for the device, so a CUDA graph can hold it. With each answer come the
    predictor's faults, or None if it was not asked, which must then be passed to `check`.
    """

    question: Callable[..., tuple[Result, Tensor]]

    def __init__(self, engine: Engine, predictor: Predictor, site: Site | None = None) -> None:
        self.engine, self.predictor = engine, predictor
        self.asker = _Asker(engine, predictor, site)
        self.ask: Callable[..., tuple[Result, Tensor]] = partial(type(self).question, self.asker)

    def compile(self, compiler: Compiler) -> None:
        predictor = self.predictor
        unrolls = predictor.looks_ahead and not self.engine.replays  # which would compile for long
        if predictor.capturable and predictor.compiles and predictor.is_built_in() and not unrolls:
            self.ask = compiler.compile(type(self).question, self.asker)

    def check(self, faults: Tensor | None) -> None:
        if faults is not None:
            refuse_faults(self.predictor, faults)

    @torch.no_grad()
    def _renew(
        self,
        ask: Callable[..., tuple[Result, Tensor]],
        state: State,
        due: Tensor,
        old: Result | None,
    ) -> tuple[Result, Tensor | None]:
        """`old`, with the rows that are due (B,) made anew; with no `old`, all of them are."""
        if not due.is_cpu and self.predictor.capturable:  # choosing rows would make the host wait
            new, faults = map_tensors(Tensor.contiguous, ask(state, _numbers(state)))
            return (new, faults) if old is None else (where_rows(due, new, old), faults * due)
        rows = _numbers(state) if old is None else due.nonzero()[:, 0]
        if old is not None and not len(rows):
            return old, None
        if len(due) == len(rows) <= CPU_CHUNK:
            return map_tensors(Tensor.contiguous, ask(state, rows))
        chunks = rows.split(CPU_CHUNK) if due.is_cpu else [rows]
        parts = [ask(take_rows(state, chunk), chunk) for chunk in chunks]
        new, faults = map_tensors(lambda *each: torch.cat(each), *parts)
        return new if old is None or len(rows) == len(due) else put_rows(old, rows, new), faults


class LoopForecaster(_InTheLoop[ForecastCache]):
    """Renews each environment's forecast every `every` steps of its own episode."""

    question = _Asker.forecast

    def __init__(self, engine: Engine, predictor: Predictor, site: Site | None = None) -> None:
        super().__init__(engine, predictor, site)
        self.every = engine.settings.steps_between_forecasts

    def refresh(
        self, state: State, cache: ForecastCache | None, moved: Tensor | None = None
    ) -> tuple[ForecastCache | None, Tensor | None]:
        """The cache with the forecasts that are due, among the rows that `moved` (B,) or all."""
        due = state.step % self.every == 0
        return self._renew(self.ask, state, due if moved is None else due & moved, cache)


class Driver(_InTheLoop[Tensor]):
    """Gives the others new orders at each predictor step."""

    question = _Asker.orders

    def steer(self, state: State, running: Tensor | None = None) -> tuple[State, Tensor | None]:
        """The state with any orders that are due."""
        due = state.step % self.engine.settings.stride == 0
        due = due if running is None else due & running
        memory, faults = self._renew(self.ask, state, due, state.traffic_memory)
        return state._replace(traffic_memory=memory), faults


def _of_slots(values: Tensor, slot: Tensor) -> Tensor:
    """(B, D, S) to (B, N, D)."""
    return values.gather(2, slot[:, None].expand(-1, values.shape[1], -1)).mT


def _numbers(state: State) -> Tensor:
    return torch.arange(state.step.shape[0], device=state.step.device)
