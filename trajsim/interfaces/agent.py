"""The Agent interface: observations in, actions out."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from trajsim._util.errors import InputError
from trajsim.config.options import Compiling
from trajsim.config.settings import Settings
from trajsim.datatypes.layout import Layout
from trajsim.datatypes.observation import Observation


class Setup(NamedTuple):
    """What an Agent is told once, at `start`: all that stays the same through a run."""

    settings: Settings
    predictor: str | None  # its name
    device: torch.device
    compile: Compiling  # truthy if it was asked for, or the run is long enough for it to pay
    layouts: Sequence[Layout] = ()  # the maps, which `Observation.layout` numbers
    observation: Sequence[Any] | None = None  # the option that names the blocks a policy sees


class Agent(ABC):
    """A planner or policy that steers B robots at once.

    The episodes of a batch begin together, and those that have ended stand frozen.
    """

    looks_ahead = False  # if true it is shown the route's owner, and every output says so
    moves_freely = False  # if true its actions are displacements, within no limits
    reads_regions = True  # if false, forecasts come without `radius`, which saves calibrating
    # (B, M, T, D) metres: the path that it last chose, then any that it rejected. For playback.
    plans: Tensor | None = None
    shares_plan = False  # if true, traffic that reacts is forecast given the first of `plans`
    failures: dict[int, str] | None = None  # by row: why its last action was NaN

    def start(self, setup: Setup) -> None:  # noqa: B027
        """Called once, before the first episode."""

    def reset(self, observation: Observation) -> None:  # noqa: B027
        """Called with the first observation of each batch of episodes."""

    def restart(self, observation: Observation, marked: Tensor) -> None:
        """Called under an `Expert`, when only the rows that are marked (B,) begin new episodes."""
        self.reset(observation)

    @abstractmethod
    def act(self, observation: Observation) -> Tensor:
        """Choose an action for each robot.

        Args:
            observation: The present of B episodes.

        Returns:
            (B, A) actions, in the action space of the robot.
        """

    def close(self) -> None:  # noqa: B027
        """Called after the last episode, however the run ends."""


def check_on_the_ground(name: str, settings: Settings) -> None:
    """Raise InputError if the planner `name`, which is 2-D only, is used in the air."""
    if settings.robot.dimensions != 2:
        raise InputError(f"{name} is for robots on the ground, and {settings.name} is in the air")
