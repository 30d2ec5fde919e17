"""A model scores in `trajsim.evaluate` as it does by hand under its wrappers, or is refused."""

import io
from unittest.mock import patch

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import wrappers
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecMonitor, VecNormalize

import trajsim
from trajsim import InputError

OPTIONS = {"split": "test", "predictor": None, "device": "cpu"}
EPISODES = 3  # so that the second copy of a wrapper for two environments has a spare row


class Shaped(gym.Wrapper):
    def step(self, action):
        seen, reward, terminated, truncated, info = self.env.step(action)
        return seen, reward - info["cost"], terminated, truncated, info


class Repeated(gym.Wrapper):
    def step(self, action):
        result = self.env.step(action)
        return result if result[2] else self.env.step(action)


class ShowsReward(gym.Wrapper):
    def step(self, action):
        seen, reward, *rest = self.env.step(action)
        return seen | {"robot": seen["robot"] + np.float32(reward)}, reward, *rest


def native():
    return trajsim.make_sb3("court", 2, **OPTIONS)


def single(wrap):
    return DummyVecEnv([lambda: wrap(Monitor(gym.make("trajsim/Court-v0", **OPTIONS)))])


def flat_and_normalised(env):
    return wrappers.NormalizeObservation(wrappers.FlattenObservation(env))


ENVS = {
    "plain": native,
    "normalised": lambda: VecNormalize(VecMonitor(native())),
    "robot normalised": lambda: VecNormalize(native(), norm_obs_keys=["robot"]),
    "stacked": lambda: VecFrameStack(native(), 3),
    "stacked, then normalised": lambda: VecNormalize(VecFrameStack(native(), 2)),
    "normalised, then stacked": lambda: VecFrameStack(VecNormalize(native()), 2),
    "flat": lambda: single(wrappers.FlattenObservation),
    "flat, then stacked": lambda: VecFrameStack(single(wrappers.FlattenObservation), 2),
    "gym stacked": lambda: single(lambda env: wrappers.FrameStackObservation(env, 2)),
    "gym normalised": lambda: single(flat_and_normalised),
    "rescaled actions": lambda: single(
        lambda env: wrappers.RescaleAction(env, *np.float32([-2, 3]))
    ),
    "shaped": lambda: single(Shaped),
}


def trained(env, algorithm=PPO, memory=""):
    """Barely, but with actions that depend strongly on what it sees."""
    policy = "MultiInput" if isinstance(env.observation_space, gym.spaces.Dict) else "Mlp"
    short = {"buffer_size": 32} if algorithm is SAC else {"n_steps": 8, "batch_size": 8}
    model = algorithm(f"{policy}{memory}Policy", env, seed=0, device="cpu", **short).learn(16)
    if algorithm is not SAC:
        with torch.no_grad():
            model.policy.action_net.weight *= 30
    return model


def by_hand(model, env):
    """The actions that reach the environment in each episode, with the statistics frozen."""
    if normaliser := model.get_vec_normalize_env():
        normaliser.training = False
    for each in getattr(env.unwrapped, "envs", ()):
        each.update_running_mean = False
    core, episodes = getattr(env.unwrapped, "envs", [env])[0].unwrapped.core, []
    with patch.object(core, "step", wraps=core.step) as step:
        for episode in range(EPISODES):
            env.set_options({"episode": episode})
            seen, state, ended = env.reset(), None, False
            step.reset_mock()
            while not ended:
                action, state = model.predict(seen, state, deterministic=True)
                seen, _, (ended, *_), _ = env.step(action)
            episodes.append([call.args[0][0] for call in step.call_args_list])
    return episodes


def evaluated(model, **options):
    return trajsim.evaluate("court", agent=model, episodes=EPISODES, **OPTIONS | options)


def assert_acts_as_by_hand(run, model, env):
    expected = by_hand(model, env)
    assert run.episodes["steps"].tolist() == [len(actions) for actions in expected]
    actions = run.steps.query("step > 0")[["action_0", "action_1"]]
    np.testing.assert_allclose(actions, np.concatenate(expected), atol=2e-3)


def reloaded(model, **options):
    model.save(file := io.BytesIO())
    return type(model).load(file, device="cpu", **options)


@pytest.mark.parametrize("name", ENVS)
def test_a_model_acts_as_under_its_wrappers(name):
    model = trained(env := ENVS[name]())
    assert_acts_as_by_hand(evaluated(model), model, env)


@pytest.mark.parametrize("name", ["plain", "stacked, then normalised"])
def test_a_recurrent_model_remembers_within_an_episode_only(name):
    model = trained(env := ENVS[name](), pytest.importorskip("sb3_contrib").RecurrentPPO, "Lstm")
    assert_acts_as_by_hand(evaluated(model, batch=2), model, env)


@pytest.mark.parametrize("algorithm", [PPO, SAC])
@pytest.mark.parametrize("name", ["plain", "stacked", "flat"])
def test_without_its_environment_the_spaces_tell_what_needs_no_state(name, algorithm):
    model = trained(env := ENVS[name](), algorithm)
    run = evaluated(reloaded(model), predictor="constant-velocity")  # which it never saw
    assert_acts_as_by_hand(run, model, env)


@pytest.mark.parametrize("algorithm", [PPO, SAC])
@pytest.mark.parametrize("name", [name for name in ENVS if name.endswith("normalised")])
def test_without_its_statistics_a_model_is_refused(name, algorithm):
    with pytest.raises(InputError, match="without its statistics"):
        evaluated(reloaded(trained(ENVS[name](), algorithm)))


@pytest.mark.parametrize("name", ["gym stacked", "flat, then stacked", "rescaled actions"])
def test_what_the_spaces_cannot_tell_needs_the_environment(name):
    model = trained(env := ENVS[name]())
    with pytest.raises(InputError, match="env"):
        evaluated(reloaded(model))
    assert_acts_as_by_hand(evaluated(reloaded(model, env=ENVS[name]())), model, env)


def test_statistics_may_be_loaded_or_sent_to_a_worker_but_not_new(tmp_path):
    model = trained(env := ENVS["stacked, then normalised"]())
    env.save(tmp_path / "statistics")
    restored = VecNormalize.load(tmp_path / "statistics", VecFrameStack(native(), 2))
    runs = [evaluated(reloaded(model, env=restored))]
    assert restored.training and restored.obs_rms["robot"].count == env.obs_rms["robot"].count
    sent = reloaded(model)
    sent.env = cloudpickle.loads(cloudpickle.dumps(env))  # this drops all that it wraps
    for run in (*runs, evaluated(sent)):
        assert_acts_as_by_hand(run, model, env)
    for wrong in (ENVS["stacked, then normalised"](), VecFrameStack(native(), 2)):
        with pytest.raises(InputError, match="without its statistics"):
            evaluated(reloaded(model, env=wrong))


@pytest.mark.parametrize(("wrapper", "reason"), [(Repeated, "repeats"), (ShowsReward, "rewards")])
def test_a_wrapper_that_cannot_be_replayed_is_named(wrapper, reason):
    with pytest.raises(InputError, match=f"{wrapper.__name__} .*{reason}"):
        evaluated(trained(single(wrapper)))
