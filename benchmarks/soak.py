"""Ten million random-action steps in each scenario: python benchmarks/soak.py [--data demo]

It fails on a NaN, on an observation outside its space, and if memory goes on growing.
"""

import argparse
import resource
import time

import gymnasium as gym
import numpy as np

from trajsim.config.registry import SCENARIOS
from trajsim.data.scenarios import load_scenario

ENVS = 1000
MIX = [  # steps, and the options for them
    (4_700_000, {"traffic": "replay"}),
    (4_700_000, {"traffic": "reactive"}),
    (300_000, {"traffic": "reactive", "sensing": {"noise": 0.2, "dropout": 0.2, "latency": 0.3}}),
    (200_000, {"traffic": "learned"}),
    (100_000, {"traffic": "learned", "predictor": "joint"}),
]
MOST_GROWTH = 0.05  # of the peak, from half way to the end


def soak(scenario: str, steps: int, **options: object) -> str:
    envs = gym.make_vec(f"trajsim/{scenario.capitalize()}-v0", ENVS, **options)
    space, rng, ended = envs.single_observation_space, np.random.default_rng(0), 0
    envs.reset(seed=0)
    action, began, peaks = np.zeros(envs.action_space.shape, np.float32), time.perf_counter(), []
    for _ in range(steps // ENVS):
        # An action is held for a while, or the robot would only tremble where it starts.
        anew = rng.random((ENVS, 1)) < 0.2
        action = np.where(anew, rng.uniform(-1, 1, action.shape), action)
        observation, reward, terminated, truncated, info = envs.step(action)
        for name, value in observation.items():  # NaN fails these comparisons too
            assert space[name].low.min() <= value.min() and value.max() <= space[name].high.max(), (
                name
            )
        assert all(np.isfinite(values).all() for values in (reward, *info.values()))
        ended += int((terminated | truncated).sum())
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    growth = peaks[-1] / peaks[len(peaks) // 2] - 1
    assert growth < MOST_GROWTH, f"memory grew by {growth:.1%}"
    return f"{ended:,} episodes in {time.perf_counter() - began:.0f} s; memory grew {growth:.1%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--data", help="by default, each scenario's real recordings")
    arguments = parser.parse_args()
    for name in arguments.scenarios:
        shared = {"data": arguments.data or load_scenario(name).settings.dataset, "predictor": None}
        for count, mode in MIX:
            options = shared | mode | {"split": "test", "compile": count > 1_000_000}
            print(f"{name}, {count:,} steps, {mode}: {soak(name, count, **options)}", flush=True)
