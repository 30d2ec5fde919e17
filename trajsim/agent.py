"""The Agent interface: observations in, actions out."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from trajsim import registry
from trajsim.engine.observation import Observation
from trajsim.envs.features import Features
from trajsim.errors import InputError
from trajsim.settings import Settings


class Setup(NamedTuple):
    """What stays the same through a run."""

    settings: Settings
    predictor: str | None  # its name
    device: torch.device
    compile: bool  # whether the run is long enough for compiling to pay


class Agent(ABC):
    """Steers B robots at once. The episodes of a batch begin together; ended ones stand frozen."""

    looks_ahead = False  # if true it replays the recording, and every output says so
    plan: Tensor | None = None  # (B, T, D) the path that it last intended; logged for failures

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
            if np.shape(action) != actions.shape[1:]:
                raise InputError(f"an action is {actions.shape[1]} numbers; the agent gave {action!r}")
            actions[row] = action
        return torch.from_numpy(actions)


AgentLike = str | Agent | type[Agent] | Callable[[dict[str, Any]], Any]


def load_agent(agent: AgentLike) -> Agent:
    found = registry.find("agent", agent, registry.AGENTS) if isinstance(agent, str) else agent
    found = found() if isinstance(found, type) else found
    if isinstance(found, Agent):
        return found
    if not callable(found):
        raise InputError(f"agent {registry.label(agent)} is neither a trajsim.Agent nor a function")
    return Policy(found)
