"""`get_state`, `set_state` and `snapshot`, in every kind of environment."""

from copy import deepcopy

import gymnasium as gym
import numpy as np
import pytest

import trajsim
from trajsim import InputError

OPTIONS = {"split": "test", "predictor": "constant-velocity-sampled"}
RIGHT = np.float32([0.3, -1])


def single(**options):
    return gym.make("trajsim/Court-v0", **OPTIONS | options).unwrapped


def vector(**options):
    return gym.make_vec("trajsim/Court-v0", 3, **OPTIONS | options)


def step_single(env):
    result = env.step(RIGHT)
    return result, env.reset() if result[2] else None


def step_parallel(env):
    return env.step(dict.fromkeys(env.agents, RIGHT)) if env.agents else env.reset()


KINDS = {
    "single": (lambda: single(traffic="reactive", sensing={"noise": 0.1}), step_single),
    "vector": (vector, lambda env: env.step(np.tile(RIGHT, (3, 1)))),
    "sb3": (
        lambda: trajsim.make_sb3("court", 3, **OPTIONS),
        lambda e: e.step(np.tile(RIGHT, (3, 1))),
    ),
    "parallel": (lambda: trajsim.make_parallel("court", 2, **OPTIONS), step_parallel),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_state_repeats_its_steps_and_the_episodes_after_in_any_twin(kind):
    make, step = KINDS[kind]
    env, twin = make(), make()
    env.reset()
    for _ in range(3):
        step(env)
    saved = deepcopy(env.get_state())
    expected = [step(env) for _ in range(60)]
    for each in (env, twin, env):
        each.set_state(saved)
        np.testing.assert_equal([step(each) for _ in range(60)], expected)


def test_set_state_gives_the_observation_and_knows_whether_the_episode_has_ended():
    env = single()
    first, _ = env.reset(seed=0)
    start = env.get_state()
    while not env.step(RIGHT)[2]:
        pass
    end = env.get_state()
    np.testing.assert_equal(env.set_state(start), first)
    env.step(RIGHT)
    env.set_state(end)
    with pytest.raises(InputError, match="has ended"):
        env.step(RIGHT)


def test_a_numpy_predictors_own_state_is_saved_too():
    class Drifting:
        calls = 0

        def predict(self, tracks):
            self.calls += 1
            return (tracks.position[:, None] + 0.1 * self.calls).repeat(len(tracks.time), 1)

    env = single(predictor=Drifting)
    env.reset(seed=0)
    saved, expected = env.get_state(), [env.step(RIGHT) for _ in range(4)]
    env.set_state(saved)
    for each in (deepcopy(env), env):
        np.testing.assert_equal([each.step(RIGHT) for _ in range(4)], expected)


def test_a_state_of_other_options_is_refused():
    env = single()
    env.reset(seed=0)
    for other in (
        single(split="val"),
        single(traffic="reactive"),
        single(predictor=None),
        single(predictor="linear"),
        single(reward={"time": -2}),
        vector(),
    ):
        with pytest.raises(InputError, match="other options"):
            other.set_state(env.get_state())


@pytest.mark.parametrize("predictor", [None, "constant-velocity"])
def test_a_snapshot_is_what_a_planner_sees_in_an_evaluation(predictor):
    seen = []

    class Planner:
        def act(self, now):
            seen.append(now)
            return RIGHT

    trajsim.evaluate("court", agent=Planner, predictor=predictor, traffic="reactive", episodes=1)
    env = single(predictor=predictor, traffic="reactive")
    env.reset(seed=0, options={"episode": 0})
    for expected in seen:
        now = env.snapshot()
        for field in ("time", "position", "route", "others"):
            np.testing.assert_equal(getattr(now, field), getattr(expected, field))
        assert now.rng.random() == expected.rng.random()
        env.step(RIGHT)
    assert len(seen) > 5


def test_a_batch_with_no_predictor_has_only_the_present_in_its_history():
    env = vector(predictor=None)
    env.reset(seed=0)
    others = env.snapshot(2).others
    assert np.isnan(others.history[:, :-1]).all()
    np.testing.assert_equal(others.history[:, -1], others.position)
