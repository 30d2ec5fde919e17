"""Clips of an agent that drives now: a planner, or the person at the keyboard."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import pygame
import torch
from torch import Tensor

from trajsim.agent import Agent
from trajsim.engine.dynamics import Command, PointMass
from trajsim.engine.observation import Observation
from trajsim.evaluation.bench import Bench, assemble
from trajsim.evaluation.rollout import Rollout, Trace
from trajsim.evaluation.tables import tabulate
from trajsim.tensors import bearing, norm
from trajsim.viewer.clip import Clip
from trajsim.viewer.sources import Runs, Source

DRIVING_KEYS = (
    (pygame.K_UP, pygame.K_DOWN),
    (pygame.K_LEFT, pygame.K_RIGHT),
    (pygame.K_w, pygame.K_s),
)


class Keyboard(Agent):
    """Arrows are throttle and steering, W and S up and down. A player runs where they point."""

    __name__ = "keyboard"

    def __init__(self) -> None:
        self.held: set[int] = set()

    def act(self, observation: Observation) -> Tensor:
        settings = observation.settings
        axes = observation.pace.new_tensor(
            [[(a in self.held) - (b in self.held) for a, b in DRIVING_KEYS]]
        )
        if not isinstance(settings.robot, PointMass):
            return axes[:, : settings.robot.dimensions]
        way = torch.stack([-axes[:, 1], axes[:, 0]], 1)
        command = Command(bearing(way), norm(way) * settings.robot.max_speed, axes[:, 2])
        return settings.robot.steer(observation.robot, command, settings.dt)


class Driven(Source):
    """Each episode is run to its end when it is first asked for, with everything logged."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.scenario, self.names = bench, bench.world.scenario, bench.world.suite.ids
        self._run = lru_cache(maxsize=8)(
            lambda index: self._clip(index, self._begin(index).finish())
        )

    def clip(self, index: int) -> Clip:
        return self._run(index)

    def failed(self, index: int) -> bool:
        return self.clip(index).drives[0].outcome != "success"

    def _begin(self, index: int) -> Rollout:
        return self.bench.begin(np.array([index]), 1)

    def _clip(self, index: int, trace: Trace) -> Clip:
        tables = tabulate(self.bench.world, np.array([index]), trace, keep_all=True)
        run = assemble(self.bench.world, self.bench.description, [tables])
        clip = Runs([run], self.scenario).clip(0)
        layout = self.bench.world.dataset.layouts[run.episodes["layout"][0]]
        return replace(clip, title=f"{index}: {self.names[index]}", layout=layout)


class ByHand(Driven):
    """The episode grows a step at a time, as the playhead reaches its end."""

    by_hand = True

    def clip(self, index: int) -> Clip:
        self.current, self.rollout = index, self._begin(index)
        return self._step(set())

    def failed(self, index: int) -> bool:
        return False

    def extend(self, held: set[int]) -> Clip | None:
        return self._step(held) if self.rollout.running.any() else None

    def _step(self, held: set[int]) -> Clip:
        assert isinstance(self.bench.agent, Keyboard)
        self.bench.agent.held = held
        self.rollout.step()
        return self._clip(self.current, self.rollout.trace())
