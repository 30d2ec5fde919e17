import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import CPU, staged

import trajsim
from trajsim import SimState
from trajsim.datatypes.state import COLLISION
from trajsim.engine.multi_robot import FIRST_ROBOT_ID, MultiRobotEngine
from trajsim.engine.observe import observe
from trajsim.episodes.suite import Suite

pettingzoo_test = pytest.importorskip("pettingzoo.test")


def test_pettingzoos_checkers_have_no_complaint(scenario):
    def make():
        return trajsim.make_parallel(
            scenario, robots=3, split="test", predictor="constant-velocity"
        )

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        pettingzoo_test.parallel_api_test(make(), num_cycles=200)
        pettingzoo_test.parallel_seed_test(make, num_cycles=20)


def test_robots_see_and_hit_each_other_until_one_leaves():
    east, west = (staged("court", {}, (x, 0), (-x, 0), [(-3 * x, 0)]) for x in (-2, 2))
    base = replace(east, suite=Suite.join([east.suite, west.suite])).engine(CPU, history=False)
    engine = MultiRobotEngine(
        base.settings, base.timeline, base.terrain, base.episodes, base.traffic, history=False
    )
    index = torch.arange(2)

    def drive(state):
        for _ in range(9):
            state, transition = engine.step(state, torch.zeros(2, 2))
        return transition

    start = engine.reset(index, index, index)
    others = observe(engine, SimState.beginning(start), False).others
    assert others.id[:, 0].tolist() == [FIRST_ROBOT_ID + 1, FIRST_ROBOT_ID]
    torch.testing.assert_close(others.velocity[:, 0], torch.tensor([[-2.0, 0], [2, 0]]))
    assert drive(start).outcome.tolist() == [COLLISION] * 2 and drive(start).at_fault.all()
    assert drive(engine.leave(start, index == 1)).outcome[0] == 0


def test_robots_start_clear_and_finished_ones_never_return(scenario):
    env = trajsim.make_parallel(
        scenario, robots=4, split="test", predictor=None, render_mode="rgb_array"
    )
    for seed in range(3):
        env.reset(seed=seed)
        assert env.render().std() > 5
        counts = []
        while env.agents:
            *_, infos = env.step(
                {name: np.zeros(env.action_space(name).shape) for name in env.agents}
            )
            assert counts or not any(info["collision"] for info in infos.values())
            counts.append(len(infos))
        assert counts == sorted(counts, reverse=True) and counts[0] == 4
