"""The Gymnasium environment: a batch of one."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from trajsim._util.errors import InputError
from trajsim.config.options import RENDER_MODES, EnvOptions, takes
from trajsim.envs.branching import Branching
from trajsim.envs.core import ENDED, Arrays, EnvCore, EnvState, details_of, row_of
from trajsim.envs.reset_options import chosen_episode
from trajsim.interfaces.scenario import Scenario


class TrafficEnv(Branching, gymnasium.Env[Any, Any]):
    """One Gymnasium environment.

    `reset(options={"episode": id_or_index})` picks an episode; otherwise the seed does.
    """

    metadata = {"render_modes": RENDER_MODES}  # noqa: RUF012

    @takes(EnvOptions)
    def __init__(self, scenario: str | Path | Scenario | None = None, **given: Any) -> None:
        self.core = core = EnvCore(1, EnvOptions.for_learning(scenario, given))
        self.world, self.render_mode = core.world, core.render_mode
        self.metadata = {**self.metadata, "render_fps": core.world.settings.frame_rate}
        self.observation_space = core.simulator.observation_space
        self.action_space = core.simulator.action_space
        self._ended = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Arrays, dict[str, Any]]:
        episode = chosen_episode(options)
        super().reset(seed=seed)
        features, info = self.core.reset(seed, None if episode is None else [episode])
        self._ended, self._episode = False, details_of(self.core.describe(), 0)
        return self._result(features, info)

    def step(self, action: Any) -> tuple[Arrays, float, bool, bool, dict[str, Any]]:
        if self._ended:
            raise InputError(ENDED)
        features, reward, ended, info = self.core.step(np.asarray(action)[None])
        self._ended = ended.item()
        features, details = self._result(features, info)
        return features, reward.item(), self._ended, False, details | self._episode

    def set_state(self, state: EnvState) -> Arrays:
        features = row_of(super().set_state(state), 0)
        self._ended, self._episode = not self.core.now.running, details_of(self.core.describe(), 0)
        return features

    def render(self) -> Any:
        return self.core.render(0) if self.render_mode else None

    def close(self) -> None:
        self.core.close()

    def _result(self, features: Arrays, info: Arrays) -> tuple[Arrays, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        return row_of(features, 0), details_of(info, 0)
