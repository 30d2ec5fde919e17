"""The Gymnasium environment: a batch of one."""

from typing import Any

import gymnasium
import numpy as np

from trajsim.data.recording import Array
from trajsim.envs.core import RENDER_MODES, Arrays, EnvCore, Options


class TrafficEnv(gymnasium.Env[Arrays, Array]):
    """`reset(options={"episode": id_or_index})` picks an episode; otherwise the seed does."""

    metadata = {"render_modes": RENDER_MODES}  # noqa: RUF012

    def __init__(self, **options: Any) -> None:
        self.core = core = EnvCore(1, Options.of(options))
        self.world, self.render_mode = core.world, core.render_mode
        self.metadata = {**self.metadata, "render_fps": core.world.frame_rate}
        self.observation_space = core.features.observation_space()
        self.action_space = core.features.action_space()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Arrays, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is None and self.core.moment is None:
            seed = int(self.np_random.integers(2**63))
        episode = (options or {}).get("episode")
        features, info = self.core.reset(
            None if seed is None else [seed], None if episode is None else [episode]
        )
        return self._result(features, info)

    def step(self, action: Array) -> tuple[Arrays, float, bool, bool, dict[str, Any]]:
        features, reward, terminated, truncated, info = self.core.step(np.asarray(action)[None])
        features, details = self._result(features, info)
        return features, reward.item(), terminated.item(), truncated.item(), details

    def render(self) -> Any:
        return self.core.render(0) if self.render_mode else None

    def close(self) -> None:
        self.core.close()

    def _result(self, features: Arrays, info: Arrays) -> tuple[Arrays, dict[str, Any]]:
        if self.render_mode == "human":
            self.render()
        return {k: v[0] for k, v in features.items()}, {k: v.item() for k, v in info.items()}
