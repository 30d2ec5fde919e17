"""The Agent interface: observations in, actions out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from trajsim import registry
from trajsim.engine.observation import Observation
from trajsim.envs.actions import Actions
from trajsim.envs.features import Features
from trajsim.errors import InputError
from trajsim.settings import Settings
from trajsim.tensors import to_numpy


class Setup(NamedTuple):
    """What stays the same through a run."""

    settings: Settings
    predictor: str | None  # its name
    device: torch.device
    compile: bool  # whether the run is long enough for compiling to pay


class Agent(ABC):
    """Steers B robots at once. The episodes of a batch begin together; ended ones stand frozen."""

    looks_ahead = False  # if true it replays the recording, and every output says so
    # (B, M, T, D) metres: the path that it last chose, then any that it rejected. For playback.
    plans: Tensor | None = None

    def start(self, setup: Setup) -> None:  # noqa: B027
        """Called once, before the first episode."""

    def reset(self, observation: Observation) -> None:  # noqa: B027
        """Called with the first observation of each batch of episodes."""

    @abstractmethod
    def act(self, observation: Observation) -> Tensor:
        """(B, D) actions in [-1, 1]."""


class Policy(Agent):
    """A plain function of one episode's Gymnasium observation."""

    def __init__(self, function: Callable[[dict[str, Any]], Any]) -> None:
        self.function = function

    def start(self, setup: Setup) -> None:
        self.features = Features(setup.settings, setup.predictor is not None, setup.device)

    def act(self, observation: Observation) -> Tensor:
        features = {name: value.cpu().numpy() for name, value in self.features(observation).items()}
        actions = np.zeros(observation.robot.position.shape, dtype=np.float32)
        for row in observation.running.nonzero()[:, 0].tolist():
            action = self.function({name: value[row] for name, value in features.items()})
            action = to_numpy(action)
            if np.shape(action) != actions.shape[1:]:
                raise InputError(
                    f"an action is {actions.shape[1]} numbers; the agent gave {action!r}"
                )
            actions[row] = action
        return torch.from_numpy(actions)


class Model(Policy):
    """A Stable-Baselines3 model or policy, or anything else with its `predict` and its spaces."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def start(self, setup: Setup) -> None:
        super().start(setup)
        self.actions = Actions(setup.settings, isinstance(self.model.action_space, spaces.Discrete))
        offered, expected = self.features.observation_space(), self.model.observation_space
        if not isinstance(expected, spaces.Dict) or self.actions.space != self.model.action_space:
            raise InputError(
                f"this model was not trained on trajsim's {setup.settings.name} spaces"
            )
        for name, space in expected.items():
            if name not in offered.spaces or offered[name] != space:
                given = offered[name].shape if name in offered.spaces else "none"
                raise InputError(
                    f"this model was trained with `{name}` of shape {space.shape}, but is given "
                    f"{given}; use the scenario, predictor, neighbours and samples of its training"
                )

    def act(self, observation: Observation) -> Tensor:
        features = self.features(observation)
        arrays = {name: features[name].cpu().numpy() for name in self.model.observation_space}
        return self.actions.to_controls(
            self.model.predict(arrays, deterministic=True)[0], len(observation.step)
        )


AgentLike = Any  # a name, a path, an Agent or its class, a Stable-Baselines3 model, or a function


def load_agent(agent: AgentLike) -> Agent:
    found = agent
    if isinstance(agent, str | Path):
        found = registry.find("agent", str(agent), registry.AGENTS, registry.AGENT_LOADER)
    found = found() if isinstance(found, type) else found
    if isinstance(found, Agent):
        return found
    if hasattr(found, "predict") and hasattr(found, "observation_space"):
        return Model(found)
    if not callable(found):
        raise InputError(
            f"agent {registry.label(agent)} is not a trajsim.Agent, a model or a function"
        )
    return Policy(found)
