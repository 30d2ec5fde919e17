"""The natively vectorised Gymnasium environment: one engine call steps them all."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from trajsim._util.errors import InputError, check_choice, check_count
from trajsim.config.options import RENDER_MODES, EnvOptions, takes
from trajsim.datatypes.arrays import Array
from trajsim.envs.branching import Branching
from trajsim.envs.core import ENDED, Arrays, EnvCore, row_of
from trajsim.envs.reset_options import chosen_episode
from trajsim.interfaces.scenario import Scenario


class TrafficVectorEnv(Branching, VectorEnv[Arrays, Array, Array]):
    """A Gymnasium VectorEnv, stepped by one call of the engine.

    Environment i, under seed s, meets the episodes of a single environment under seed s + i. With
    `tensors`, it takes and gives torch tensors on its device instead of NumPy arrays.
    """

    metadata = {"render_modes": RENDER_MODES, "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    @takes(EnvOptions)
    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        tensors: bool = False,
        *,
        scenario: str | Path | Scenario | None = None,
        **given: Any,
    ) -> None:
        check_choice(
            "autoreset_mode",
            getattr(autoreset_mode, "value", autoreset_mode),
            [mode.value for mode in AutoresetMode],
        )
        if max_episode_steps is not None:
            check_count("max_episode_steps", max_episode_steps)
        self.core = core = EnvCore(num_envs, EnvOptions.for_learning(scenario, given), tensors)
        self.num_envs, self.world, self.render_mode = num_envs, core.world, core.render_mode
        self.autoreset_mode, self.max_episode_steps = (
            AutoresetMode(autoreset_mode),
            max_episode_steps,
        )
        self.metadata = self.metadata | {
            "autoreset_mode": self.autoreset_mode,
            "render_fps": core.world.settings.frame_rate,
        }
        self.single_observation_space = core.simulator.observation_space
        self.single_action_space = core.simulator.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Arrays, dict[str, Any]]:
        """Begin new episodes. `options={"episode": [...]}` picks each one, by id or index.

        With autoreset disabled, `options={"reset_mask": mask}` resets only those environments.
        """
        marked = None
        if isinstance(options, dict) and "reset_mask" in options:
            options = dict(options)
            marked = self._checked_mask(options.pop("reset_mask"))
        episodes = chosen_episode(options)
        if marked is not None and not marked.all():
            if seed is not None or episodes is not None:
                raise InputError("to give seeds or episodes, reset all the environments")
            features = self.core.restart(marked)
            return features, _with_masks(self.core.reset_info() | self.core.describe(), marked)
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
        if episodes is not None and np.array(episodes, dtype=object).shape != (self.num_envs,):
            raise InputError(f"episode needs one value for each of {self.num_envs} environments")
        features, info = self.core.reset(seed, episodes)
        if self.render_mode == "human":
            self.render()
        return features, _with_masks(info, ~self.core.nobody())

    def step(self, actions: Array) -> tuple[Arrays, Array, Array, Array, dict[str, Any]]:
        core = self.core
        if self.autoreset_mode is AutoresetMode.DISABLED and not core.now.running.all():
            raise InputError(ENDED)
        features, reward, terminated, values = core.step(actions)
        limit = self.max_episode_steps
        truncated = core.nobody() if limit is None else core.truncate(limit)
        ended, final = terminated | truncated, {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP and ended.any():
            last = np.full(self.num_envs, None, dtype=object)
            for row in np.flatnonzero(ended.tolist()).tolist():
                last[row] = row_of(features, row)
            final_info = _with_masks(values | core.describe(), ended)
            final = _with_masks({"final_obs": last, "final_info": final_info}, ended)
            features, stepped, values = core.restart(ended), values, core.reset_info()
            for name, value in values.items():
                value[~ended] = stepped[name][~ended]
        info = _with_masks(values | core.describe(), ~core.nobody()) | final
        if self.render_mode == "human":
            self.render()
        return features, reward, terminated, truncated, info

    def render(self) -> Any:
        """A frame for each environment; a window shows the first."""
        if self.render_mode == "rgb_array":
            return tuple(self.core.render(row) for row in range(self.num_envs))
        return self.core.render(0) if self.render_mode else None

    def close_extras(self, **kwargs: Any) -> None:
        self.core.close()

    def _checked_mask(self, mask: Any) -> Any:
        """The validated `reset_mask`, as an array or a tensor, whichever this environment gives."""
        if self.autoreset_mode is not AutoresetMode.DISABLED:
            raise InputError("reset_mask needs autoreset_mode='Disabled'")
        mask = torch.as_tensor(mask, device=self.core.device)
        if mask.shape != (self.num_envs,) or mask.dtype != torch.bool:
            raise InputError(f"reset_mask needs one bool for each of {self.num_envs} environments")
        return mask if self.core.tensors else mask.numpy(force=True)


def _with_masks(info: dict[str, Any], present: Array) -> dict[str, Any]:
    """Each key gets its own copy of the mask, whether that is an array or a tensor."""
    return info | {f"_{key}": present | present for key in info}
