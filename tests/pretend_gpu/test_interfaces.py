"""The main commands and interfaces on a GPU: on the real recordings where there are any."""

from contextlib import nullcontext
from unittest.mock import patch

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import has_data, no_floor, short_plans

import trajsim
from pretend_gpu.commands import result_of
from pretend_gpu.graphs import Graph
from pretend_gpu.tracing import Traced, no_compiling

pytestmark = pytest.mark.pretend_gpu
COURT = "nba-plays" if has_data("nba-plays") else "demo"  # the quickest real data to prepare


def follow(observation):
    return observation["robot"][2:4]


def test_evaluate_mppi_with_joint_compiled():
    line, traces = f"evaluate court --data {COURT} --suite all --episodes 2", Traced.traces
    replays = Graph.replays
    with short_plans, no_floor:
        ours, theirs = result_of(f"{line} --compile"), result_of(f"{line} --device cpu")
    assert Traced.traces > traces and Graph.replays > replays
    assert (ours["device"], ours["agent"], ours["predictor"]) == ("cuda", "mppi", "joint")
    assert ours["error_rate"] == 0 and ours["success_rate"] == theirs["success_rate"] > 0


@pytest.mark.parametrize(
    ("scenario", "options"),
    [
        ("roundabout", {"agent": "ppo", "traffic": "reactive"}),
        ("airspace", {"agent": "swerve", "traffic": "learned:linear"}),
        ("court", {"agent": f"{__file__}:follow", "sensing": {"noise": 0.1}}),
    ],
    ids=["reactive", "learned", "function"],
)
def test_an_eager_evaluation_ends_as_on_the_cpu(scenario, options):
    with nullcontext() if "sensing" in options else no_floor:
        ours, theirs = (
            trajsim.evaluate(scenario, predictor=None, episodes=2, device=device, **options)
            for device in (None, "cpu")
        )
    assert ours.summary["device"] == "cuda" and not ours.episodes["error"].any(), ours.episodes[
        "error"
    ][0]
    assert ours.episodes["outcome"].equals(theirs.episodes["outcome"])
    np.testing.assert_allclose(
        ours.steps[["x", "y"]], theirs.steps[["x", "y"]], rtol=1e-3, atol=1e-2
    )


def test_1024_environments_with_their_defaults():
    env = gym.make_vec(
        "trajsim/Court-v0", 1024, data=COURT, split="test", suite="all", tensors=True
    )
    env.reset(seed=0)
    replays = Graph.replays
    observation, reward, *_ = env.step(torch.zeros(1024, 2, device="cuda"))
    assert Graph.replays == replays + 1 and reward.is_cuda and reward.isfinite().all()
    assert observation["forecast"].isfinite().all() and observation["forecast"].any()


def test_a_single_and_a_shared_environment():
    options = {"split": "test", "predictor": "social-patternn", "device": "cuda"}
    env = gym.make("trajsim/Court-v0", render_mode="rgb_array", **options)
    env.reset(seed=0)
    assert env.step(np.float32([1, 0]))[0] in env.observation_space and env.render().any()
    shared = trajsim.make_parallel("court", robots=2, **options)
    shared.reset(seed=0)
    rewards = shared.step(dict.fromkeys(shared.agents, np.float32([1, 0])))[1]
    assert np.isfinite(list(rewards.values())).tolist() == [True, True]


def test_train_agent_in_graphs(tmp_path):
    recipe = "steps=32 envs=8 rollout=4 batch=16 epochs=1 rounds=1 validation_episodes=1 suite=all"
    changes, replays = ",".join(recipe.split()), Graph.replays
    with no_compiling():
        run = result_of(
            f"train agent court --out {tmp_path}/run --set {changes} --compile --forecast-every 2"
        )
    assert run["step"] == 32 and 0 <= run["best_success"] <= 1
    assert Graph.replays == replays + 4 + 5 + 2  # the steps, the choices and the updates


def test_train_predictor_and_forecast_with_it(tmp_path):
    changes = "--set steps=2 --set batch=4 --set validations=1 --set validation_windows=8"
    run = result_of(f"train predictor joint court --data demo --out {tmp_path}/run {changes}")
    assert run["step"] == 2 and np.isfinite(run["best_error"])
    line = f"forecast court --data demo --predictor {tmp_path}/run --windows 8"
    ours, theirs = result_of(line), result_of(f"{line} --device cpu")
    assert ours["scene_min_ade"] == pytest.approx(theirs["scene_min_ade"], rel=1e-3)


@pytest.mark.parametrize("model", ["joint", "social-patternn", "dag-net", "s-pec", "trajairnet"])
def test_a_predictor_trains_in_a_graph(model, tmp_path):
    changes, replays = "steps=2,batch=2,validations=1,validation_windows=2", Graph.replays
    line = f"train predictor {model} roundabout --data demo --out {tmp_path}/run"
    with patch("trajsim.predictors.training.STEPS_THAT_REPAY_COMPILING", 1):
        run = result_of(f"{line} --set {changes}")
    assert Graph.replays == replays + 2 and np.isfinite(run["best_error"])
