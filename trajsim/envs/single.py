"""The Gymnasium environment: a batch of one."""

from typing import Any

import gymnasium
import numpy as np

from trajsim.envs.core import ENDED, Arrays, EnvCore, details_of, row_of
from trajsim.envs.options import RENDER_MODES, Options, chosen_episode
from trajsim.errors import InputError


class TrafficEnv(gymnasium.Env[Any, Any]):
    """`reset(options={"episode": id_or_index})` picks an episode; otherwise the seed does."""

    metadata = {"render_modes": RENDER_MODES}  # noqa: RUF012

    def __init__(self, **options: Any) -> None:
        self.core = core = EnvCore(1, Options.of(options))
        self.world, self.render_mode = core.world, core.render_mode
        self.metadata = {**self.metadata, "render_fps": core.world.settings.frame_rate}
        self.observation_space = core.features.observation_space()
        self.action_space = core.actions.space
        self._ended = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Arrays, dict[str, Any]]:
        episode = chosen_episode(options)
        super().reset(seed=seed)
        features, info = self.core.reset([seed], [episode])
        self._ended, self._episode = False, details_of(self.core.describe(), 0)
        return self._result(features, info)

    def step(self, action: Any) -> tuple[Arrays, float, bool, bool, dict[str, Any]]:
        if self._ended:
            raise InputError(ENDED)
        features, reward, ended, info = self.core.step(np.asarray(action)[None])
        self._ended = ended.item()
        features, details = self._result(features, info)
        return features, reward.item(), self._ended, False, details | self._episode

    def render(self) -> Any:
        return self.core.render(0) if self.render_mode else None

    def close(self) -> None:
        self.core.close()

    def _result(self, features: Arrays, info: Arrays) -> tuple[Arrays, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        return row_of(features, 0), details_of(info, 0)
