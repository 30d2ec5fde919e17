from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import assert_close, demo_world, line, play, staged

import trajsim
from trajsim import InputError
from trajsim._util.trees import take_rows
from trajsim.config.settings import Sensing


def sensing(world, **rules):
    return replace(world, settings=replace(world.settings, sensing=Sensing(**rules)))


def forecast_log(steps=10, **rules):
    """Of someone who runs at 2 m/s from (2, 3), by a robot that stands at the origin."""
    world = staged("court", {5: (0, line((-2, 3), (0.2, 0), 900))}, (0, 0), (0, 0), [(0, -7)])
    played = play(sensing(world, **rules), lambda _: [0, 0], steps=steps)
    return [take_rows(seen.others, (0, 0)) for seen, _, _ in played]


def test_range_hides_those_beyond_it():
    seen = forecast_log(range=4.3)
    assert [bool(one.valid) for one in seen] == [True] * 6 + [False] * 4


def test_latency_shows_the_past():
    for step, one in enumerate(forecast_log(latency=0.3)):
        assert one.position.tolist() == pytest.approx([2 + 0.2 * (step - 3), 3], abs=1e-4)
        assert one.velocity.tolist() == pytest.approx([2, 0], abs=1e-3)


def test_noise_has_the_size_asked_for():
    error = np.array([one.position for one in forecast_log(200, noise=0.1)]) - line(
        (2, 3), (0.2, 0), 200
    )
    assert error.std(0) == pytest.approx([0.1, 0.1], rel=0.2) and abs(error.mean()) < 0.02


def test_dropped_detections_give_no_speed_spike():
    seen = [one for one in forecast_log(200, dropout=0.3) if one.id == 5]
    assert len(seen) == pytest.approx(140, abs=20)
    assert np.array([one.velocity for one in seen]) == pytest.approx(
        np.tile([2, 0], (len(seen), 1)), abs=1e-3
    )


def test_a_history_keeps_the_readings_that_were_made():
    world = sensing(demo_world("court"), noise=0.3)
    first, _, third = (seen for seen, _, _ in play(world, steps=3))
    again = third.others.id[0] == first.others.id[0, 0]
    assert torch.equal(third.history.position[0, again, -2][0], first.others.position[0, 0])


def test_readings_do_not_depend_on_the_batch(scenario):
    world = sensing(demo_world(scenario), noise=0.2, dropout=0.2, latency=0.2)
    alone, batched = (list(play(world, "blind", "linear", some)) for some in ([5], [9, 5]))
    assert_close(alone, [take_rows(step, slice(1, 2)) for step in batched], 1e-3)


def test_contact_is_with_the_truth_and_a_planner_suffers():
    options = {"predictor": "constant-velocity", "episodes": 12}
    clear, blind = (
        trajsim.evaluate("court", sensing=rules, **options).summary
        for rules in ({}, {"dropout": 1})
    )
    assert blind["collision_rate"] > 0.7 > clear["collision_rate"]


def test_environments_take_it_and_bad_values_are_named():
    env = gym.make("trajsim/Court-v0", sensing={"range": 0.1}, traffic="reactive")
    assert not env.reset(seed=0)[0]["mask"].any()
    for rules in ({"dropout": 2}, {"fog": 1}, {"latency": 1e9}):
        with pytest.raises(InputError, match=f"sensing: {next(iter(rules))}"):
            gym.make("trajsim/Court-v0", sensing=rules)
