"""Clips of an agent that drives now: a planner, or the person at the keyboard."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import pygame
import torch
from torch import Tensor

from trajsim._util.vectors import bearing, norm
from trajsim.datatypes.observation import Observation
from trajsim.datatypes.robot import Command
from trajsim.dynamics.actuators import bare
from trajsim.dynamics.bicycle import Bicycle
from trajsim.dynamics.differential_drive import DifferentialDrive
from trajsim.dynamics.fixed_wing import FixedWing
from trajsim.dynamics.unicycle import Unicycle
from trajsim.evaluation.evaluator import Evaluator, assemble
from trajsim.evaluation.rollout import Rollout, Trace
from trajsim.evaluation.runs.run import Run
from trajsim.evaluation.tables import tabulate
from trajsim.interfaces.agent import Agent
from trajsim.viewer.clip import Clip
from trajsim.viewer.playlists import Playlist, Runs

DRIVING_KEYS = (
    (pygame.K_UP, pygame.K_DOWN),
    (pygame.K_LEFT, pygame.K_RIGHT),
    (pygame.K_w, pygame.K_s),
)


class Keyboard(Agent):
    """An agent driven by the keys held: arrows for throttle and steering, W and S to climb.

    A robot that is not steered like a vehicle goes where the arrows point.
    """

    __name__ = "keyboard"

    def __init__(self) -> None:
        self.held: set[int] = set()

    def act(self, observation: Observation) -> Tensor:
        settings = observation.settings
        axes = observation.pace.new_tensor(
            [[(a in self.held) - (b in self.held) for a, b in DRIVING_KEYS]]
        )
        if isinstance(bare(settings.robot), Unicycle | FixedWing | Bicycle | DifferentialDrive):
            return axes[:, : settings.robot.dimensions]
        way = torch.stack([-axes[:, 1], axes[:, 0]], 1)
        command = Command(bearing(way), norm(way) * settings.robot.max_speed, axes[:, 2])
        return settings.robot.steer(observation.robot, command, settings.dt)


def run_of(evaluator: Evaluator, index: int, trace: Trace) -> Run:
    """The fully logged Run of one episode, as far as it has gone."""
    tables = tabulate(evaluator.world, np.array([index]), trace, keep_all=True)
    return assemble(evaluator.world, evaluator.description, [tables])


class Driven(Playlist):
    """A playlist that runs each episode to its end, fully logged, when it is first asked for."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator, self.scenario, self.names = (
            evaluator,
            evaluator.world.scenario,
            evaluator.world.suite.ids,
        )
        self._run = lru_cache(maxsize=8)(
            lambda index: self._clip(index, self._begin(index).finish())
        )

    def clip(self, index: int) -> Clip:
        return self._run(index)

    def failed(self, index: int) -> bool:
        return self.clip(index).drives[0].outcome != "success"

    def close(self) -> None:
        self.evaluator.agent.close()

    def _begin(self, index: int) -> Rollout:
        return self.evaluator.begin(np.array([index]), 1)

    def _clip(self, index: int, trace: Trace) -> Clip:
        run = run_of(self.evaluator, index, trace)
        clip = Runs([run], self.scenario).clip(0)
        layout = self.evaluator.world.layouts[run.episodes["layout"][0]]
        return replace(clip, title=f"{index}: {self.names[index]}", layout=layout)


class ByHand(Driven):
    """A keyboard-driven playlist: the episode grows by a step as the playhead reaches its end."""

    by_hand = True

    def clip(self, index: int) -> Clip:
        self.current, self.rollout = index, self._begin(index)
        return self._step(set())

    def failed(self, index: int) -> bool:
        return False

    def extend(self, held: set[int]) -> Clip | None:
        return self._step(held) if self.rollout.undecided.any() else None

    def _step(self, held: set[int]) -> Clip:
        assert isinstance(self.evaluator.agent, Keyboard)
        self.evaluator.agent.held = held
        self.rollout.step()
        return self._clip(self.current, self.rollout.trace())
