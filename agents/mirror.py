"""Showing a policy half of its episodes with left and right swapped."""

import numpy as np
from stable_baselines3.common.vec_env import VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from trajsim.data.recording import Array
from trajsim.envs.sb3 import TrafficVecEnv


class Mirror(VecEnvWrapper):
    """Every second environment is seen in a mirror. For continuous actions."""

    def __init__(self, venv: TrafficVecEnv) -> None:
        super().__init__(venv)
        self.flips = venv.core.features.mirrored()

    def reset(self) -> dict[str, Array]:
        return self._flip(self.venv.reset(), slice(1, None, 2))  # type: ignore[arg-type]

    def step_async(self, actions: Array) -> None:
        actions = np.array(actions)
        actions[1::2, 1] *= -1
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        features, reward, ended, infos = self.venv.step_wait()
        for row in np.flatnonzero(ended[1::2]) * 2 + 1:
            self._flip(infos[row]["terminal_observation"], slice(None))
        return self._flip(features, slice(1, None, 2)), reward, ended, infos  # type: ignore[arg-type]

    def _flip(self, features: dict[str, Array], rows: slice) -> dict[str, Array]:
        for name, values in features.items():
            index, sign = self.flips[name]
            values[rows] = values[rows][..., index] * sign
        return features
