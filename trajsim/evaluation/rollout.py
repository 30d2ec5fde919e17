"""Running one batch of episodes to its end, and keeping what happened at every step."""

import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from trajsim.agent import Agent
from trajsim.engine import noise
from trajsim.engine.dynamics import Robot
from trajsim.engine.loop import Loop
from trajsim.engine.observation import Observation, Others
from trajsim.engine.sensing import Memory
from trajsim.engine.state import ERROR, RUNNING, Transition
from trajsim.errors import InputError, is_failure
from trajsim.evaluation.air import Conflict
from trajsim.evaluation.others import Crowd
from trajsim.evaluation.sightings import Sighting, sight
from trajsim.plans import batch_plans, stack_padded
from trajsim.tensors import map_tensors, take_rows, to_device, where_rows


class Crash(Exception):
    """A batched planner or predictor raised, so it is not known which episode is the cause."""


class Trace(NamedTuple):
    """On the CPU. Axis 1 is time: entry t is the step from t to t + 1, but robot t is the state."""

    steps: Tensor  # (B,) that each episode took
    robot: Robot  # (B, T + 1, ...)
    action: Tensor  # (B, T, D)
    transition: Transition  # (B, T, ...)
    plans: Tensor | None  # (B, T, M, horizon, D), padded with NaN
    sightings: dict[int, Sighting]  # by step
    crowd: Crowd | None  # unless the others are replayed
    conflict: Conflict | None  # in the air
    errors: dict[int, str]  # by row
    laps: dict[str, list[float]]  # seconds that the planner and the predictor took for an episode


class Rollout:
    """A batch of episodes under way. Those past the first `wanted` only pad it to a fixed size."""

    def __init__(
        self, loop: Loop[Observation], agent: Agent, episode: Tensor, wanted: int, seed: int
    ) -> None:
        self.loop, self.engine, self.agent, self.wanted = loop, loop.engine, agent, wanted
        self.steps = zero = torch.zeros_like(episode)
        self.running = self.moving = torch.arange(len(episode), device=episode.device) < wanted
        self.state = self.first = loop.begin(episode, zero + noise.key_of(seed), zero)
        self.memory: Memory | None = None
        self.conflict = Conflict(zero, zero > 0) if self.engine.settings.contact.height else None
        self.robots = [self.state.robot]
        self.others: list[tuple[Tensor, Tensor]] = [(self.state.trail[:, -1], self.state.tags)]
        self.moves: list[tuple[Tensor, Transition]] = []
        self.plans: dict[int, Tensor | None] = {}  # by step
        self.forecasts: dict[int, tuple[Memory, Others]] = {}
        self.errors: dict[int, str] = {}
        self.laps: dict[str, list[float]] = {"planner": [], "predictor": []}

    def finish(self) -> Trace:
        while self.moving.any():
            self.step()
        return self.trace()

    def step(self) -> None:
        loop, (action, failed) = self.loop, self._decide()
        before = loop.driver.steer(self.state, self.moving) if loop.driver else self.state
        after, transition = loop.move(before, action, None)
        transition = where_rows(failed, self.engine.idle(transition, ERROR), transition)
        self.state, self.steps = where_rows(self.moving, after, before), self.steps + self.running
        lost = self.moving & (transition.gap < 0)
        self.running = self.moving = self.running & (transition.outcome == RUNNING)
        if self.conflict and lost.any():
            self.conflict, flies_on = self.conflict.watch(self.engine, before, after, lost)
            self.moving = self.running | flies_on
        self.robots.append(self.state.robot)
        self.moves.append((action, transition))
        if self.state.detour is not None:
            self.others.append((self.state.trail[:, -1].clone(), self.state.tags))

    def trace(self) -> Trace:
        plans = stack_padded([self.plans.get(step) for step in range(len(self.moves))])
        plans = None if plans is None else plans.transpose(0, 1)
        robot, moves = map_tensors(_in_time, *self.robots), map_tensors(_in_time, *self.moves)
        crowd = None if self.state.detour is None else self._crowd()
        astray = crowd and crowd.position - crowd.recorded
        sightings = {
            step: sight(self.engine, self.state.episode, *made, astray)
            for step, made in self.forecasts.items()
        }
        tensors = (self.steps, robot, *moves, plans, sightings, crowd, self.conflict)
        wanted = to_device(take_rows(tensors, slice(self.wanted)), "cpu")
        return Trace(*wanted, self.errors, self.laps)

    def _decide(self) -> tuple[Tensor, Tensor]:
        """Actions (B, D), and the episodes (B,) that fail for want of one."""
        like = self.state.robot.position
        try:
            action = torch.as_tensor(self._ask()).detach().to(like)
            reasons = self.agent.failures
        except Exception as error:
            if not is_failure(error):
                raise
            if self.wanted > 1:
                raise Crash from error
            action, reasons = torch.full_like(like, torch.nan), {0: traceback.format_exc()}
        if action.shape != like.shape:
            raise InputError(
                f"the agent gave actions of shape {tuple(action.shape)}, not {tuple(like.shape)}"
            )
        failed = self.moving & ~action.isfinite().all(1)
        for row in (failed & self.running).nonzero()[:, 0].tolist():
            reason = f"the agent gave the action {action[row].tolist()}, which is not finite"
            self.errors[row] = (reasons or {}).get(row, reason).strip()
        return torch.where((self.moving & ~failed)[:, None], action, 0).contiguous(), failed

    def _ask(self) -> Tensor:
        step, forecaster = len(self.moves), self.loop.forecaster
        if due := forecaster is not None and step % forecaster.every == 0:
            with self._lap("predictor", forecaster.every):
                self.memory = forecaster.refresh(self.state, self.memory, self.moving)
        observation = self.loop.look(self.state, self.memory)._replace(running=self.moving)
        if due and self.memory:
            self.forecasts[step] = self.memory, observation.others
        # Copies, so that nothing that an agent does to them can move the robot.
        if step == 0:
            self.agent.reset(map_tensors(torch.clone, observation))
        shown = map_tensors(torch.clone, observation)
        with self._lap("planner"):
            action = self.agent.act(shown)
        self.plans[step] = batch_plans(self.agent.plans, self.state.robot.position)
        return action

    def _crowd(self) -> Crowd:
        position, tags = map_tensors(_in_time, *self.others)
        steps = torch.arange(position.shape[1], device=position.device)
        frames = self.engine.frame(
            self.state.episode[:, None], steps.minimum(self.state.step[:, None])
        )
        recorded = self.engine.timeline.position[frames]
        if self.loop.driver is None:
            return Crowd(position, recorded, recorded, tags)
        # Learned traffic leaves the recording anyway: run it again, unaware of the robot.
        state, undisturbed = self.first, [position[:, 0]]
        for step, robot in enumerate(self.robots[1:]):
            state = self.loop.driver.steer(state, self.steps > step, heed=False)
            state = self.engine.around(state, robot)
            undisturbed.append(state.trail[:, -1])
        return Crowd(position, _in_time(*undisturbed), recorded, tags)

    @contextmanager
    def _lap(self, what: str, steps: int = 1) -> Iterator[None]:
        began = self._now()
        yield
        self.laps[what].append((self._now() - began) / (steps * len(self.steps)))

    def _now(self) -> float:
        if self.engine.device.type == "cuda":
            torch.cuda.synchronize(self.engine.device)
        return time.perf_counter()


def _in_time(*frames: Tensor) -> Tensor:
    return torch.stack(frames, 1)
