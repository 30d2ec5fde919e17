"""A PettingZoo ParallelEnv: robots share a scene with the recorded traffic and with each other."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from trajsim.engine import noise
from trajsim.engine.loop import Loop
from trajsim.engine.shared import SharedEngine
from trajsim.envs.core import ENDED, Arrays, EnvCore, details_of, row_of
from trajsim.envs.options import RENDER_MODES, Options, chosen_episode
from trajsim.episodes.company import gather_company
from trajsim.errors import InputError, check_count, missing_extra
from trajsim.scenario import Scenario
from trajsim.tensors import to_device

try:
    from pettingzoo import ParallelEnv
except ModuleNotFoundError:
    raise missing_extra("pettingzoo") from None

MOST_ROBOTS = 16
DRAWS = 100  # scenes tried for one with room for all the robots


class TrafficParallelEnv(ParallelEnv[str, Arrays, Any]):
    """A robot leaves the scene when its own episode ends."""

    metadata: dict[str, Any] = {"name": "trajsim_v0", "render_modes": RENDER_MODES}  # noqa: RUF012

    def __init__(self, robots: int, options: Options) -> None:
        check_count("robots", robots, most=MOST_ROBOTS)
        self.core = core = EnvCore(robots, replace(options, compile=False))
        if options.compile or core.looks_ahead:
            raise InputError(
                "a shared scene is not compiled, and has no oracle: robots' futures are open"
            )
        if options.traffic != "replay" or core.loop.engine.sensor:
            raise InputError("a shared scene has replayed traffic and perfect sensing only")
        self.world, self.render_mode, self.base = core.world, core.render_mode, core.loop.engine
        self.metadata = {**self.metadata, "render_fps": core.world.settings.frame_rate}
        self.possible_agents = [f"robot_{row}" for row in range(robots)]
        self.agents: list[str] = []
        self.observation_spaces = {
            name: core.features.observation_space() for name in self.possible_agents
        }
        self.action_spaces = {name: deepcopy(core.actions.space) for name in self.possible_agents}
        self.rng = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Arrays], dict[str, dict[str, Any]]]:
        """`options={"episode": id_or_index}` picks the scene, and the first robot's route."""
        core, base, episode = self.core, self.base, chosen_episode(options)
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        chosen, episodes = self._gather(episode)
        self.engine = SharedEngine(
            base.settings,
            base.timeline,
            base.terrain,
            to_device(episodes, core.device),
            history=base.history,
        )
        core.loop = Loop(self.engine, core.predictor, core.loop.view)
        seeds = [noise.key_of(self.rng.integers(2**63))] * core.count
        features, info = core.reset(seeds, range(core.count))
        self.agents = list(self.possible_agents)
        self._episodes = core.describe(torch.tensor(chosen))
        return self._each(row_of, features), self._each(details_of, info | self._episodes)

    def step(self, actions: dict[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        if self.core.moment is not None and not self.agents:
            raise InputError(ENDED)
        if missing := [name for name in self.agents if name not in actions]:
            raise InputError(f"no action for {', '.join(missing)}")
        idle = np.zeros(self.core.actions.space.shape or ())
        features, *results, info = self.core.step(
            [actions[name] if name in self.agents else idle for name in self.possible_agents]
        )
        reward, terminated = (self._each(np.ndarray.item, values) for values in results)
        truncated = dict.fromkeys(self.agents, False)
        observations = self._each(row_of, features)
        infos = self._each(details_of, info | self._episodes)
        self.agents = [name for name in self.agents if not terminated[name]]
        ended = torch.tensor(
            [name not in self.agents for name in self.possible_agents], device=self.core.device
        )
        self.core.moment = self.core.now._replace(
            state=self.engine.leave(self.core.now.state, ended)
        )
        if self.render_mode == "human":
            self.render()
        return observations, reward, terminated, truncated, infos

    def render(self) -> Any:
        """The scene as the first robot that is still under way has it."""
        row = self.possible_agents.index(self.agents[0]) if self.agents else 0
        return self.core.render(row) if self.render_mode else None

    def close(self) -> None:
        self.core.close()

    def _each(self, pick: Any, values: Any) -> dict[str, Any]:
        return {
            name: pick(values, row)
            for row, name in enumerate(self.possible_agents)
            if name in self.agents
        }

    def _gather(self, episode: str | int | None) -> tuple[list[int], Any]:
        suite, robots = self.world.suite, self.core.count
        for _ in range(DRAWS if episode is None else 0):
            with suppress(InputError):
                return gather_company(
                    self.world, int(self.rng.integers(len(suite))), robots, self.rng
                )
        return gather_company(self.world, suite.index(episode or 0), robots, self.rng)


def make_parallel(
    scenario: str | Path | Scenario, robots: int = 2, **options: Any
) -> TrafficParallelEnv:
    """It takes the options of `gym.make`."""
    return TrafficParallelEnv(
        robots, Options.of({"scenario": scenario, "device": "cpu", **options})
    )
