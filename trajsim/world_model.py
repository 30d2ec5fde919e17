"""`trajsim.WorldModel`: a simulator for a planner to search in, made from what it has observed."""

from dataclasses import replace

import torch
from torch import Tensor

from trajsim._util.errors import InputError
from trajsim._util.trees import plain_copy, replaced, take_rows
from trajsim.config.settings import Sensing
from trajsim.datatypes.observation import Observation
from trajsim.datatypes.state import NOBODY, Episodes, SimState, Transition
from trajsim.datatypes.timeline import Timeline
from trajsim.engine.engine import Engine
from trajsim.engine.stages import Mode
from trajsim.interfaces.snapshot import Snapshot
from trajsim.simulator import Simulator
from trajsim.traffic.foreseen import Foreseen

LONG_PRESENT = 2**20  # steps of age, so that nobody who has been seen is excused as a newcomer


class WorldModel:
    """A simulator for planning: the real robot, map and rules, among forecast traffic.

    Its rewards are the built-in terms; terms that are users' functions are left out.

    It is made from an observation alone, so it cannot know the recording. It holds only the agents
    that were seen, who neither react nor turn their bodies. With no forecast, they keep their
    velocities. The robot's actuators have no noise.

    Args:
        now: An Observation of B episodes, or a Snapshot, for which B is 1.

    Attributes:
        weight: (B, K) the probability of each of the forecast's futures.
    """

    def __init__(self, now: Observation | Snapshot) -> None:
        self._now = seen = now.observation() if isinstance(now, Snapshot) else now
        paths, self.weight = _futures(seen)
        scene = torch.arange(len(seen.step), device=paths.device)
        each = take_rows(
            seen._replace(history=None, forecast=None), scene.repeat_interleave(paths.shape[1])
        )
        engine = _ModelEngine(
            replace(seen.settings, sensing=Sensing()),
            _timeline(each),
            seen.terrain,
            _episodes(each),
            Foreseen(paths.flatten(0, 1), each.step),
            history=False,
        )
        engine.actuator_noise = 0.0
        self._simulator = Simulator.of_engine(engine, Mode(history=False))

    def reset(self, future: Tensor | int | None = None) -> tuple[SimState, Observation]:
        """The present of each of the B episodes.

        Args:
            future: Which of the K futures the traffic follows, as one number or (B,). By default
                it is each episode's likeliest.

        Returns:
            The state, and its Observation.
        """
        now, engine, (scenes, futures) = self._now, self._simulator.engine, self.weight.shape
        future = self.weight.argmax(1) if future is None else torch.as_tensor(future).to(now.step)
        if future.shape not in ((), (scenes,)) or ((future < 0) | (future >= futures)).any():
            raise InputError(f"future must be from 0 to {futures - 1}, once or for each episode")
        episode = torch.arange(scenes, device=engine.device) * futures + future
        others = now.others
        trail = torch.stack(
            [others.position - others.velocity * now.settings.dt, others.position], 1
        )
        scene = engine.reset(episode, now.key, torch.zeros_like(episode))
        scene = replaced(scene, step=now.step, waypoint=now.waypoint, trail=trail.mT)
        scene = replaced(scene, conduct=now.conduct or scene.conduct)
        state = plain_copy(SimState.beginning(scene).ended(~now.running))
        return state, self._simulator.observe(state)

    def step(self, state: SimState, action: Tensor) -> tuple[SimState, Observation, Transition]:
        """Advance each row by one step, as `Simulator.step` does.

        Args:
            state: From this model's `reset` or `step`, or from `SimState.take`.
            action: (B, A) continuous actions.

        Returns:
            The next state, its Observation (with no history or forecast), and what happened.
        """
        return self._simulator.step(state, action)

    def observe(self, state: SimState) -> Observation:
        """The Observation of a state, with no history or forecast."""
        return self._simulator.observe(state)


class _ModelEngine(Engine):
    """An Engine in which nobody comes or goes, so each episode has one frame: its present."""

    def frame(self, episode: Tensor, step: Tensor) -> Tensor:
        return episode


def _futures(now: Observation) -> tuple[Tensor, Tensor]:
    """Paths (B, K, T + 1, N, D) from the present, a step apart, and their weights (B, K)."""
    settings, others = now.settings, now.others
    steps = 1 if now.forecast is None else (settings.forecast.future - 1) * settings.stride
    seconds = torch.arange(steps + 1, device=now.step.device) * settings.dt
    paths = now.expected(seconds).where(others.valid[:, None, :, None, None], 0).transpose(2, 3)
    return paths, paths.new_ones(paths.shape[:2]) if now.forecast is None else now.forecast.weight


def _timeline(now: Observation) -> Timeline:
    others, frame = now.others, torch.arange(len(now.step), device=now.step.device)
    age = torch.where(others.valid, LONG_PRESENT, -1)
    tags = torch.stack([age, others.id, others.kind], 1).int()
    body = None
    if others.size is not None and others.heading is not None:
        is_box = others.size.new_tensor(now.settings.class_boxes)[others.kind] > 0
        body = torch.cat([(others.size * is_box / 2).mT, others.heading[:, None]], 1)
    return Timeline(others.position.mT.contiguous(), tags, now.wind, frame, frame, frame, body)


def _episodes(now: Observation) -> Episodes:
    return Episodes(
        frame=torch.arange(len(now.step), device=now.step.device),
        limit=now.step + (now.time_left / now.settings.dt).round().long(),
        layout=now.layout,
        hidden=torch.full_like(now.step, NOBODY).int(),
        kind=torch.zeros_like(now.step),
        key=torch.zeros_like(now.step),
        start=now.robot,
        route=now.route.table,
        length=now.route_length,
        pace=now.pace,
        recorded=now.robot.position[:, None],
    )
