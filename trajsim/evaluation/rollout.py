"""Running one batch of episodes to its end, and keeping what happened at every step."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from trajsim.agent import Agent
from trajsim.engine import noise
from trajsim.engine.dynamics import Robot
from trajsim.engine.loop import Loop, Moment
from trajsim.engine.observation import Observation
from trajsim.engine.state import RUNNING, Transition
from trajsim.errors import InputError
from trajsim.evaluation.forecast_metrics import likeliest
from trajsim.predictor import check_finite
from trajsim.tensors import map_tensors, to_device, where_rows


class Sighting(NamedTuple):
    """A forecast when it was made, and how it turned out."""

    id: Tensor  # (B, N)
    valid: Tensor  # (B, N)
    position: Tensor  # (B, K, N, F, D) metres
    weight: Tensor  # (B, K)
    patterns: Tensor | None  # (B, N, P, D) metres
    error: Tensor  # (B, 4) sums over agents: the likeliest future's ADE and FDE, then the best's
    scored: Tensor  # (B,) agents in those sums


class Trace(NamedTuple):
    """On the CPU. Axis 1 is time: entry t is the step from t to t + 1, but robot t is the state."""

    steps: Tensor  # (B,) that each episode took
    robot: Robot  # (B, T + 1, ...)
    action: Tensor  # (B, T, D)
    transition: Transition  # (B, T, ...)
    plans: Tensor | None  # (B, T, M, horizon, D)
    sightings: dict[int, Sighting]  # by step


class Stopwatch:
    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.laps: dict[str, list[float]] = {"planner": [], "predictor": []}  # seconds an episode

    @contextmanager
    def lap(self, what: str, episodes: int) -> Iterator[None]:
        began = self._now()
        yield
        self.laps[what].append((self._now() - began) / episodes)

    def _now(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return time.perf_counter()


class Rollout:
    """A batch of episodes under way. Those past the first `wanted` only pad it to a fixed size."""

    def __init__(
        self,
        loop: Loop[Observation],
        agent: Agent,
        episode: Tensor,
        wanted: int,
        seed: int,
        stopwatch: Stopwatch,
    ) -> None:
        self.loop, self.agent, self.wanted, self.stopwatch = loop, agent, wanted, stopwatch
        self.steps = torch.zeros_like(episode)
        self.running = torch.arange(len(episode), device=episode.device) < wanted
        self.moment, self.observation = loop.reset(
            episode, self.steps + noise.key_of(seed), self.steps
        )
        self.robots = [self.moment.state.robot]
        self.moves: list[tuple[Tensor, Transition]] = []
        self.plans: list[Tensor] = []
        self.sightings: dict[int, Sighting] = {}
        agent.reset(self._shown())

    def finish(self) -> Trace:
        while self.running.any():
            self.step()
        return self.trace()

    def step(self) -> None:
        loop, forecaster, (state, memory) = self.loop, self.loop.forecaster, self.moment
        if forecaster and len(self.moves) % forecaster.every == 0:
            self.sightings[len(self.moves)] = to_device(
                _sight(loop, self.moment, self.observation), "cpu"
            )
        shown = self._shown()
        with self.stopwatch.lap("planner", len(self.steps)):
            action = self.agent.act(shown)
        action = _checked(action, self.observation, self.running)
        moved, transition = loop.move(state, action, None)
        state, self.steps = where_rows(self.running, moved, state), self.steps + self.running
        self.running = self.running & (transition.outcome == RUNNING)
        self.robots.append(state.robot)
        self.moves.append((action, transition))
        if self.agent.plans is not None:
            self.plans.append(self.agent.plans.detach().clone())
        if forecaster and len(self.moves) % forecaster.every == 0:
            with self.stopwatch.lap("predictor", len(self.steps) * forecaster.every):
                memory = forecaster.refresh(state, memory, self.running)
        self.moment, self.observation = Moment(state, memory), loop.look(state, memory)

    def trace(self) -> Trace:
        def in_time(*frames: Tensor) -> Tensor:
            return torch.stack(frames, 1)[: self.wanted].cpu()

        plans = in_time(*self.plans) if len(self.plans) == len(self.moves) else None
        robot, moves = map_tensors(in_time, *self.robots), map_tensors(in_time, *self.moves)
        return Trace(self.steps[: self.wanted].cpu(), robot, *moves, plans, self.sightings)

    def _shown(self) -> Observation:
        """Copies, so that nothing that an agent does to them can move the robot."""
        return map_tensors(torch.clone, self.observation._replace(running=self.running))


def _checked(action: object, observation: Observation, running: Tensor) -> Tensor:
    like = observation.robot.position
    given = torch.as_tensor(action).detach().to(like)
    if given.shape != like.shape:
        raise InputError(
            f"the agent gave actions of shape {tuple(given.shape)}, not {tuple(like.shape)}"
        )
    given = torch.where(running[:, None], given, 0).contiguous()
    if not given.isfinite().all():
        raise InputError(
            f"the agent gave an action that is not finite at step {int(observation.step.max())}"
        )
    return given


def _sight(loop: Loop[Observation], moment: Moment, observation: Observation) -> Sighting:
    """Score a fresh forecast over the planning horizon, for solid agents who stay that long."""
    engine, (state, memory), others = loop.engine, moment, observation.others
    assert memory
    check_finite(memory.position, memory.slot >= 0)
    settings = engine.settings
    steps = min(round(settings.planning.horizon / settings.forecast.dt), settings.forecast.future)
    offsets = torch.arange(1, steps + 1, device=engine.device) * settings.stride
    frame = engine.frame(state.episode, state.step)
    truth, present = engine.timeline.follow(frame, memory.slot.clamp(min=0), offsets)
    scored = present[..., -1] & (others.radius > 0) & (memory.slot >= 0)
    distance = (memory.position[..., :steps, :] - truth[:, None]).square().sum(-1).sqrt()
    error = torch.stack([distance.mean(-1), distance[..., -1]], -1)
    error = torch.where(scored[:, None, :, None], error, 0).sum(2)  # (B, K, 2)
    both = torch.cat([likeliest(error, memory.weight), error.amin(1)], 1)
    return Sighting(
        others.id,
        others.valid,
        memory.position,
        memory.weight,
        memory.patterns,
        both,
        scored.sum(1),
    )
