"""Reactive and learned traffic."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import assert_close, demo_world, evaluator_of, line, play, simulator_of, staged
from hypothesis import given, settings
from hypothesis import strategies as st

import trajsim
from trajsim import InputError, SimState
from trajsim._util.trees import take_rows
from trajsim.datatypes.timeline import AGE, AGENT
from trajsim.viewer.driving import Driven


def path_of(world, agent_id, steps, action=(0.0, 0.0)):
    """(steps + 1, D) where one of the others goes while the robot holds an action."""
    simulator, path = simulator_of(world), []
    state, _ = simulator.reset(0, [0])
    for _ in range(steps + 1):
        path.append(state.scene.trail[0, -1][:, state.scene.tags[0, AGENT] == agent_id][:, 0])
        state = simulator.step(SimState.beginning(state.scene), [action])[0]  # even if it has ended
    return torch.stack(path).numpy()


def walker_and_parked_robot(aside=0.0, speed=1.25):
    walk = line((-4 - 20 * 0.2 * speed, 10 + aside), (0.2 * speed, 0), 200)
    world = staged("roundabout", {5: (0, walk)}, (0, 10), (0, 0), [(0, 20)], duration=100)
    return world.with_traffic("reactive"), walk[20:]


def test_with_the_robot_far_away_reactive_traffic_is_the_recording(scenario):
    world = demo_world(scenario)
    far = replace(world, suite=replace(world.suite, recorded=world.suite.recorded + 5e4))
    ours, theirs = (
        [seen.others for seen, _, _ in play(far.with_traffic(mode), episodes=range(8), steps=15)]
        for mode in ("reactive", "replay")
    )
    assert_close(ours, theirs, 0)


@settings(max_examples=8)
@given(st.floats(-0.5, 0.5), st.floats(0.8, 1.6))
def test_a_walker_goes_round_a_parked_robot_within_its_limits_and_rejoins(aside, speed):
    world, recorded = walker_and_parked_robot(aside, speed)
    path, limits = path_of(world, 5, 90), world.settings.agility("pedestrian")
    velocity = np.diff(path, axis=0) / 0.2
    assert np.linalg.norm(path - (0, 10), axis=1).min() > 0.35 + 0.25
    assert (
        np.linalg.norm(np.diff(velocity, axis=0), axis=1).max() / 0.2 < limits.acceleration + 0.01
    )
    assert np.abs(velocity[:, 1]).max() < limits.sidestep + 0.01
    assert np.linalg.norm(velocity, axis=1).max() < limits.max_speed
    np.testing.assert_allclose(path[-1], recorded[90], atol=1e-5)


def test_a_car_cannot_sidestep_so_it_yields():
    drive = line((-12 - 20 * 0.6, 10), (0.6, 0), 200)
    crossing = staged("roundabout", {5: (0, drive, 4)}, (0, 1.5), (0, 2), [(0, 25)], duration=100)
    path = path_of(crossing.with_traffic("reactive"), 5, 20)
    velocity = np.diff(path, axis=0) / 0.2
    assert (np.abs(velocity[:, 1]) <= 0.2 * velocity[:, 0] + 0.05).all()
    assert np.linalg.norm(path[-1] - drive[40]) > 0.5


def test_the_cost_to_others_is_their_detour():
    world, recorded = walker_and_parked_robot()
    episode = evaluator_of(world, lambda _: [0, 0], None).tables(np.array([0]), 1)["episodes"]
    path = path_of(world, 5, 150)
    assert episode["others_deviation"][0] == pytest.approx(np.abs(path[:, 1] - 10).max(), abs=0.01)
    behind = (recorded[:151, 0] - path[:, 0]).max() / 1.25
    assert episode["others_delay"][0] == pytest.approx(behind, abs=0.05)
    assert episode["recorded_speed"][0] == pytest.approx(1.25, abs=1e-3)


def test_reactions_spare_a_blind_robot_some_collisions(scenario):
    replay, reactive = trajsim.evaluate(
        scenario, agent="blind", predictor=None, traffic=["replay", "reactive"], episodes=30
    )
    assert reactive.summary["success_rate"] > replay.summary["success_rate"] == 0
    assert reactive.summary["others_deviation"] > 0 and replay.summary["others_deviation"] is None
    assert len(reactive.detours) and set(reactive.summary["realism"]) >= {"speed", "off_map"}


def test_learned_traffic_goes_where_its_predictor_says():
    turn = np.vstack([line((-5, 3), (0.2, 0), 21), line((-1, 3.2), (0, 0.2), 100)])
    world = staged("court", {5: (0, turn)}, (0, -5), (0, 0), [(9, -5)])
    path = path_of(world.with_traffic("learned:constant-velocity"), 5, 10)
    np.testing.assert_allclose(path, line((-1, 3), (0.2, 0), 11), atol=1e-4)


def test_traffic_that_ignores_the_robot_is_at_no_cost():
    options = {"agent": "blind", "predictor": None, "episodes": 6}
    summary = trajsim.evaluate("court", traffic="learned:constant-velocity", **options).summary
    assert summary["others_delay"] == summary["others_deviation"] == 0
    assert trajsim.evaluate("court", traffic="learned", **options).summary["others_deviation"] > 0
    with pytest.raises(InputError, match="cannot drive"):
        trajsim.evaluate("court", traffic="learned:oracle", **options)


@pytest.mark.parametrize("traffic", ["reactive", "learned"])
def test_an_episodes_traffic_is_the_same_alone_and_in_a_batch(scenario, traffic):
    world = demo_world(scenario).with_traffic(traffic)
    alone, batched = (list(play(world, episodes=some, steps=6)) for some in ([5], [9, 5, 2]))
    assert_close(alone, [take_rows(step, slice(1, 2)) for step in batched], 2e-3)


def test_a_newcomer_does_not_inherit_the_detour_of_its_slot():
    tracks = {5: (0, line((-9, 10), (0.25, 0), 34)), 6: (34, line((20, 20), (0.1, 0), 50))}
    world = staged("roundabout", tracks, (0, 10), (0, 0), [(0, 20)]).with_traffic("reactive")
    simulator = simulator_of(world)
    scene = simulator.reset(0, [0])[0].scene
    for _ in range(16):
        scene = simulator.engine.step(scene, torch.zeros(1, 2))[0]
    slot = (scene.tags[0, AGENT] == 6) & (scene.tags[0, AGE] == 2)
    assert scene.trail[0, -1][:, slot].flatten().tolist() == pytest.approx([20.2, 20])


def test_playback_shows_the_others_where_they_went():
    world, _ = walker_and_parked_robot()
    clip = Driven(evaluator_of(world, lambda _: [0, 0], None)).clip(0)
    shown = [crowd.position[crowd.id == 5][0] for crowd in map(clip.crowd, range(41))]
    np.testing.assert_allclose(shown, path_of(world, 5, 40), atol=1e-5)


def test_the_oracle_goes_on_from_where_an_agent_has_got_to():
    world, _ = walker_and_parked_robot()
    seen = list(play(world, lambda _: [0, 0], "oracle", steps=17))[-1][0]
    now, next_step = seen.others.position[0, 0], seen.forecast.position[0, 0, 0, 0]
    assert abs(now[1] - 10) > 0.5 and (next_step - now).tolist() == pytest.approx(
        [0.5, 0], abs=1e-4
    )
