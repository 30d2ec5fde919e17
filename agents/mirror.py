"""Showing a policy half of its episodes with left and right swapped."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from trajsim.datatypes.arrays import Array
from trajsim.envs.sb3 import TrafficVecEnv

MIRRORED = slice(1, None, 2)


def can_mirror(env: TrafficVecEnv) -> bool:
    """Whether the scenario, the robot and every observation block have a mirror image."""
    simulator = env.core.simulator
    features = {name: box.low for name, box in simulator.observation_space.items()}  # type: ignore[attr-defined]
    robot = simulator.settings.robot
    mirrors = robot.mirror(robot.action_space.low), simulator.features.mirror(features)
    return simulator.settings.symmetry.mirror and all(each is not None for each in mirrors)


class Mirror(VecEnvWrapper):
    """A wrapper that mirrors every second environment. It needs continuous actions."""

    def __init__(self, venv: TrafficVecEnv) -> None:
        super().__init__(venv)
        self.features, self.robot = venv.core.simulator.features, venv.core.simulator.settings.robot

    def reset(self) -> dict[str, Array]:
        return self._flip(self.venv.reset(), MIRRORED)

    def step_async(self, actions: Array) -> None:
        actions = np.array(actions)
        actions[MIRRORED] = self.robot.mirror(actions[MIRRORED])
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        features, reward, ended, infos = self.venv.step_wait()
        for row in np.flatnonzero(ended[MIRRORED]) * 2 + 1:
            self._flip(infos[row]["terminal_observation"], slice(None))
        return self._flip(features, MIRRORED), reward, ended, infos

    def _flip(self, features: Any, rows: slice) -> dict[str, Array]:
        mirrored = self.features.mirror({name: values[rows] for name, values in features.items()})
        assert mirrored is not None
        for name, values in mirrored.items():
            features[name][rows] = values
        return features
