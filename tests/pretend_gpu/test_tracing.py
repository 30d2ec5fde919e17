"""Dynamo traces every branch of a step as one graph, and the result is that of the CPU."""

import gymnasium as gym
import numpy as np
import pytest

import trajsim  # noqa: F401
from pretend_gpu.graphs import Graph
from pretend_gpu.tracing import Traced

pytestmark = pytest.mark.pretend_gpu
IMPERFECT = {"range": 9.0, "noise": 0.05, "dropout": 0.1, "latency": 0.2}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Roundabout", {"predictor": None, "traffic": "reactive"}),
        ("Court", {"predictor": "oracle", "sensing": IMPERFECT, "traffic": "reactive"}),
        ("Airspace", {"predictor": "constant-velocity-sampled", "traffic": "learned:linear"}),
    ],
    ids=["reactive", "sensing", "learned"],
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
