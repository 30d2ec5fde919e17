"""The Agent interface: observations in, actions out."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from trajsim import registry
from trajsim.data.layout import Layout
from trajsim.engine.accelerate import Compiling
from trajsim.engine.observation import Observation
from trajsim.envs.actions import Actions
from trajsim.envs.features import Features
from trajsim.errors import InputError, is_failure
from trajsim.plans import episode_plans, stack_padded
from trajsim.settings import Settings
from trajsim.snapshot import Snapshots
from trajsim.tensors import to_numpy


class Setup(NamedTuple):
    """What stays the same through a run."""

    settings: Settings
    predictor: str | None  # its name
    device: torch.device
    compile: Compiling  # truthy if it was asked for, or the run is long enough for it to pay
    layouts: Sequence[Layout] = ()  # the maps, which `Observation.layout` numbers


class Agent(ABC):
    """Steers B robots at once. The episodes of a batch begin together; ended ones stand frozen."""

    looks_ahead = False  # if true it replays the recording, and every output says so
    reads_regions = True  # if false, forecasts come without `radius`, which saves calibrating
    # (B, M, T, D) metres: the path that it last chose, then any that it rejected. For playback.
    plans: Tensor | None = None
    failures: dict[int, str] | None = None  # by row: why its last action was NaN

    def start(self, setup: Setup) -> None:  # noqa: B027
        """Called once, before the first episode."""

    def reset(self, observation: Observation) -> None:  # noqa: B027
        """Called with the first observation of each batch of episodes."""

    @abstractmethod
    def act(self, observation: Observation) -> Tensor:
        """(B, D) actions in [-1, 1]."""


class OneByOne(Agent):
    """Asks for each episode's action in turn, so that an exception fails that episode alone."""

    def act_each(self, observation: Observation, decide: Callable[[int], Any]) -> Tensor:
        actions, self.failures = np.zeros(observation.robot.position.shape, dtype=np.float32), {}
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
    """A NumPy class with `act(snapshot)`. Each episode has an object of its own."""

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
        self.plans = stack_padded(
            [
                episode_plans(getattr(self.objects.get(row), "plans", None), actions.shape[1])
                for row in range(len(actions))
            ]
        )
        return actions


class Policy(OneByOne):
    """A plain function of one episode's Gymnasium observation."""

    reads_regions = False

    def __init__(self, function: Callable[[dict[str, Any]], Any]) -> None:
        self.function = function

    def start(self, setup: Setup) -> None:
        self.features = Features(setup.settings, setup.predictor is not None, setup.device)

    def act(self, observation: Observation) -> Tensor:
        features = to_numpy(self.features(observation))
        return self.act_each(
            observation, lambda row: self.function({k: v[row] for k, v in features.items()})
        )


class Model(Policy):
    """A Stable-Baselines3 model or policy, or anything else with its `predict` and its spaces.

    It runs under the wrappers of its training, and a recurrent one keeps its memory in an episode.
    """

    def __init__(self, model: Any) -> None:
        self.model = model

    def start(self, setup: Setup) -> None:
        from trajsim.envs.training_wrappers import TrainingWrappers  # SB3 is slow to import

        super().start(setup)
        self.wrappers = TrainingWrappers(self.model, self.features.observation_space())
        expected = self.wrappers.action_space
        self.actions = Actions(setup.settings, isinstance(expected, spaces.Discrete))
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


AgentLike = Any  # a name, a path, an Agent or a NumPy planner or their class, a model, a function


def load_agent(agent: AgentLike) -> Agent:
    found = agent
    if isinstance(agent, str | Path):
        found = registry.find("agent", str(agent), registry.AGENTS, registry.AGENT_LOADER)
    batched = issubclass(found if isinstance(found, type) else type(found), Agent)
    if hasattr(found, "act") and not batched:
        return Planner(found)
    found = found() if isinstance(found, type) else found
    if isinstance(found, Agent):
        return found
    if hasattr(found, "predict") and hasattr(found, "observation_space"):
        return Model(found)
    if not callable(found):
        raise InputError(
            f"agent {registry.label(agent)} is not a trajsim.Agent, a class with `act`, a model or "
            "a function"
        )
    return Policy(found)


def check_on_the_ground(name: str, settings: Settings) -> None:
    if settings.robot.dimensions != 2:
        raise InputError(f"{name} is for robots on the ground, and {settings.name} is in the air")
