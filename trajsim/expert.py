"""`trajsim.Expert`: any planner, as the teacher of an environment's learner."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from trajsim._util.errors import InputError
from trajsim._util.trees import plain_copy, to_numpy
from trajsim.config.options import AgentLike, Options, PredictorLike
from trajsim.datatypes.arrays import Array
from trajsim.evaluation.evaluator import Evaluator
from trajsim.interfaces.numpy_planner import close_given

SAME = "the environment's"


class Expert:
    """Labels an environment's states with the actions that a planner would take there, for DAgger.

    It sees what it would in an evaluation, and changes nothing in the environment.

    Args:
        agent: As for `evaluate`.
        env: From `gym.make`, `gym.make_vec` or `make_sb3`, under any wrappers.
        predictor: The expert's own. `oracle` gives a teacher that knows more than its pupil.
        parameters: The agent's.
    """

    def __init__(
        self,
        agent: AgentLike,
        env: Any,
        *,
        predictor: PredictorLike = SAME,
        parameters: Mapping[str, Any] | None = None,
    ) -> None:
        self._env = env.unwrapped
        if not hasattr(self._env, "core") or hasattr(self._env, "possible_agents"):
            raise InputError("an Expert needs one of trajsim's Gymnasium or SB3 environments")
        self._core = core = self._env.core
        simulator, world = core.simulator, core.world
        predictor = simulator.predictor if predictor is SAME else predictor
        options = Options(world.scenario, predictor=predictor, device=core.device)
        options = replace(options, compile=None if simulator.compiled else False)
        self._evaluator = Evaluator(world, options, agent, long=True, parameters=parameters)
        if self._evaluator.agent.moves_freely:
            raise InputError("`recorded` takes no actions that a robot could; use `retrace`")
        if self._evaluator.model is not None and not simulator.engine.history:
            raise InputError(
                "this environment keeps no history to forecast from; give it a predictor"
            )
        self._given, (_, most) = agent, self._evaluator.batch_sizes(core.count)
        if most and core.count > most:
            raise InputError(f"this planner serves at most {most} environments at once")
        self._episodes: torch.Tensor | None = None

    @torch.no_grad()
    def label(self) -> Array:
        """The expert's actions in the present: (A,) for a single environment, else (B, A).

        Call it once a step, so that a planner's memory keeps up. A row is NaN if the planner failed
        there, or its episode has ended.
        """
        agent, simulator = self._evaluator.agent, self._evaluator.simulator
        state = plain_copy(self._core.now._replace(forecast=None))
        if simulator.forecaster:
            cache, faults = simulator.forecaster.refresh(state.scene, None)
            simulator.forecaster.check(faults)
            state = state._replace(forecast=cache)
        seen = simulator.for_agent(state, simulator.observe(state), agent.looks_ahead)
        episodes = torch.stack([state.scene.episode, state.scene.draws, state.scene.seed])
        if self._episodes is None:
            agent.reset(seen)
        elif (begun := (episodes != self._episodes).any(0) | (seen.step == 0)).any():
            agent.restart(seen, begun)
        self._episodes, space = episodes, simulator.settings.robot.action_space
        actions = np.full((len(state.running), *space.shape), np.nan, np.float32)
        if state.running.any():
            chosen = np.clip(to_numpy(torch.as_tensor(agent.act(seen))), space.low, space.high)
            actions = np.where(to_numpy(state.running)[:, None], chosen, actions)
        return actions if hasattr(self._env, "num_envs") else actions[0]

    def close(self) -> None:
        """Close the planner."""
        self._evaluator.agent.close()
        close_given([self._given])
