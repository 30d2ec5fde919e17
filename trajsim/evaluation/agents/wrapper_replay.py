"""Running one of a model's training wrappers during an evaluation, where there is no environment.

The wrapper is copied onto a stand-in, which hands it the evaluation's observations. So its own code
does the normalising or stacking, and the original's state is left alone.
"""

from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import NormalizeObservation
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from trajsim._util.errors import InputError
from trajsim.datatypes.arrays import Array

Rows = Any  # an array, or a dict of them, with the episodes along the first axis
BARE = "if it changes neither observations nor actions, pass `model.policy` as the agent"


class StandIn(gymnasium.Env[Any, Any]):
    """A dummy environment that gives the observation it was handed, and notes the actions it gets.

    Rewards and `info` are NaN, so that it shows if a wrapper puts them into observations.
    """

    def __init__(self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any]):
        self.observation_space, self.action_space = observation_space, action_space
        self.observation: Rows = None
        self.actions: list[Array] = []

    def reset(self, **_: Any) -> Any:
        return self.observation, _unknown_info()

    def step(self, action: Any) -> Any:
        self.actions.append(np.array(action))
        return self.observation, np.nan, False, False, _unknown_info()


class VecStandIn(StandIn):
    """A StandIn with as much of Stable-Baselines3's `VecEnv` as a wrapper needs."""

    def __init__(
        self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any], num_envs: int
    ):
        super().__init__(observation_space, action_space)
        self.num_envs = num_envs

    def get_attr(self, name: str, indices: Any = None) -> list[Any]:
        """This object's attribute, once for each environment."""
        return [getattr(self, name)] * self.num_envs

    def reset(self, **_: Any) -> Any:
        return self.observation

    def step_async(self, actions: Array) -> None:
        """Note the actions."""
        self.actions.append(np.array(actions))

    def step_wait(self) -> Any:
        """The observation that was handed in, NaN rewards, no ends, and unknown infos."""
        count = self.num_envs
        infos = [_unknown_info() for _ in range(count)]
        return self.observation, np.full(count, np.nan), np.zeros(count, bool), infos

    def step(self, action: Any) -> Any:
        self.step_async(action)
        return self.step_wait()


class Replay:
    """Runs one wrapper for episodes that begin together. `observe` and `act` take turns."""

    def __init__(self, wrapper: Any, beneath: Sequence[Any], count: int) -> None:
        """`beneath` is all that it wraps, from the outside in."""
        self.wrapper, self.beneath, self.count = wrapper, beneath, count
        self.is_vector = isinstance(wrapper, VecEnv)
        # A copy serves as many episodes as the original did; the last one's spare rows repeat.
        self.rows: Sequence[Any] = range(count)
        if self.is_vector:
            copies = -(-count // wrapper.num_envs)
            self.rows = list(np.resize(np.arange(count), (copies, wrapper.num_envs)))
        self.copies: list[tuple[Any, StandIn]] = []
        self.action: Array | None = None

    def observe(self, observation: Rows) -> Rows:
        """What the wrapper makes of these observations."""
        if isinstance(self.wrapper, gymnasium.ActionWrapper) and self.copies:
            return observation
        try:
            self.copies = self.copies or [self._copy() for _ in self.rows]
            parts = [
                self._pass(*each, _take(observation, rows), rows)
                for each, rows in zip(self.copies, self.rows, strict=True)
            ]
        except InputError:
            raise
        except Exception as error:
            raise self._refusal(f"raises {error!r} away from its environment") from error
        return self._join(parts)

    def act(self, action: Array) -> Array:
        """What the wrapper makes of these actions."""
        self.action = action
        if isinstance(self.wrapper, gymnasium.ActionWrapper):
            return np.stack(
                [copy.action(a) for (copy, _), a in zip(self.copies, action, strict=True)]
            )
        return action

    def _pass(self, copy: Any, stand_in: StandIn, observation: Rows, rows: Any) -> Rows:
        stand_in.observation, stand_in.actions = observation, []
        if self.action is None:
            expected, result = [], copy.reset()
            result = result if self.is_vector else result[0]
        else:
            expected, result = [self.action[rows]], copy.step(self.action[rows].copy())[0]
        if not np.array_equal(stand_in.actions, expected):
            raise self._refusal("changes or repeats actions, and is no gymnasium.ActionWrapper")
        return result

    def _copy(self) -> tuple[Any, StandIn]:
        wrapper, inner = self.wrapper, self.beneath[0]
        stand_in = (
            VecStandIn(inner.observation_space, inner.action_space, wrapper.num_envs)
            if self.is_vector
            else StandIn(inner.observation_space, inner.action_space)
        )
        # A VecEnvWrapper's own attribute lookup defeats `deepcopy`, so its fields are copied.
        copy, fields = object.__new__(type(wrapper)), vars(wrapper)
        memo: dict[int, Any] = {id(each): stand_in for each in self.beneath} | {id(wrapper): copy}
        vars(copy).update(
            {k: v if k == "class_attributes" else deepcopy(v, memo) for k, v in fields.items()}
        )
        setattr(copy, "venv" if self.is_vector else "env", stand_in)
        if isinstance(copy, VecNormalize):
            copy.training = False
        if isinstance(copy, NormalizeObservation):
            copy.update_running_mean = False
        return copy, stand_in

    def _join(self, parts: list[Rows]) -> Rows:
        if isinstance(parts[0], dict):
            return {key: self._join([part[key] for part in parts]) for key in parts[0]}
        joined = np.concatenate(parts)[: self.count] if self.is_vector else np.stack(parts)
        if np.isnan(joined).any():
            raise self._refusal("puts rewards or `info` into observations")
        return joined

    def _refusal(self, reason: str) -> InputError:
        name = type(self.wrapper).__name__
        return InputError(f"this model's wrapper {name} cannot be replayed: it {reason}; {BARE}")


def _take(observation: Rows, rows: Any) -> Rows:
    if isinstance(observation, dict):
        return {key: values[rows] for key, values in observation.items()}
    return observation[rows]


def _unknown_info() -> dict[str, float]:
    return defaultdict(lambda: np.nan)
