"""Agents that read the Gymnasium observation: plain functions, and trained models."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gymnasium import spaces
from torch import Tensor

from trajsim._compile.compiler import Compiler
from trajsim._util.errors import InputError
from trajsim._util.trees import take_rows, to_numpy
from trajsim.datatypes.observation import Observation
from trajsim.dynamics.actions import Actions
from trajsim.interfaces.agent import Agent, Setup
from trajsim.interfaces.numpy_planner import OneByOne
from trajsim.sensors.features import Features


class Policy(Agent):
    """An Agent that acts on the Gymnasium observation, which `features` gives."""

    reads_regions = False

    def start(self, setup: Setup) -> None:
        self.features = Features.load(
            setup.observation, setup.settings, setup.predictor is not None, setup.device
        )
        for block in self.features.blocks:
            block.compile(Compiler(setup.compile, setup.device))


class FunctionPolicy(Policy, OneByOne):
    """A Policy from a plain function of one episode's observation."""

    def __init__(self, function: Callable[[dict[str, Any]], Any]) -> None:
        self.function = function

    def act(self, observation: Observation) -> Tensor:
        features = to_numpy(self.features(observation))
        return self.act_each(
            observation, lambda row: partial(self.function, take_rows(features, row))
        )


class Model(Policy):
    """A Stable-Baselines3 model or policy, or anything else with its `predict` and its spaces.

    It runs under the wrappers of its training, and a recurrent one keeps its memory in an episode.
    """

    def __init__(self, model: Any) -> None:
        self.model = model

    def start(self, setup: Setup) -> None:
        from trajsim.evaluation.agents.training_wrappers import (
            TrainingWrappers,  # SB3 is slow to import
        )

        super().start(setup)
        self.wrappers = TrainingWrappers(self.model, self.features.space())
        expected = self.wrappers.action_space
        self.actions = Actions(
            setup.settings.robot.action_space, isinstance(expected, spaces.Discrete)
        )
        if self.actions.space != expected:
            raise InputError(
                f"this model gives actions in {expected}, but {setup.settings.name} takes "
                f"{self.actions.space}; if a wrapper converted them, load the model with its `env`"
            )

    def reset(self, observation: Observation) -> None:
        self.replays, self.memory = self.wrappers.replays(len(observation.step)), None

    def act(self, observation: Observation) -> Tensor:
        features = self.features(observation)
        seen = {name: to_numpy(features[name]) for name in self.wrappers.observation_space}
        for replay in reversed(self.replays):
            seen = replay.observe(seen)
        recalled: dict[str, Any] = {} if self.memory is None else {"state": self.memory}
        action, self.memory = self.model.predict(seen, deterministic=True, **recalled)
        for replay in self.replays:
            action = replay.act(action)
        return self.actions.to_controls(action, len(observation.step))
