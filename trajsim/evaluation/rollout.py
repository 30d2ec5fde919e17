"""Running one batch of episodes to its end, and keeping what happened at every step."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from trajsim.agent import Agent
from trajsim.engine.dynamics import Robot
from trajsim.engine.loop import Loop, Moment
from trajsim.engine.observation import Observation
from trajsim.engine.state import RUNNING, Transition
from trajsim.errors import InputError
from trajsim.tensors import map_tensors, to_device, where_rows


class Sighting(NamedTuple):
    """A forecast when it was made, and how it turned out."""

    id: Tensor  # (B, N)
    valid: Tensor  # (B, N)
    position: Tensor  # (B, K, N, F, D) metres
    weight: Tensor  # (B, K)
    error: Tensor  # (B, 4) sums over agents: the likeliest future's ADE and FDE, then the best's
    scored: Tensor  # (B,) agents in those sums


class Trace(NamedTuple):
    """On the CPU. Axis 1 is time: entry t is the step from t to t + 1, but robot t is the state."""

    steps: Tensor  # (B,) that each episode took
    robot: Robot  # (B, T + 1, ...)
    action: Tensor  # (B, T, D)
    transition: Transition  # (B, T, ...)
    plan: Tensor | None  # (B, T, horizon, D)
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


def roll_out(
    loop: Loop[Observation], agent: Agent, episode: Tensor, wanted: int, seed: int, stopwatch: Stopwatch
) -> Trace:
    """Only the first `wanted` episodes count; any others pad the batch to its compiled size."""
    engine, forecaster, size = loop.engine, loop.forecaster, len(episode)
    zeros = torch.zeros_like(episode)
    (state, memory), observation = loop.reset(episode, zeros + seed, zeros)
    running, steps = torch.arange(size, device=engine.device) < wanted, zeros
    robots, moves, plans, sightings = [state.robot], [], [], {}
    agent.reset(observation)
    while running.any():
        if forecaster and len(moves) % forecaster.every == 0:
            sightings[len(moves)] = to_device(_sight(loop, Moment(state, memory), observation), "cpu")
        # The agent gets copies, so that nothing that it does to them can move the robot.
        shown = map_tensors(torch.clone, observation._replace(running=running))
        with stopwatch.lap("planner", size):
            action = agent.act(shown)
        action = _checked(action, observation, running)
        moved, transition = loop.move(state, action, None)
        state, steps = where_rows(running, moved, state), steps + running
        running = running & (transition.outcome == RUNNING)
        if forecaster and (len(moves) + 1) % forecaster.every == 0:
            with stopwatch.lap("predictor", size * forecaster.every):
                memory = forecaster.refresh(state, memory, running)
        observation = loop.look(state, memory)
        robots.append(state.robot)
        moves.append((action, transition))
        if agent.plan is not None:
            plans.append(agent.plan.detach().clone())

    def in_time(*frames: Tensor) -> Tensor:
        return torch.stack(frames, 1)[:wanted].cpu()

    plan = in_time(*plans) if len(plans) == len(moves) else None
    robot, (action, transition) = map_tensors(in_time, *robots), map_tensors(in_time, *moves)
    return Trace(steps[:wanted].cpu(), robot, action, transition, plan, sightings)


def _checked(action: object, observation: Observation, running: Tensor) -> Tensor:
    like = observation.robot.position
    given = torch.as_tensor(action).detach().to(like)
    if given.shape != like.shape:
        raise InputError(f"the agent gave actions of shape {tuple(given.shape)}, not {tuple(like.shape)}")
    given = torch.where(running[:, None], given, 0).contiguous()
    if not given.isfinite().all():
        raise InputError(f"the agent gave an action that is not finite at step {int(observation.step.max())}")
    return given


def _sight(loop: Loop[Observation], moment: Moment, observation: Observation) -> Sighting:
    """Score a fresh forecast over the planning horizon, for solid agents who stay that long."""
    engine, (state, memory), others = loop.engine, moment, observation.others
    assert memory
    if not (memory.position.isfinite().all(-1).all(-1) | ~others.valid[:, None]).all():
        raise InputError("the predictor gave a forecast that is not finite")
    settings = engine.settings
    steps = min(round(settings.planning.horizon / settings.forecast.dt), settings.forecast.future)
    offsets = torch.arange(1, steps + 1, device=engine.device) * settings.stride
    frame = engine.frame(state.episode, state.step)
    truth, present = engine.timeline.follow(frame, memory.slot.clamp(min=0), offsets)
    scored = present[..., -1] & (others.radius > 0)
    distance = (memory.position[..., :steps, :] - truth[:, None]).square().sum(-1).sqrt()
    error = torch.stack([distance.mean(-1), distance[..., -1]], -1)
    error = torch.where(scored[:, None, :, None], error, 0).sum(2)  # (B, K, 2)
    likeliest = error.take_along_dim(memory.weight.argmax(1)[:, None, None], 1)[:, 0]
    both = torch.cat([likeliest, error.amin(1)], 1)
    return Sighting(others.id, others.valid, memory.position, memory.weight, both, scored.sum(1))
