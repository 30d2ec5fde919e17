"""Running one batch of episodes to its end, and keeping what happened at every step."""

import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from copy import copy
from typing import NamedTuple
from weakref import proxy

import numpy as np
import torch
from torch import Tensor

from trajsim._util.clock import without_collection
from trajsim._util.errors import InputError, is_failure
from trajsim._util.trees import map_tensors, take_rows, to_device, where_rows
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.forecast import ForecastCache
from trajsim.datatypes.observation import Others
from trajsim.datatypes.robot import Robot
from trajsim.datatypes.state import ERROR, RUNNING, State, Transition
from trajsim.evaluation.deadline import Deadline
from trajsim.evaluation.metrics.air import Conflict
from trajsim.evaluation.metrics.forecast_log import LoggedForecast, log_forecast
from trajsim.evaluation.metrics.others import Crowd
from trajsim.forecasting.in_loop import LoopForecaster
from trajsim.interfaces.agent import Agent
from trajsim.interfaces.debug import Notes, taking_notes
from trajsim.interfaces.numpy_planner import OneByOne
from trajsim.interfaces.plans import batch_plans, stack_padded
from trajsim.simulator import Simulator


class Crash(Exception):
    """Raised when a batched planner or predictor fails, and the episode to blame is not known."""


class Trace(NamedTuple):
    """The record of a batch of episodes, on the CPU.

    Axis 1 is time. Entry t is the step from t to t + 1, but for `robot` it is the state at t.
    """

    steps: Tensor  # (B,) that each episode took
    robot: Robot  # (B, T + 1, ...)
    action: Tensor  # (B, T, A)
    transition: Transition  # (B, T, ...)
    measures: Tensor  # (B, 6) of conduct
    strain: Tensor  # (B, T) how harsh each step was
    plans: Tensor | None  # (B, T, M, horizon, D), padded with NaN
    forecast_log: dict[int, LoggedForecast]  # by step
    crowd: Crowd | None  # unless the others are replayed
    conflict: Conflict | None  # in the air
    errors: dict[int, str]  # by row
    laps: dict[str, list[float]]  # seconds that the planner and the predictor took for an episode
    latency: Array  # (B, T) seconds for one robot's action; NaN where that is not known
    notes: dict[int, Notes]  # by step


class Timing(NamedTuple):
    """How an agent is timed."""

    deadline: float | None  # seconds for an action
    is_warm: bool  # whether it has acted before; its very first call may compile, and is not timed


class Rollout:
    """A batch of episodes under way. Those past the first `wanted` only pad it to a fixed size."""

    def __init__(
        self,
        simulator: Simulator,
        agent: Agent,
        episodes: Sequence[int],
        wanted: int,
        seed: int,
        timing: Timing,
    ) -> None:
        self.engine, self.agent, self.wanted = simulator.engine, agent, wanted
        self.stopwatch = _Stopwatch(simulator.device, len(episodes))
        self.moves: list[tuple[Tensor, Transition]] = []
        self.plans: dict[int, Tensor | None] = {}  # by step
        self.forecasts: dict[int, tuple[ForecastCache, Others]] = {}
        self.errors: dict[int, str] = {}
        self.notes: dict[int, Notes] = {}
        self.latencies: list[Array] = []
        self.simulator = simulator = copy(simulator)
        self.forecaster = None
        if simulator.forecaster:
            simulator.forecaster = self.forecaster = _WatchedForecaster(simulator.forecaster, self)
        state, self.observation = simulator.reset([seed] * len(episodes), episodes)
        self.state = self.first = state.ended(
            torch.arange(len(episodes), device=simulator.device) >= wanted
        )
        self.is_warm, deadline = timing.is_warm, timing.deadline
        self.deadline = None if deadline is None else Deadline(deadline, self.observation)
        self.steps = zero = torch.zeros_like(state.outcome)
        self.conflict = Conflict(zero, zero > 0) if simulator.settings.contact.height else None
        self.robots, self.tallies = [state.robot], [state.scene.conduct.tally]
        self.others: list[tuple[Tensor, Tensor]] = [(state.scene.trail[:, -1], state.scene.tags)]

    @property
    def undecided(self) -> Tensor:
        """(B,) the episodes that have no outcome yet."""
        return self.state.outcome == RUNNING

    def finish(self) -> Trace:
        """Run every episode to its end."""
        while self.state.running.any():
            self.step()
        return self.trace()

    def step(self) -> None:
        """Ask the agent, take its actions, and note what happened."""
        before, (action, failed) = self.state, self._decide()
        self.steps = self.steps + self.undecided
        after, self.observation, transition = self.simulator.step(before, action, self._plan())
        if failed.any():
            transition = where_rows(failed, self.engine.idle(transition, ERROR), transition)
            outcome = torch.where(failed, before.ended(failed).outcome, after.outcome)
            after = after._replace(outcome=outcome, running=after.running & ~failed)
        if self.conflict is not None and (lost := transition.gap < 0).any():
            self.conflict = self.conflict.including(self.engine, before.scene, after.scene, lost)
        self.state = after
        self.robots.append(after.robot)
        self.tallies.append(after.scene.conduct.tally)
        self.moves.append((action, transition))
        if not self.engine.replays:
            self.others.append((after.scene.trail[:, -1].clone(), after.scene.tags))

    def trace(self) -> Trace:
        """The Trace of the wanted episodes so far."""
        plans = stack_padded([self.plans.get(step) for step in range(len(self.moves))])
        plans = None if plans is None else plans.transpose(0, 1)
        robot, moves = map_tensors(_in_time, *self.robots), map_tensors(_in_time, *self.moves)
        crowd = None if self.engine.replays else self._crowd()
        astray = crowd and crowd.position - crowd.recorded
        forecast_log = {
            step: log_forecast(self.engine, self.state.scene.episode, *made, astray)
            for step, made in self.forecasts.items()
        }
        referee, tally = self.engine.referee, _in_time(*self.tallies)
        last = tally[torch.arange(len(tally), device=tally.device), self.steps]
        judged = referee.measures(last, self.steps), referee.strain(tally.diff(dim=1))
        tensors = (self.steps, robot, *moves, *judged, plans, forecast_log, crowd, self.conflict)
        wanted = to_device(take_rows(tensors, slice(self.wanted)), "cpu")
        latency = np.stack(self.latencies, 1)[: self.wanted]
        return Trace(*wanted, self.errors, self.stopwatch.laps, latency, self.notes)

    def blame(self, error: Exception) -> str:
        """The traceback of an error that fails the one episode. Any other is raised."""
        if not is_failure(error):
            raise error
        if self.wanted > 1:
            raise Crash from error
        return traceback.format_exc()

    def _decide(self) -> tuple[Tensor, Tensor]:
        """Actions (B, A), and the episodes (B,) that fail for want of one."""
        like = self.state.robot.position.new_empty(len(self.steps), *self.engine.action_space.shape)
        action, failure = (
            torch.full_like(like, torch.nan),
            self.forecaster and self.forecaster.failure,
        )
        self.latencies.append(np.full(len(like), np.nan))
        asked = self.state.running & ~self.deadline.busy if self.deadline else self.state.running
        if not failure:
            try:
                given = self._ask(asked) if asked.any() else torch.zeros_like(like)
                action = torch.as_tensor(given).detach().to(like)
            except Exception as error:
                failure = self.blame(error)
        if action.shape != like.shape:
            raise InputError(
                f"the agent gave actions of shape {tuple(action.shape)}, not {tuple(like.shape)}"
            )
        if self.deadline:
            action = self.deadline.in_effect(action, self.latencies[-1])
        reasons = {0: failure} if failure else self.agent.failures or {}
        failed = self.state.running & ~action.isfinite().all(1)
        for row in (failed & self.undecided).nonzero()[:, 0].tolist():
            reason = f"the agent gave the action {action[row].tolist()}, which is not finite"
            self.errors[row] = reasons.get(row, reason).strip()
        return torch.where((self.state.running & ~failed)[:, None], action, 0), failed

    def _ask(self, asked: Tensor) -> Tensor:
        step, cache = len(self.moves), self.state.forecast
        observation = self.simulator.for_agent(self.state, self.observation, self.agent.looks_ahead)
        observation = observation._replace(running=asked)
        if cache is not None and step % self.engine.settings.steps_between_forecasts == 0:
            self.forecasts[step] = cache, observation.others
        # Copies, so that nothing that an agent does to them can move the robot.
        if step == 0:
            self.agent.reset(map_tensors(torch.clone, observation))
        shown = map_tensors(torch.clone, observation)
        timed = nullcontext() if isinstance(self.agent, OneByOne) else without_collection()
        with timed, self.stopwatch.lap("planner"), taking_notes(len(asked)) as self.notes[step]:
            action = self.agent.act(shown)
        if isinstance(self.agent, OneByOne):
            self.latencies[-1] = self.agent.latency
        elif len(asked) == 1 and (self.is_warm or step):
            self.latencies[-1] = np.array(self.stopwatch.laps["planner"][-1:])
        self.plans[step] = batch_plans(self.agent.plans, self.state.robot.position)
        return action

    def _plan(self) -> Tensor | None:
        """The paths that the robots have just chosen, if forecasts are to be given them."""
        plans = self.plans.get(len(self.moves))
        is_heeded = self.agent.shares_plan and not self.engine.replays
        return plans[:, 0] if is_heeded and plans is not None else None

    def _crowd(self) -> Crowd:
        position, tags = map_tensors(_in_time, *self.others)
        scene, steps = self.state.scene, torch.arange(position.shape[1], device=position.device)
        frames = self.engine.frame(scene.episode[:, None], steps.minimum(scene.step[:, None]))
        recorded = self.engine.timeline.position[frames]
        if self.engine.traffic.keeps_to_recording:
            return Crowd(position, recorded, recorded, tags)
        # This traffic leaves the recording anyway, so it is run again without the robot.
        scene, undisturbed = self.first.scene, [position[:, 0]]
        for robot in self.robots[1:]:
            scene = self.engine.advance(scene, robot, self.engine.move_unnoticed(scene, robot))
            undisturbed.append(scene.trail[:, -1])
        return Crowd(position, _in_time(*undisturbed), recorded, tags)


class _WatchedForecaster(LoopForecaster):
    """Times a rollout's predictor, and keeps its failure for the episode that is to blame."""

    def __init__(self, watched: LoopForecaster, rollout: Rollout) -> None:
        super().__init__(watched.engine, watched.predictor)
        self.ask = watched.ask  # which may be compiled
        self.rollout, self.calls = proxy(rollout), 0
        self.failure: str | None = None

    def refresh(
        self, state: State, cache: ForecastCache | None, moved: Tensor | None = None
    ) -> tuple[ForecastCache | None, None]:
        # The episodes of a batch begin together, so all are due at once.
        due, self.calls = self.calls % self.every == 0, self.calls + 1
        if not due or (moved is not None and not moved.any()):
            return cache, None
        try:
            with self.rollout.stopwatch.lap("predictor", self.every):
                renewed, faults = super().refresh(state, cache, moved)
                self.check(faults)
        except Exception as error:
            renewed, self.failure = cache, self.rollout.blame(error)
        return renewed, None


class _Stopwatch:
    """The seconds that the planner and the predictor take, for one step of one episode."""

    def __init__(self, device: torch.device, episodes: int) -> None:
        self.device, self.episodes = device, episodes
        self.laps: dict[str, list[float]] = {"planner": [], "predictor": []}

    @contextmanager
    def lap(self, what: str, steps: int = 1) -> Iterator[None]:
        began = self._now()
        yield
        self.laps[what].append((self._now() - began) / (steps * self.episodes))

    def _now(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return time.perf_counter()


def _in_time(*frames: Tensor) -> Tensor:
    return torch.stack(frames, 1)
