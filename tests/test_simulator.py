"""The public loop, and a planner's model of the world."""

import inspect

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import assert_close, demo_world, leaves, line, play, simulator_of, staged
from hypothesis import given
from hypothesis import strategies as st

import trajsim
from trajsim import OUTCOMES, InputError, Simulator, WorldModel
from trajsim._util.trees import plain_copy, take_rows
from trajsim.config.options import Options, RunOptions, declared

IMPERFECT = {"noise": 0.1, "dropout": 0.2, "latency": 0.2}


def assert_equal(first, second):
    torch.testing.assert_close(leaves(first), leaves(second), rtol=0, atol=0)


def actions(simulator, count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.rand(count, *simulator.action_space.shape, generator=generator) * 2 - 1


@pytest.mark.parametrize("traffic", ["replay", "reactive", "learned"])
def test_a_kept_state_is_unchanged_and_gives_the_same_steps_again(scenario, traffic):
    simulator = Simulator(scenario, num_envs=3, split="test", traffic=traffic, sensing=IMPERFECT)
    kept = simulator.step(simulator.reset(seed=0)[0], actions(simulator, 3))[0]
    copy = plain_copy(kept)

    def go_on(seed):
        state, steps = kept, []
        for step in range(4):
            state, *rest = simulator.step(state, actions(simulator, 3, seed + step))
            steps.append((state, *rest))
        return steps

    first, other, again = go_on(0), go_on(9), go_on(0)
    assert_equal(first, again)
    assert_equal(kept, copy)
    assert not torch.equal(first[-1][0].robot.position, other[-1][0].robot.position)


@given(st.lists(st.integers(0, 3), min_size=1, max_size=6))
def test_branches_step_as_their_rows_do(rows):
    simulator = simulator_of(
        demo_world("court").with_traffic("reactive"), "constant-velocity-sampled"
    )
    state, action = simulator.reset(0, range(4))[0], actions(simulator, 4)
    whole, branches = simulator.step(state, action), simulator.step(state.take(rows), action[rows])
    assert_close(branches, take_rows(whole, rows))


def test_an_ended_episode_stands_still_until_it_is_restarted():
    simulator = Simulator("court", num_envs=6, split="test", predictor="constant-velocity")
    state, _ = simulator.reset(seed=0)
    while state.running.all():
        state, _, transition = simulator.step(state, np.ones((6, 2)))
    ended = ~state.running
    after, observation, held = simulator.step(state, np.ones((6, 2)))
    assert_equal(take_rows(after, ended), take_rows(state, ended))
    assert (
        torch.equal(held.outcome[ended], transition.outcome[ended]) and not held.reward[ended].any()
    )
    assert not observation.running[ended].any()
    fresh, observation = simulator.restart(state, ended)
    assert fresh.running.all() and torch.equal(observation.step == 0, ended)


def test_it_steps_as_the_vector_environment_does(scenario):
    options = {"split": "test", "traffic": "reactive", "observation": ["robot", "forecast"]}
    options |= {"reward": {"slow": lambda seen, _: -seen.robot.velocity.norm(dim=1), "time": -2.0}}
    simulator = Simulator(scenario, num_envs=4, **options)
    env = gym.make_vec(f"trajsim/{scenario.title()}-v0", 4, tensors=True, **options)
    state, _ = simulator.reset(seed=5)
    assert [simulator.episode_ids[i] for i in state.scene.episode] == list(
        env.reset(seed=5)[1]["episode_id"]
    )
    for step in range(4):
        state, observation, transition = simulator.step(state, actions(simulator, 4, step))
        features, reward, *_, info = env.step(actions(simulator, 4, step))
        assert_equal([simulator.features(observation), transition.reward], [features, reward])
    assert torch.equal(
        transition.terms[:, simulator.reward_terms.index("slow")], info["reward_slow"]
    )
    assert_close(transition.terms.sum(1), transition.reward)


def test_an_evaluation_is_the_same_loop(scenario):
    options = {"split": "test", "traffic": "learned", "predictor": None, "sensing": IMPERFECT}
    run = trajsim.evaluate(scenario, agent="swerve", episodes=1, seed=4, **options)
    simulator, steps = Simulator(scenario, **options), run.steps.iloc[1:]
    state, _ = simulator.reset(4, run.episodes["episode"].tolist())
    for action in steps.filter(like="action_").to_numpy():
        assert state.running.item()
        state, *_ = simulator.step(state, action[None])
    assert OUTCOMES[state.outcome.item()] == run.episodes["outcome"][0]
    assert state.robot.position[0, 0].item() == steps["x"].iloc[-1]


def test_what_it_cannot_do_is_refused():
    class Stateful:
        def predict(self, tracks):
            return tracks.position[:, None]

    for options, cause in [
        ({"render_mode": "human"}, "unexpected keyword argument 'render_mode'"),
        ({"predictor": None, "samples": 3}, "no effect with no predictor"),
        ({"predictor": Stateful}, "keeps state of its own"),
    ]:
        with pytest.raises(InputError, match=cause):
            Simulator("court", split="test", **options)
    simulator = Simulator("court", num_envs=2, split="test", predictor=None)
    with pytest.raises(InputError, match="one value for each of 2"):
        simulator.reset(seed=[1, 2, 3])
    with pytest.raises(InputError, match="one bool for each of 2"):
        simulator.restart(simulator.reset()[0], [1])
    with pytest.raises(InputError, match="has 2 rows, but 3"):
        simulator.reset(0, [0, 1, 2], after=simulator.reset()[0])
    with pytest.raises(InputError, match="expected 2 action"):
        simulator.step(simulator.reset()[0], np.zeros((3, 2)))


def test_every_entry_point_spells_out_the_shared_options():
    shared = set(declared(Options))
    for entry in (
        Simulator,
        trajsim.make_sb3,
        trajsim.make_parallel,
        trajsim.evaluate,
        trajsim.stress,
    ):
        assert shared <= set(inspect.signature(entry).parameters)
        with pytest.raises(TypeError, match="unexpected keyword argument 'trafic'"):
            entry("court", trafic="replay")
    assert set(declared(RunOptions)) <= set(inspect.signature(trajsim.evaluate).parameters)


@pytest.mark.parametrize("predictor", [None, "constant-velocity", "oracle"])
def test_where_the_forecast_is_right_the_model_gives_the_real_steps(predictor):
    crossing = {5: (0, line((5, -9), (0, 0.3), 60)), 6: (0, line((0, 4), (0.1, 0), 60))}
    world = staged("court", crossing, (0, 0), (5, 0), [(9.2, 0)])
    real = list(play(world, "blind", predictor, steps=14))
    model = WorldModel(real[3][0])
    state, _ = model.reset()
    for _, action, expected in real[3:]:
        state, _, transition = model.step(state, action)
        assert_close(transition[:6], expected[:6], 1e-3)
        if not state.running.item():
            break
    assert (OUTCOMES[state.outcome.item()], transition.struck.item()) == ("collision", 5)


def test_the_models_traffic_follows_the_future_that_is_asked_for():
    simulator = Simulator("roundabout", num_envs=3, split="test")
    _, now = simulator.reset(seed=0)
    model, future = WorldModel(now), torch.tensor([4, 0, 2])
    state, _ = model.reset(future)
    state, _, _ = model.step(state, torch.zeros(3, 2))
    expected = now.futures(torch.tensor([now.settings.dt]))[range(3), future, :, 0]
    assert_close(state.scene.trail[:, -1].mT[now.others.valid], expected[now.others.valid])
    assert torch.equal(model.reset()[0].scene.episode % 6, now.forecast.weight.argmax(1))
    with pytest.raises(InputError, match="from 0 to 5"):
        model.reset(6)
    alone = WorldModel(simulator.snapshot(simulator.reset(seed=0)[0], 1))
    assert_close(alone.reset()[1].others, take_rows(model.reset()[1].others, slice(1, 2)))
