"""A native Stable-Baselines3 VecEnv: one engine call and one forecast for all environments."""

from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from trajsim._util.errors import InputError
from trajsim._util.trees import take_rows
from trajsim.config.options import RENDER_MODES, EnvOptions, takes
from trajsim.datatypes.arrays import Array
from trajsim.envs.branching import Branching
from trajsim.envs.core import Arrays, EnvCore, details_of, row_of
from trajsim.envs.reset_options import chosen_episode
from trajsim.interfaces.scenario import Scenario

SHOWN = 4  # environments in a rendered frame
ALWAYS = ("cost", "gap")  # info of every step; building all of it for each would slow training


class TrafficVecEnv(Branching, VecEnv):
    """A Stable-Baselines3 VecEnv, in which an episode that ends gives way to the next at once."""

    def __init__(self, num_envs: int, options: EnvOptions) -> None:
        self.core = core = EnvCore(num_envs, options)
        self.world, self.render_mode = core.world, core.render_mode
        self._idle = details_of(core.reset_info(), 0)
        super().__init__(num_envs, core.simulator.observation_space, core.simulator.action_space)
        self.metadata: dict[str, Any] = {
            "render_modes": RENDER_MODES,
            "render_fps": core.world.settings.frame_rate,
        }

    def reset(self) -> Arrays:
        if len(self._options) != self.num_envs:
            raise InputError(f"options needs one dict for each of {self.num_envs} environments")
        episodes = [chosen_episode(options) for options in self._options]
        seeds, chosen = (
            values if any(each is not None for each in values) else None
            for values in (self._seeds, episodes)
        )
        features, info = self.core.reset(seeds, chosen)
        self.reset_infos = [details_of(info, row) for row in range(self.num_envs)]
        self._reset_seeds()
        self._reset_options()
        return features

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        features, reward, ended, info = self.core.step(self._actions)
        columns = zip(*(info[key].tolist() for key in ALWAYS), strict=True)
        infos: list[dict[str, Any]] = [dict(zip(ALWAYS, values, strict=True)) for values in columns]
        if rows := np.flatnonzero(ended).tolist():
            info |= self.core.describe()
            last = take_rows(features, rows)
            for name, first in self.core.restart_rows(ended).items():
                features[name][rows] = first
            begun = self.core.describe()
            for place, row in enumerate(rows):
                infos[row] = details_of(info, row) | {
                    "terminal_observation": row_of(last, place),
                    "TimeLimit.truncated": False,
                }
                self.reset_infos[row] = self._idle | details_of(begun, row)
        return features, reward, ended, infos

    def get_images(self) -> list[Array | None]:
        return [self.core.render(row) for row in range(min(SHOWN, self.num_envs))]

    def render(self, mode: str | None = None) -> Array | None:
        return self.core.render(0) if self.render_mode == "human" else super().render(mode)

    def close(self) -> None:
        self.core.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise InputError("the environments share one engine; give options to make_sb3 instead")

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        raise InputError("the environments share one engine, so there is no single one to call")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


@takes(EnvOptions)
def make_sb3(
    scenario: str | Path | Scenario, num_envs: int = 256, *, seed: int | None = None, **given: Any
) -> TrafficVecEnv:
    """Environments for Stable-Baselines3, all stepped by one call of the engine.

    Args:
        scenario: A built-in name, a scenario file, `file.py:Name` or a Scenario.
        num_envs: How many.
        seed: Environment i takes `seed + i` at the first reset.
        **given: The options of `gym.make`.

    Returns:
        A VecEnv that restarts each episode as soon as it ends.
    """
    env = TrafficVecEnv(num_envs, EnvOptions.for_learning(scenario, given))
    if seed is not None:
        env.seed(seed)
    return env
