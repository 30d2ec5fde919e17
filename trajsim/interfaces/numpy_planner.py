"""Planners that are written in NumPy, for one episode at a time."""

import traceback
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trajsim._util.errors import InputError, is_failure
from trajsim._util.trees import to_numpy
from trajsim.config import registry
from trajsim.datatypes.observation import Observation
from trajsim.interfaces.agent import Agent, Setup
from trajsim.interfaces.plans import episode_plans, stack_padded
from trajsim.interfaces.snapshot import Snapshots


class OneByOne(Agent):
    """Asks for each episode's action in turn, so that an exception fails that episode alone."""

    def act_each(self, observation: Observation, decide: Callable[[int], Any]) -> Tensor:
        """(B, A) actions, from `decide(row)` for each episode that is running."""
        shape = len(observation.step), *observation.settings.robot.action_space.shape
        actions, self.failures = np.zeros(shape, dtype=np.float32), {}
        for row in observation.running.nonzero()[:, 0].tolist():
            try:
                action = to_numpy(decide(row))
            except Exception as error:
                if not is_failure(error):
                    raise
                actions[row], self.failures[row] = np.nan, traceback.format_exc()
                continue
            if np.shape(action) != actions.shape[1:]:
                raise InputError(
                    f"an action is {actions.shape[1]} numbers; the agent gave {action!r}"
                )
            actions[row] = action
        return torch.from_numpy(actions)


class Planner(OneByOne):
    """An Agent from a NumPy class with `act(snapshot)`. Each episode has an object of its own."""

    def __init__(self, given: Any) -> None:
        self.given = given

    def start(self, setup: Setup) -> None:
        self.free_spaces = [layout.free for layout in setup.layouts]

    def reset(self, observation: Observation) -> None:
        self.objects: dict[int, Any] = {}

    def act(self, observation: Observation) -> Tensor:
        snapshots = Snapshots(observation, self.free_spaces)

        def decide(row: int) -> Any:
            snapshot = snapshots[row]
            if row not in self.objects:
                self.objects[row] = registry.fresh(self.given)
                if hasattr(self.given, "reset"):
                    self.objects[row].reset(snapshot)
            return self.objects[row].act(snapshot)

        actions = self.act_each(observation, decide)
        dimensions = observation.robot.position.shape[1]
        self.plans = stack_padded(
            [
                episode_plans(getattr(self.objects.get(row), "plans", None), dimensions)
                for row in range(len(actions))
            ]
        )
        return actions
