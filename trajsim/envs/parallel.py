"""A PettingZoo ParallelEnv: robots share a scene with the recorded traffic and with each other."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from trajsim._util import noise
from trajsim._util.errors import InputError, check_count, missing_extra
from trajsim._util.trees import to_device
from trajsim.config.options import RENDER_MODES, EnvOptions, takes
from trajsim.datatypes.state import Episodes, SimState
from trajsim.engine.multi_robot import MultiRobotEngine
from trajsim.envs.branching import Branching
from trajsim.envs.core import ENDED, Arrays, EnvCore, details_of, row_of
from trajsim.envs.reset_options import chosen_episode
from trajsim.episodes.multi_robot import gather_robots
from trajsim.interfaces.scenario import Scenario

try:
    from pettingzoo import ParallelEnv
except ModuleNotFoundError:
    raise missing_extra("pettingzoo") from None

MOST_ROBOTS = 16
DRAWS = 100  # scenes tried for one with room for all the robots


class TrafficParallelEnv(Branching, ParallelEnv[str, Arrays, Any]):
    """Several robots in one scene. A robot leaves the scene when its own episode ends."""

    metadata: dict[str, Any] = {"name": "trajsim_v0", "render_modes": RENDER_MODES}  # noqa: RUF012

    def __init__(self, robots: int, options: EnvOptions) -> None:
        check_count("robots", robots, most=MOST_ROBOTS)
        self.core = core = EnvCore(robots, replace(options, compile=False), history=True)
        if options.compile or core.looks_ahead:
            raise InputError(
                "a shared scene is not compiled, and has no oracle: robots' futures are open"
            )
        self.world, self.render_mode, self.base = (
            core.world,
            core.render_mode,
            core.simulator.engine,
        )
        self.metadata = {**self.metadata, "render_fps": core.world.settings.frame_rate}
        self.possible_agents = [f"robot_{row}" for row in range(robots)]
        self.agents: list[str] = []
        self.observation_spaces = {
            name: deepcopy(core.simulator.observation_space) for name in self.possible_agents
        }
        self.action_spaces = {
            name: deepcopy(core.simulator.action_space) for name in self.possible_agents
        }
        self.rng = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Arrays], dict[str, dict[str, Any]]]:
        """Begin a scene. `options={"episode": id_or_index}` picks it, and robot 0's route."""
        core, episode = self.core, chosen_episode(options)
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self._set_scene(*self._gather(episode))
        seeds = [noise.key_of(self.rng.integers(2**63))] * core.count
        features, info = core.reset(seeds, range(core.count))
        self.agents = list(self.possible_agents)
        return self._each(row_of, features), self._each(details_of, info | self._episodes)

    def step(self, actions: dict[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        if self.core.state is not None and not self.agents:
            raise InputError(ENDED)
        if missing := [name for name in self.agents if name not in actions]:
            raise InputError(f"no action for {', '.join(missing)}")
        idle = np.zeros(self.core.simulator.action_space.shape or ())
        features, *results, info = self.core.step(
            [actions[name] if name in self.agents else idle for name in self.possible_agents]
        )
        reward, terminated = (self._each(np.ndarray.item, values) for values in results)
        truncated = dict.fromkeys(self.agents, False)
        observations = self._each(row_of, features)
        infos = self._each(details_of, info | self._episodes)
        self.agents = [name for name in self.agents if not terminated[name]]
        gone = [name not in self.agents for name in self.possible_agents]
        scene = self.engine.leave(self.core.now.scene, torch.tensor(gone, device=self.core.device))
        # Those that have left go on unseen, since no row may begin another episode by itself.
        self.core.state = SimState.beginning(scene)._replace(forecast=self.core.now.forecast)
        if self.render_mode == "human":
            self.render()
        return observations, reward, terminated, truncated, infos

    def get_state(self) -> Any:
        return super().get_state(), deepcopy((self._scene, self.agents, self.rng))

    def set_state(self, state: Any) -> dict[str, Arrays]:
        if type(state) is not tuple:
            raise InputError("set_state takes what get_state of a shared scene gave")
        scene, agents, rng = deepcopy(state[1])
        if self.core.state is None:
            self.reset()
        self.core.check_state(state[0])
        self._set_scene(*scene)
        features, self.agents, self.rng = self.core.set_state(state[0]), agents, rng
        return self._each(row_of, features)

    def render(self) -> Any:
        """Draw the scene from the view of the first robot that is still under way."""
        row = self.possible_agents.index(self.agents[0]) if self.agents else 0
        return self.core.render(row) if self.render_mode else None

    def close(self) -> None:
        self.core.close()

    def _set_scene(self, chosen: list[int], episodes: Episodes) -> None:
        core, base, self._scene = self.core, self.base, (chosen, episodes)
        place = base.settings, base.timeline, base.terrain, to_device(episodes, core.device)
        self.engine = MultiRobotEngine(*place, base.traffic, core.world.layouts, history=True)
        core.simulator = core.simulator.with_engine(self.engine)
        self._episodes = core.describe(torch.tensor(chosen))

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
                return gather_robots(
                    self.world, int(self.rng.integers(len(suite))), robots, self.rng
                )
        return gather_robots(self.world, suite.index(episode or 0), robots, self.rng)


@takes(EnvOptions)
def make_parallel(
    scenario: str | Path | Scenario, robots: int = 2, **given: Any
) -> TrafficParallelEnv:
    """A PettingZoo environment in which several robots share a scene.

    Args:
        scenario: A built-in name, a scenario file, `file.py:Name` or a Scenario.
        robots: How many, up to 16.
        **given: The options of `gym.make`.

    Returns:
        A ParallelEnv whose agents are `robot_0`, `robot_1` and so on.
    """
    return TrafficParallelEnv(robots, EnvOptions.for_learning(scenario, {"device": "cpu", **given}))
