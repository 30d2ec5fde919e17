import copy
import warnings
from itertools import combinations

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.wrappers import vector as wrappers
from helpers import CPU, line, play, staged

from trajsim import InputError
from trajsim.sensors.features import Features


def make(scenario, count=None, **options):
    options = {"split": "test", "predictor": None, "device": "cpu", **options}
    id = f"trajsim/{scenario.capitalize()}-v0"
    return gym.make(id, **options) if count is None else gym.make_vec(id, count, **options)


@pytest.mark.parametrize(
    "options", [{"predictor": "joint", "render_mode": "rgb_array"}, {"action": "discrete"}]
)
def test_gymnasiums_checker_has_no_complaint(scenario, options):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(make(scenario, **options).unwrapped, skip_render_check=scenario != "court")


def test_random_driving_stays_in_the_space_and_shares_no_memory(scenario):
    envs = make(scenario, 32, predictor="constant-velocity")
    envs.action_space.seed(0)
    kept, ended = [envs.reset(seed=2**63 + 5)], 0
    for _ in range(80):
        observation, reward, terminated, truncated, info = envs.step(envs.action_space.sample())
        assert observation in envs.observation_space and not (terminated & truncated).any()
        assert all(f"_{key}" in info for key in info if key[0] != "_")
        assert all(np.isfinite(each).all() for each in info.values() if each.dtype != object)
        np.testing.assert_allclose(
            sum(info[k] for k in info if k.startswith("reward_")), reward, atol=1e-6
        )
        kept, ended = [*kept[-1:], (observation, info)], ended + (terminated | truncated).sum()
    assert ended > 16
    arrays = [array for pair in kept for part in pair for array in part.values()]
    assert not any(np.shares_memory(a, b) for a, b in combinations(arrays, 2))


def test_features_are_in_the_robots_frame():
    world = staged(
        "roundabout", {5: (0, line((-3, -24), (0, 0.6), 60), 4)}, (0, -18), (0, 3), [(0, -6)]
    )
    seen, _, _ = next(play(world, predictor="constant-velocity"))
    features = {
        name: value[0]
        for name, value in Features.load(None, world.settings, True, CPU)(seen).items()
    }
    features |= {name: features[name].view(16, -1) for name in ("neighbours", "forecast")}
    # The car is 6 m ahead and 3 m to the left, at the robot's velocity; the unit is 12 m.
    np.testing.assert_allclose(features["neighbours"][0, :4], [0.5, 0.25, 0.5, 0], atol=1e-4)
    assert features["neighbours"][0, -6:].tolist() == [0, 0, 0, 0, 1, 0]
    np.testing.assert_allclose(
        features["forecast"][0, :9], [0.75, 0.25, 1, 0.25, 1.25, 0.25, 1.5, 0.25, 1], atol=1e-4
    )
    np.testing.assert_allclose(features["route"][:2], [1, 0], atol=1e-4)
    assert features["mask"].sum() == 2 and not features["neighbours"][2:].any()


def test_with_no_predictor_neighbours_stay_and_the_forecast_goes(scenario):
    observation, info = make(scenario).reset(seed=0, options={"episode": 3})
    assert set(observation) == {"robot", "route", "neighbours", "mask"}
    assert (info["data"], info["looks_ahead"]) == ("demo", False)
    assert data_equivalence(
        make(scenario).reset(options={"episode": info["episode_id"]})[0], observation
    )


def test_a_copy_goes_on_identically_even_after_rendering(scenario):
    env = make(scenario, predictor="joint", render_mode="rgb_array")
    env.reset(seed=1)
    first, action = env.render(), np.full(env.action_space.shape, 0.3, np.float32)
    twin = copy.deepcopy(env)
    for _ in range(3):
        assert data_equivalence(env.step(action), twin.step(action), exact=True)
    frame = env.render()
    assert np.array_equal(frame, twin.render()) and not np.array_equal(frame, first)
    assert frame.shape == (608, 800, 3) and len(np.unique(frame.reshape(-1, 3), axis=0)) > 100


def test_gymnasiums_vector_wrappers_work():
    envs = wrappers.RecordEpisodeStatistics(make("court", 4, max_episode_steps=5))
    envs = wrappers.NormalizeReward(
        wrappers.NormalizeObservation(wrappers.FlattenObservation(envs))
    )
    envs.reset(seed=0)
    lengths = [envs.step(np.zeros((4, 2)))[4].get("episode", {}).get("l") for _ in range(11)]
    assert [step for step, length in enumerate(lengths) if length is not None] == [4, 10]
    assert lengths[10].tolist() == [5] * 4


def test_tensors_go_in_and_out_and_can_be_trained_on():
    envs, plain = make("court", 3, tensors=True), make("court", 3)
    envs.reset(seed=0), plain.reset(seed=0)
    for _ in range(60):
        ours, theirs = envs.step(torch.ones(3, 2)), plain.step(np.ones((3, 2)))
        assert all(
            np.array_equal(a.numpy(), b) for a, b in zip(ours[1:4], theirs[1:4], strict=True)
        )
    layer = torch.nn.Linear(ours[0]["robot"].shape[1], 1)
    layer(ours[0]["robot"]).sum().backward()
    assert layer.weight.grad.abs().sum() > 0


def test_reward_terms_can_be_weighted_replaced_and_added():
    reward = {
        "time": -5.0,
        "effort": lambda seen, step: 0 * step.gap + 2,
        "speed": lambda seen, step: seen.robot.velocity.norm(dim=1),
    }
    env = make("court", reward=reward)
    env.reset(seed=0)
    _, total, _, _, info = env.step(np.zeros(2))
    assert (info["reward_time"], info["reward_effort"]) == pytest.approx((-0.1, 2)) and info[
        "reward_speed"
    ] > 0
    assert total == pytest.approx(
        sum(value for key, value in info.items() if key.startswith("reward_"))
    )


def test_discrete_actions_are_the_corners_edges_and_middle():
    discrete, continuous = make("roundabout", action="discrete"), make("roundabout")
    discrete.reset(seed=0), continuous.reset(seed=0)
    assert data_equivalence(discrete.step(6), continuous.step(np.float32([1, -1])), exact=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"predicter": None}, "unknown option"),
        ({"reward": {"colision": -1}}, "colision"),
        ({"split": "dev"}, "unknown split"),
        ({"neighbours": 0}, "neighbours"),
        ({"device": "abacus"}, "not available"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        make("court", **options)


@pytest.mark.parametrize("action", [[0.0, np.nan], [0.0], [[0.0, 0.0]]])
def test_bad_actions_are_refused(action):
    env = make("court").unwrapped
    env.reset(seed=0)
    with pytest.raises(InputError, match="action"):
        env.step(action)
