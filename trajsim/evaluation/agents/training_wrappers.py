"""Finding the wrappers that a model was trained under, so that it can be scored under them too."""

from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from trajsim._util.errors import InputError
from trajsim.evaluation.agents.wrapper_replay import Replay, Rows, StandIn, VecStandIn
from trajsim.simulator import Simulator

# These change neither observations nor actions, and some write files.
BYSTANDERS = (
    *(Monitor, vec_env.VecMonitor, vec_env.VecCheckNan, vec_env.VecVideoRecorder),
    *(gymnasium.RewardWrapper, wrappers.NormalizeReward, wrappers.RecordEpisodeStatistics),
    *(wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.Autoreset),
    *(wrappers.RecordVideo, wrappers.HumanRendering, wrappers.RenderCollection),
)
GIVE_ENV = "load it with its wrapped environment, as in PPO.load(path, env=env)"
NO_STATISTICS = (
    "this model was trained under a wrapper that can rescale observations, but comes without its "
    "statistics; load it with them, as in PPO.load(path, env=VecNormalize.load(statistics, env))"
)


class TrainingWrappers:
    """The wrappers that stood between trajsim's environment and a model in its training.

    They are those of the model's `env`. Where that is missing or out of reach, flattening and
    VecFrameStack are told from the spaces, and a model that shows signs of more is refused.
    """

    def __init__(self, model: Any, offered: spaces.Dict) -> None:
        chain = list(_layers(getattr(model, "env", None)))
        lowest = chain[-1] if chain else model
        self.action_space = lowest.action_space  # of trajsim's environment
        inferred = []
        core = vars(lowest).get("core")  # a wrapper's `getattr` looks into what it wraps
        if not isinstance(getattr(core, "simulator", None), Simulator):
            inferred = _infer(lowest.observation_space, self.action_space, offered)
        self.chain = chain + inferred  # from the outside in; the last is an environment
        self.observation_space = self.chain[-1].observation_space  # of trajsim's environment
        _check_space(self.observation_space, offered)
        _check_statistics(model, self.chain)
        if inferred:
            _check_not_rescaled(model, chain, self.observation_space)

    def replays(self, count: int) -> list[Replay]:
        """A Replay of each wrapper that matters, outermost first, for `count` new episodes."""
        return [
            Replay(layer, self.chain[place + 1 :], count)
            for place, layer in enumerate(self.chain[:-1])
            if _is_wrapper(layer) and not isinstance(layer, BYSTANDERS)
        ]


def _is_wrapper(layer: Any) -> bool:
    return isinstance(layer, gymnasium.Wrapper | vec_env.VecEnvWrapper)


def _layers(env: Any) -> Iterator[Any]:
    """An env's layers, outermost first. They end at other processes or a pickled VecNormalize."""
    while isinstance(env, gymnasium.Env | vec_env.VecEnv):
        yield env
        if isinstance(env, vec_env.DummyVecEnv):
            env = env.envs[0]
        elif isinstance(env, vec_env.VecEnvWrapper):
            env = env.venv
        else:
            env = env.env if isinstance(env, gymnasium.Wrapper) else None


def _infer(
    expected: spaces.Space[Any], actions: spaces.Space[Any], offered: spaces.Dict
) -> list[Any]:
    """Layers, from the outside in, that turn trajsim's observations into the expected ones."""
    without_forecast = spaces.Dict({k: v for k, v in offered.items() if k != "forecast"})
    for space in (offered, without_forecast):
        if expected == spaces.flatten_space(space):
            return list(_layers(wrappers.FlattenObservation(StandIn(space, actions))))
        if expected.shape == (spaces.flatdim(space),):
            raise InputError(NO_STATISTICS)  # only the bounds differ
    if not isinstance(expected, spaces.Dict):
        raise InputError(
            f"this model takes observations of shape {expected.shape}, which is not these ones "
            "flattened; use the scenario, observation and other options of its training, and "
            + GIVE_ENV
        )
    if any(len(space.shape or ()) > 1 for space in expected.values()):
        raise InputError(f"this model takes stacked observations, of unknown padding; {GIVE_ENV}")
    if set(expected) <= set(offered):
        own: Any = spaces.Dict({name: offered[name] for name in expected})
        frames = spaces.flatdim(expected) // spaces.flatdim(own)
        if frames > 1:
            stand_in: Any = VecStandIn(own, actions, num_envs=1)
            if (stacked := VecFrameStack(stand_in, frames)).observation_space == expected:
                return [stacked, stand_in]
    return [StandIn(expected, actions)]


def _check_space(expected: spaces.Space[Any], offered: spaces.Dict) -> None:
    if not isinstance(expected, spaces.Dict):
        raise InputError("this model's environment is not one of trajsim's")
    for name, space in expected.items():
        if name not in offered.spaces or offered[name] != space:
            given = offered[name].shape if name in offered.spaces else "none"
            raise InputError(
                f"this model was trained with `{name}` of shape {space.shape}, but is given "
                f"{given}; use the scenario, observation and other options of its training"
            )


def _check_statistics(model: Any, chain: list[Any]) -> None:
    """Refuse a trained model whose normaliser is missing, or has never seen an observation."""
    # An on-policy model keeps this only under VecNormalize, and saves it with its weights.
    marked = getattr(model, "_last_original_obs", None) is not None
    present = any(isinstance(layer, VecNormalize) for layer in chain)
    if marked and not present and not isinstance(model, OffPolicyAlgorithm):
        raise InputError(NO_STATISTICS)
    for layer in chain if getattr(model, "num_timesteps", 0) else ():
        moments = vars(layer).get("obs_rms", {})
        each = moments.values() if isinstance(moments, dict) else [moments]
        if vars(layer).get("norm_obs", True) and any(one.count < 1 for one in each):
            raise InputError(NO_STATISTICS)


def _check_not_rescaled(model: Any, chain: list[Any], space: spaces.Dict) -> None:
    """Refuse a model whose last observation was rescaled by wrappers that are out of reach."""
    known = [layer for layer in chain if _is_wrapper(layer) and not isinstance(layer, BYSTANDERS)]
    last = vars(known[-1]).get("old_obs") if known else getattr(model, "_last_obs", None)
    if last is None or not {"mask", "neighbours"} <= set(space):
        return
    last = _by_key(last, space)
    mask = last["mask"].reshape(-1)
    neighbours = last["neighbours"].reshape(len(mask), -1)
    # An empty slot holds zeros, and a full one has a 1 for its class.
    as_given = np.where(mask == 1, (neighbours == 1).any(1), (mask == 0) & ~neighbours.any(1)).all()
    original = None if known else getattr(model, "_last_original_obs", None)
    if original is not None:  # the step before, or under VecNormalize the same step
        same = {k: np.array_equal(v, last[k]) for k, v in _by_key(original, space).items()}
        some_keys_only = any(same[k] and last[k].any() for k in same if k != "mask")
        as_given &= all(same.values()) or not some_keys_only
    if not as_given:
        raise InputError(NO_STATISTICS)


def _by_key(observations: Rows, space: spaces.Dict) -> dict[str, Any]:
    if isinstance(observations, dict):
        return observations
    ends = np.cumsum([spaces.flatdim(each) for each in space.values()])
    return dict(zip(space, np.split(observations, ends[:-1], axis=1), strict=True))
