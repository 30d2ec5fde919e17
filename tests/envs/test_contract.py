"""What every interface promises alike: how episodes end, what `info` holds, what is refused."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import trajsim
from trajsim import InputError
from trajsim.envs.episode_ids import EpisodeIds

ID = "trajsim/Roundabout-v0"
OPTIONS = {"split": "test", "predictor": None, "device": "cpu"}
BRAKE = np.float32([-1, 0])


def parallel():
    pytest.importorskip("pettingzoo")
    return trajsim.make_parallel("roundabout", robots=2, **OPTIONS)


@pytest.fixture(scope="module")
def late():
    """An episode in which a robot that brakes runs out of time, and the steps that this takes."""
    run = trajsim.evaluate("roundabout", agent=lambda _: BRAKE, episodes=40, **OPTIONS)
    row = run.episodes.query("outcome == 'timeout'").iloc[0]
    return row["episode"], int(row["steps"])


def test_a_timeout_is_terminal_and_nothing_follows_it(late):
    (episode, steps), env = late, gym.make(ID, **OPTIONS)
    env.reset(options={"episode": episode})
    *_, terminated, truncated, info = [env.step(BRAKE) for _ in range(steps)][-1]
    assert (terminated, truncated, info["timeout"], info["reward_timeout"]) == (
        True,
        False,
        True,
        -1,
    )
    with pytest.raises(InputError, match="has ended"):
        env.step(BRAKE)
    env.reset()
    env.step(BRAKE)


@pytest.mark.parametrize("tensors", [False, True])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_vector_env_ends_at_a_timeout_and_names_the_next_episode(late, mode, tensors):
    (episode, steps), single = late, gym.make(ID, **OPTIONS)
    envs = gym.make_vec(ID, 1, autoreset_mode=mode, tensors=tensors, **OPTIONS)
    keys = set(envs.reset(seed=4, options={"episode": [episode]})[1])
    *_, terminated, truncated, info = [envs.step(BRAKE[None]) for _ in range(steps)][-1]
    last = info.get("final_info", info)
    assert terminated[0] and not truncated[0] and last["timeout"][0]
    assert last["episode_id"][0] == episode and set(last) == keys
    info = envs.step(BRAKE[None])[4] if mode == "NextStep" else info
    single.reset(seed=4)
    for key, value in single.reset()[1].items():
        assert info[key][0] == value and info[f"_{key}"][0]


@pytest.mark.parametrize("tensors", [False, True])
def test_with_autoreset_disabled_an_ended_episode_waits_for_its_reset(late, tensors):
    (episode, steps), brakes = late, np.stack([BRAKE] * 2)
    envs = gym.make_vec(ID, 2, autoreset_mode="Disabled", tensors=tensors, **OPTIONS)
    envs.reset(seed=4, options={"episode": [episode] * 2})
    for _ in range(steps):
        envs.step(brakes)
    for mask in np.eye(2, dtype=bool):
        with pytest.raises(InputError, match="has ended"):
            envs.step(brakes)
        _, info = envs.reset(options={"reset_mask": mask})
        assert info["_episode_id"].tolist() == mask.tolist()
    twin = gym.make_vec(ID, 2, **OPTIONS)
    twin.reset(seed=4)
    assert envs.step(brakes)[4]["episode_id"].tolist() == twin.reset()[1]["episode_id"].tolist()


def test_sb3_does_not_bootstrap_from_a_timeout(late):
    (episode, steps), env = late, trajsim.make_sb3("roundabout", 1, **OPTIONS)
    env.set_options({"episode": episode})
    env.reset()
    *_, (ended,), (info,) = [env.step(BRAKE[None]) for _ in range(steps)][-1]
    assert ended and info["timeout"] and not info["TimeLimit.truncated"]
    assert info["episode_id"] == episode and set(env.reset_infos[0]) < set(info)


def test_a_shared_scene_ends_at_timeouts_and_nothing_follows(late):
    env, timeouts = parallel(), 0
    _, first = env.reset(seed=0, options={"episode": late[0]})
    while env.agents:
        *_, terminated, truncated, infos = env.step(dict.fromkeys(env.agents, BRAKE))
        assert not any(truncated.values())
        for name, info in infos.items():
            assert set(info) == set(first[name]) and info["episode_id"] == first[name]["episode_id"]
            timeouts += info["timeout"] and terminated[name]
    assert timeouts
    with pytest.raises(InputError, match="has ended"):
        env.step({})


def test_info_has_the_same_keys_and_types_at_reset_and_step():
    env = gym.make(ID, reward={"speed": lambda seen, step: step.gap * 0}, **OPTIONS)
    first, second = env.reset(seed=0)[1], env.step(BRAKE)[4]
    assert {k: type(v) for k, v in first.items()} == {k: type(v) for k, v in second.items()}
    assert first["episode_id"] == second["episode_id"] and first["reward_speed"] == 0


def test_ids_on_a_device_read_as_an_array_does():
    episode = torch.tensor([2, 0])
    ids = EpisodeIds(np.array(["a", "b", "c"], dtype=object), episode)
    episode.zero_()  # as the next replay of a CUDA graph may
    assert list(ids) == ids.tolist() == np.asarray(ids).tolist() == ["c", "a"]
    assert ids[torch.tensor([False, True])].tolist() == ["a"]


@pytest.mark.parametrize("options", [{"episdoe": 3}, {"episode": None, "seed": 1}, [3]])
@pytest.mark.parametrize("interface", ["single", "vector", "sb3", "parallel"])
def test_unknown_reset_options_are_refused(interface, options):
    def reset_sb3(options):
        env = trajsim.make_sb3("roundabout", 1, **OPTIONS)
        env.set_options(options)
        env.reset()

    reset = {
        "single": lambda options: gym.make(ID, **OPTIONS).reset(options=options),
        "vector": lambda options: gym.make_vec(ID, 2, **OPTIONS).reset(options=options),
        "sb3": reset_sb3,
        "parallel": lambda options: parallel().reset(options=options),
    }[interface]
    with pytest.raises(InputError, match=r"unknown reset option|options are a dict"):
        reset(options)


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
def test_an_unknown_keyword_is_the_type_error_that_torchrl_looks_for(make):
    with pytest.raises(TypeError, match="unexpected keyword argument 'frameskip'"):
        make(ID, frameskip=1)
