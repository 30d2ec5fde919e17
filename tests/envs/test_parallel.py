import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import CPU, line, staged

import trajsim
from trajsim import SimState
from trajsim.datatypes.state import COLLISION
from trajsim.engine.conduct import MEASURES
from trajsim.engine.multi_robot import FIRST_ROBOT_ID, MultiRobotEngine
from trajsim.engine.observe import observe
from trajsim.episodes.suite import Suite

EXAMPLES = Path(__file__).parents[2] / "examples"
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


@pytest.mark.parametrize("traffic", ["reactive", "learned", f"{EXAMPLES}/traffic_model.py:Polite"])
def test_all_robots_share_one_traffic_and_each_has_its_own_sensor(traffic):
    sensing = {"noise": 0.1, "dropout": 0.2, "latency": 0.2, "occlusion": True}
    options = {"split": "test", "predictor": "constant-velocity", "sensing": sensing}
    env, astray = trajsim.make_parallel("roundabout", 3, traffic=traffic, **options), 0
    pettingzoo_test.parallel_api_test(env, num_cycles=10)
    for seed in range(2):
        env.reset(seed=seed)
        while env.agents:
            observations = env.step({name: np.zeros(2) for name in env.agents})[0]
            assert all(env.observation_space(k).contains(v) for k, v in observations.items())
            scene = env.core.now.scene
            detours = env.engine.astray(scene) * (scene.tags[:, :1, :-3] >= 0)
            assert torch.equal(detours, detours[:1].expand_as(detours))
            astray += int(detours.any())
    assert astray and not torch.equal(*scene.readings.position[:2])


def test_a_walker_makes_way_for_whichever_robot_is_in_it_and_only_that_one_is_pushy():
    walker = {5: (0, line((-9, 10.1), (0.25, 0), 200))}
    far, near = (staged("roundabout", walker, (0, y), (0, 0), [(0, 25)]) for y in (-9, 10))
    both = replace(far, suite=Suite.join([far.suite, near.suite]), traffic="reactive")
    base, index = both.engine(CPU, history=False), torch.arange(2)
    engine = MultiRobotEngine(
        base.settings, base.timeline, base.terrain, base.episodes, base.traffic, history=False
    )

    def pushes(state):
        for _ in range(20):
            state, _ = engine.step(state, torch.zeros(2, 2))
        return engine.referee.measures(state.conduct.tally, state.step)[:, MEASURES.index("push")]

    start = engine.reset(index, 0 * index, index)
    assert pushes(start)[0] == 0 and pushes(start)[1] > 0.1
    assert not pushes(engine.leave(start, index == 1)).any()
