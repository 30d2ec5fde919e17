"""Dynamo traces every branch of a step as one graph, and the result is that of the CPU."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import trajsim
from pretend_gpu.graphs import Graph
from pretend_gpu.tracing import Traced

pytestmark = pytest.mark.pretend_gpu
EXAMPLES = Path(__file__).parents[2] / "examples"
BODIES_AND_SENSORS = {
    "robot": {"like": "car", "lag": 0.2, "noise": 0.05},
    "sensing": {"occlusion": True, "field_of_view": 200},
    "observation": ["neighbours", "lidar", "grid"],
}
IMPERFECT = {"range": 9.0, "noise": 0.05, "dropout": 0.1, "latency": 0.2}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Roundabout", {"predictor": None, "traffic": "reactive"}),
        ("Court", {"predictor": "oracle", "sensing": IMPERFECT, "traffic": "reactive"}),
        ("Airspace", {"predictor": "constant-velocity-sampled", "traffic": "learned:linear"}),
        ("Roundabout", {"predictor": None, **BODIES_AND_SENSORS}),
    ],
    ids=["reactive", "sensing", "learned", "bodies"],
)
def test_compiled_environments_step_as_on_the_cpu(name, options):
    def play(**how):
        env = gym.make_vec(f"trajsim/{name}-v0", 3, split="test", **options, **how)
        env.reset(seed=0)
        return [env.step(np.full(env.action_space.shape, 0.5))[:4] for _ in range(5)]

    traces, replays = Traced.traces, Graph.replays
    ours, theirs = play(compile=True), play(device="cpu")
    assert Traced.traces > traces and Graph.replays == replays + 5
    for (seen, *rest), (expected, *expected_rest) in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(rest, expected_rest, atol=1e-4)
        for key in expected:
            np.testing.assert_allclose(seen[key], expected[key], atol=1e-4)


def test_own_parts_are_traced_and_captured_too():
    own = {
        "robot": f"{EXAMPLES}/dynamics.py:Scooter",
        "traffic": f"{EXAMPLES}/traffic_model.py:Polite",
    }
    own |= {"observation": ["robot", f"{EXAMPLES}/observation_block.py:Sectors"]}
    test_compiled_environments_step_as_on_the_cpu("Court", own | {"predictor": None})


def test_a_simulator_branches_and_a_planner_searches_its_model():
    simulator = trajsim.Simulator("court", num_envs=2, split="test", predictor="linear")
    state, now = simulator.reset(seed=0)
    _, _, real = simulator.step(state.take([1, 1, 0]), np.zeros((3, 2)))
    model = trajsim.WorldModel(now)
    _, _, imagined = model.step(model.reset()[0].take([1, 1, 0]), np.zeros((3, 2)))
    assert real.reward.is_cuda and imagined.reward.is_cuda
    np.testing.assert_allclose(imagined.terms[:, 0].cpu(), real.terms[:, 0].cpu(), atol=1e-5)
