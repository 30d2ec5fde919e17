"""Reactive and learned traffic."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import (
    assert_close,
    demo_world,
    evaluator_of,
    line,
    no_floor,
    play,
    simulator_of,
    staged,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import trajsim
from trajsim import InputError, SimState
from trajsim._util.trees import take_rows
from trajsim.config.settings import Yielding
from trajsim.datatypes.timeline import AGE, AGENT
from trajsim.traffic.learned import Learned
from trajsim.viewer.driving import Driven


def path_of(world, agent_id, steps, action=(0.0, 0.0), seed=0):
    """(steps + 1, D) where one of the others goes while the robot holds an action."""
    simulator, path = simulator_of(world), []
    state, _ = simulator.reset(seed, [0])
    for _ in range(steps + 1):
        path.append(state.scene.trail[0, -1][:, state.scene.tags[0, AGENT] == agent_id][:, 0])
        state = simulator.step(SimState.beginning(state.scene), [action])[0]  # even if it has ended
    return torch.stack(path).numpy()


def mannered(world, **traits):
    """Among reactive traffic in which everyone makes way alike, and with room to spare."""
    manner = Yielding(**{"anticipation": 2.5, "room": 0.5, "variety": 0, "heedless": 0} | traits)
    reactions = replace(
        world.settings.reactions, yielding=dict.fromkeys(world.settings.classes, manner)
    )
    return replace(world, settings=replace(world.settings, reactions=reactions), traffic="reactive")


def walker_and_parked_robot(aside=0.0, speed=1.25):
    walk = line((-4 - 20 * 0.2 * speed, 10 + aside), (0.2 * speed, 0), 200)
    world = staged("roundabout", {5: (0, walk)}, (0, 10), (0, 0), [(0, 20)], duration=100)
    return mannered(world), walk[20:]


@pytest.mark.parametrize("traffic", ["reactive", "learned"])
def test_with_the_robot_far_away_the_traffic_is_the_recording(scenario, traffic):
    world = demo_world(scenario)
    far = replace(world, suite=replace(world.suite, recorded=world.suite.recorded + 5e4))
    ours, theirs = (
        [seen.others for seen, _, _ in play(far.with_traffic(mode), episodes=range(8), steps=15)]
        for mode in (traffic, "replay")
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
    path = path_of(mannered(crossing), 5, 20)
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


def test_people_differ_by_episode_and_some_do_not_yield():
    world, recorded = walker_and_parked_robot(0.2)
    simulator = simulator_of(mannered(world, variety=0.6, heedless=0.25))
    scene, aside = simulator.reset(list(range(64)), [0] * 64)[0].scene, []
    for _ in range(30):
        scene = simulator.follow(scene, scene.robot)
        aside.append(scene.trail[:, -1, 1][scene.tags[:, AGENT] == 5] - float(recorded[0, 1]))
    moved = torch.stack(aside).abs() > 0.05
    began = moved.int().argmax(0)[moved.any(0)]
    assert 0.12 < 1 - moved.any(0).float().mean() < 0.4 and began.max() - began.min() >= 3


def test_one_who_is_pushed_aside_keeps_clear_of_a_companion_who_is_not():
    walk = line((-9, 10.1), (0.25, 0), 200)
    tracks = {5: (0, walk), 6: (0, walk + np.array([0, 1.0]))}
    world = mannered(staged("roundabout", tracks, (0, 10), (0, 0), [(0, 20)]))
    ours, theirs = (path_of(world, agent, 70) for agent in tracks)
    assert ours[:, 1].max() > 10.7 and np.linalg.norm(ours - theirs, axis=1).min() > 0.5
    np.testing.assert_allclose([ours[-1], theirs[-1]], [walk[90], walk[90] + (0, 1)], atol=1e-4)


def test_one_who_is_pushed_aside_stays_on_the_map():
    def least_room(world):
        path = torch.from_numpy(path_of(world, 5, 40))[None]
        return world.terrain().clearance(torch.zeros(1, dtype=torch.long), path).min()

    edge = demo_world("court").dataset.layouts[0].free.bounds[3]
    tracks = {5: (0, line((-7, edge - 0.3), (0.2, 0), 90))}
    world = mannered(staged("court", tracks, (0, edge - 0.5), (0, 0), [(9, 0)], duration=60))
    assert least_room(world) > -0.05
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("trajsim.traffic.reactive.keep_clear", lambda *given: given[-1])
        assert least_room(world) < -0.3


@pytest.mark.parametrize(("aside", "pushy"), [(0.0, True), (1.0, False), (3.0, False)])
def test_a_robot_that_drives_another_from_their_way_is_pushy(aside, pushy):
    world, _ = walker_and_parked_robot(aside)
    limited = replace(world.settings, conduct=replace(world.settings.conduct, push=0.3))
    run = evaluator_of(replace(world, settings=limited), lambda _: [0, 0], None)
    episode = run.tables(np.array([0]), 1)["episodes"].iloc[0]
    speed = np.abs(np.diff(path_of(world, 5, 40)[:, 1])).max() / 0.2
    assert episode["pushy"] == pushy and (episode["push"] > 0) == (aside < 1.1)
    assert not pushy or episode["push"] == pytest.approx(speed, rel=0.3)


class Forks(trajsim.Predictor):
    """Everyone goes straight on, or drifts north or, less likely, south."""

    def predict(self, history, steps, samples):
        ahead = torch.arange(1, steps + 1)[:, None]
        now, move = history.filled()[:, :, -1:], history.displacements()[:, :, -1:]
        drift = torch.tensor([[0, 0], [0, 0.3], [0, -0.4]])[:, None, None] * ahead
        weight = torch.tensor([0.65, 0.2, 0.15]).expand(len(now), -1)
        return trajsim.Forecast(
            (now + move * ahead)[:, None] + drift, weight, history.valid, history.dt
        )


def test_learned_traffic_takes_its_predictors_likeliest_way_round_and_returns():
    world, recorded = walker_and_parked_robot()
    path = path_of(world.with_traffic(Learned(Forks())), 5, 90)
    assert path[:, 1].max() > 10.6 and path[:, 1].min() > 9.9
    np.testing.assert_allclose(path[-1], recorded[90], atol=1e-4)


@no_floor
def test_a_predictor_with_one_future_offers_no_way_round_and_costs_nobody_anything():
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


def test_the_oracle_foresees_how_the_others_will_make_way():
    world, _ = walker_and_parked_robot()
    path, (seen, *_) = path_of(world, 5, 20), next(play(world, lambda _: [0, 0], "oracle"))
    assert np.abs(path[:, 1] - 10).max() > 0.5
    np.testing.assert_allclose(seen.forecast.position[0, 0, 0, :10], path[2::2], atol=1e-4)
