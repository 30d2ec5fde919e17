import warnings

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import pytest
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize, VecVideoRecorder

import trajsim

OPTIONS = {"split": "test", "device": "cpu"}


def test_sb3s_checker_has_no_complaint(scenario):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(f"trajsim/{scenario.capitalize()}-v0", **OPTIONS))


def test_single_vector_and_sb3_environments_give_the_same_episodes(scenario):
    """Environment 2 under seed 10 is a single one under seed 12, across its resets."""
    id, options = (
        f"trajsim/{scenario.capitalize()}-v0",
        OPTIONS | {"predictor": "constant-velocity-sampled"},
    )
    single, sb3 = gym.make(id, **options), trajsim.make_sb3(scenario, 3, seed=10, **options)
    same_step, next_step = (
        gym.make_vec(id, 3, autoreset_mode=mode, **options) for mode in ("SameStep", "NextStep")
    )
    actions = np.tile(np.float32([0.5, 0.4, -0.2])[: single.action_space.shape[0]], (3, 1))

    def check(expected, *batches):
        for batch in batches:
            for name, value in expected.items():
                np.testing.assert_allclose(
                    batch[name][2] if batch[name].ndim > value.ndim else batch[name],
                    value,
                    atol=1e-4,
                )

    check(
        single.reset(seed=12)[0],
        sb3.reset(),
        same_step.reset(seed=10)[0],
        next_step.reset(seed=10)[0],
    )
    for _ in range(2):
        ended = False
        while not ended:
            seen, reward, terminated, truncated, info = single.step(actions[0])
            ours, same, later = sb3.step(actions), same_step.step(actions), next_step.step(actions)
            ended = terminated or truncated
            assert [each[1][2] for each in (ours, same, later)] == pytest.approx(
                [reward] * 3, abs=1e-5
            )
            assert (ours[2][2], same[2][2], later[2][2], later[3][2]) == (
                ended,
                terminated,
                terminated,
                truncated,
            )
            check(
                seen,
                later[0],
                *(
                    [ours[3][2]["terminal_observation"], same[4]["final_obs"][2]]
                    if ended
                    else [ours[0], same[0]]
                ),
            )
        assert (ours[3][2]["TimeLimit.truncated"], ours[3][2]["is_success"]) == (
            truncated,
            info["is_success"],
        )
        later = next_step.step(actions)
        check(single.reset()[0], ours[0], same[0], later[0])
        assert (later[1][2], later[2][2], later[3][2]) == (0, False, False)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        (PPO, {"n_steps": 40, "batch_size": 80, "n_epochs": 1}),
        (SAC, {"buffer_size": 400, "batch_size": 8, "learning_starts": 280}),
    ],
)
def test_algorithms_learn_through_the_usual_wrappers(algorithm, settings):
    def wrapped():
        return VecNormalize(VecMonitor(trajsim.make_sb3("court", 4, predictor=None, **OPTIONS)))

    evaluation = EvalCallback(wrapped(), n_eval_episodes=4, eval_freq=80, verbose=0)
    model = algorithm("MultiInputPolicy", wrapped(), seed=0, device="cpu", **settings).learn(
        320, evaluation
    )
    assert len(model.ep_success_buffer) >= 4 and np.isfinite(evaluation.last_mean_reward)


def test_video_recorder(tmp_path):
    env = trajsim.make_sb3("court", 2, predictor=None, render_mode="rgb_array", **OPTIONS)
    env = VecVideoRecorder(env, str(tmp_path), lambda step: step == 0, video_length=3)
    env.reset()
    for _ in range(4):
        env.step(np.ones((2, 2)))
    env.close()
    frames = imageio.mimread(next(tmp_path.glob("*.mp4")))
    assert len(frames) >= 3 and frames[0].std() > 10 and not np.array_equal(frames[0], frames[2])


def test_reset_infos_name_the_episode_under_way():
    env = trajsim.make_sb3("court", 2, seed=0, predictor=None, **OPTIONS)
    env.set_options([{"episode": 5}, {}])
    env.reset()
    assert env.reset_infos[0]["episode_id"] == env.world.suite.ids[5]
    while not env.step(np.ones((2, 2)))[2][0]:
        pass
    assert env.reset_infos[0]["episode_id"] == env.world.suite.ids[env.core.now.scene.episode[0]]
