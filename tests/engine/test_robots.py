"""The option `robot`: what actions mean, actuators, and episodes that suit each robot."""

import math

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from helpers import demo_world, evaluator_of, play

import trajsim
from trajsim import InputError
from trajsim.config.options import Options
from trajsim.dynamics.loading import with_robot
from trajsim.episodes.world import World
from trajsim.viewer import export
from trajsim.viewer.driving import Driven
from trajsim.viewer.player import Player
from trajsim.viewer.window import surface

PLACES = {"delivery": "roundabout", "car": "roundabout", "drone": "airspace"}
SENSORS = {"lidar": 16, "grid": 36, "occlusion": True, "field_of_view": 200}


@pytest.fixture(autouse=True)
def _small_suites(monkeypatch):
    monkeypatch.setattr("trajsim.episodes.mined.suite_size", lambda *_: 8)


def drive(given, actions, speed=0.0, scenario="roundabout"):
    settings = with_robot(demo_world(scenario).settings, given)
    east = torch.eye(settings.robot.dimensions)[:1]
    states = [settings.robot.start(0 * east, speed * east, east)]
    for action in actions:
        states.append(settings.robot.step(states[-1], torch.tensor([action]).float(), settings.dt))
    return states


def test_delivery_turns_on_the_spot_and_reverses():
    turned = drive("delivery", [(0, 1)] * 5)[-1]
    assert turned.heading.item() == pytest.approx(math.radians(120)) and not turned.position.any()
    for action, speed in ((1, 1.5), (-1, -0.5)):
        assert drive("delivery", [(action, 0)] * 9)[-1].velocity[0, 0].item() == pytest.approx(
            speed
        )


def test_the_car_steers_at_its_rate_onto_the_bicycles_circle():
    states = drive("car", [(0, 1)] * 90, speed=2.0)
    assert states[1].extra.item() == pytest.approx(math.radians(45) * 0.2)
    x = torch.cat([state.position[:, 0] for state in states[5:]])
    radius = math.hypot(2.7 / math.tan(math.radians(35)), 2.7 / 2)
    assert (x.max() - x.min()).item() / 2 == pytest.approx(radius, rel=0.01)
    assert drive("car", [(0, 1)] * 5)[-1].heading == 0


def test_the_drone_hovers_and_climbs():
    assert not drive("drone", [(0, 0, 0)] * 4, scenario="airspace")[-1].position.any()
    assert drive("drone", [(0, 0, 1)] * 2, scenario="airspace")[-1].velocity.tolist() == [[0, 0, 5]]


def test_delay_holds_actions_back_and_lag_follows_them_exponentially():
    def turns(**changes):
        states = drive({"like": "delivery", **changes}, [(0, 0.5)] * 4)
        return np.diff([state.heading.item() for state in states]) / math.radians(12)

    assert turns(delay=0.4) == pytest.approx([0, 0, 1, 1], abs=1e-5)
    assert turns(lag=0.4) == pytest.approx(1 - np.exp(-0.5 * np.arange(1, 5)), abs=1e-5)


def test_actuators_keep_the_episodes_and_their_noise_follows_the_seed():
    plain, noisy = (
        World.load(Options("court", robot=r)) for r in (None, {"noise": 0.2, "lag": 0.1})
    )
    assert plain.suite.ids == noisy.suite.ids
    a, b, c = ([*play(noisy, seed=seed)][-1][0].robot.position for seed in (0, 0, 1))
    assert torch.equal(a, b) and not torch.equal(a, c)


def test_a_toml_file_is_its_dict(tmp_path):
    (tmp_path / "van.toml").write_text('like = "car"\nlength = 6.0\n')
    own = demo_world("roundabout").settings
    robot = with_robot(own, tmp_path / "van.toml").robot
    assert robot == with_robot(own, {"like": "car", "length": 6}).robot and robot.length == 6


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"robot": "drone"}, "3 dimensions"),
        ({"robot": "lorry"}, "delivery"),
        ({"robot": {"top_speed": 3}}, "top_speed"),
        ({"robot": {"length": 3}}, "both a length and a width"),
        ({"robot": "missing.toml"}, "missing.toml"),
        ({"sensing": {"lidar_range": 3}}, "no lidar"),
        ({"scenario": "airspace", "sensing": {"lidar": 8}}, "ground only"),
    ],
)
def test_bad_robots_and_sensors_are_refused(options, words):
    with pytest.raises(InputError, match=words):
        World.load(Options(**{"scenario": "roundabout"} | options))


@pytest.mark.parametrize("robot", PLACES)
def test_mining_and_the_engine_agree_that_blind_collides_and_mppi_does_better(robot):
    blind, planned = (
        trajsim.evaluate(PLACES[robot], robot=robot, agent=agent, compile=False, **rest).summary
        for agent, rest in (
            ("blind", {"predictor": None}),
            ("mppi", {"predictor": "oracle", "episodes": 3}),
        )
    )
    assert blind["collision_rate"] == 1 and planned["success_rate"] > 0.6


def test_a_shipped_policy_is_refused_on_another_robot():
    with pytest.raises(InputError, match="robot"):
        trajsim.evaluate("roundabout", robot="delivery", agent="ppo", episodes=1)


def test_an_environment_with_everything_on_keeps_the_contract():
    blocks = ["robot", "neighbours", "mask", "lidar", "grid"]
    robot = {"like": "car", "lag": 0.2, "delay": 0.2, "noise": 0.05}
    env = gym.make(
        "trajsim/Roundabout-v0", robot=robot, sensing=SENSORS, observation=blocks, predictor=None
    )
    check_env(env.unwrapped, skip_render_check=True)
    seen, _ = env.reset(seed=0)
    now = env.unwrapped.snapshot()
    np.testing.assert_allclose(now.lidar / 10, seen["lidar"], atol=1e-6)
    assert np.array_equal(now.grid, seen["grid"] > 0) and now.others.size.shape[1] == 2
    assert now.simulate([now.steer(now.route_velocity)] * 3).shape == (3, 2)


def test_playback_draws_the_sensors():
    world = World.load(Options("roundabout", robot="car", sensing=SENSORS))
    source, screen = Driven(evaluator_of(world, "blind", None)), surface((640, 480), None)
    off, on = (
        export.picture(Player(source, screen, overlays=names)) for names in ((), ["sensors"])
    )
    assert not np.array_equal(off, on)


def test_no_success_passes_through_an_imported_bus(trajsim):
    """Cars drive by a parked 12 m bus, and some of them through where its ends are."""
    times = np.arange(0, 400, 0.2)
    rows = [(0, t, 0, 0, "bus", np.pi / 2, 12, 2.5) for t in times]
    for car in range(1, 39):
        lane = (5.0, 9.0)[car % 2]
        rows += [(car, 10 * car + t, 8 * t - 40, lane, "car", 0, 4.4, 1.8) for t in times[:50]]
    columns = ["id", "time_s", "x", "y", "type", "heading", "length", "width"]
    pd.DataFrame(rows, columns=columns).round(4).to_csv("bus.csv", index=False)
    assert trajsim("data import bus.csv --unit m")[0] == 0
    assert trajsim("evaluate bus --suite all --agent blind --predictor none --out run")[0] == 0
    episodes, steps = (pd.read_parquet(f"run/{name}.parquet") for name in ("episodes", "steps"))
    through = (steps.y < 6) & (steps.x.abs() < 1.25 + 2.2)
    through = through.groupby(steps.episode).any()[episodes.episode].to_numpy()
    assert through.any() and np.array_equal(episodes.outcome == "collision", through)
