import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import demo_world, play

import trajsim
from trajsim.agents.baselines import Blind
from trajsim.datatypes.route import remaining


class BlindAt(Blind):
    def __init__(self, speed):
        self.speed = speed

    def reset(self, observation):
        just_in_time = (
            remaining(observation.target, observation.robot.position) / observation.time_left
        )
        flat_out = torch.full_like(just_in_time, observation.settings.robot.max_speed)
        self.pace = {
            "just in time": just_in_time,
            "recorded": observation.pace,
            "flat out": flat_out,
        }[self.speed]

    def act(self, observation):
        return super().act(observation._replace(pace=self.pace))


@pytest.mark.parametrize("speed", ["just in time", "recorded", "flat out"])
def test_a_blind_robot_collides_in_every_hard_episode_after_the_grace_period(scenario, speed):
    episodes = trajsim.evaluate(scenario, agent=BlindAt(speed), predictor=None, batch=100).episodes
    assert len(episodes) == 100 and set(episodes["outcome"]) == {"collision"}
    assert episodes["time"].min() > demo_world(scenario).settings.episodes.grace


@pytest.mark.parametrize("suite", ["hard", "all"])
def test_every_start_is_clear_and_every_episode_fits_its_recording(scenario, suite):
    world = demo_world(scenario, suite)
    seen, _, _ = next(play(world, episodes=range(len(world.suite))))
    offset, contact = seen.others.position - seen.robot.position[:, None], world.settings.contact
    touching = (offset[..., :2].norm(dim=-1) < seen.others.radius + contact.robot_radius) & (
        seen.others.radius > 0
    )
    assert not (touching & (offset[..., 2:].abs() < (contact.height or 0)).all(-1)).any()
    assert (seen.clearance(seen.robot.position[:, None]) >= 0).all()
    assert (
        world.episodes.frame + world.episodes.limit <= world.timeline.end[world.suite.recording]
    ).all()
    assert len(set(world.suite.ids)) == len(world.suite)


@pytest.mark.parametrize("scenario", ["roundabout", "court"])
def test_recorded_reproduces_the_log_and_succeeds_where_it_replaces_itself(scenario):
    run, world = (
        trajsim.evaluate(scenario, agent="recorded", predictor=None, batch=100),
        demo_world(scenario),
    )
    assert run.summary["looks_ahead"] and run.summary["replace_episodes"] > 10
    assert run.summary["replace_success_rate"] == 1
    episode = run.episodes[run.episodes["mode"] == "replace"].iloc[0]
    recording = next(each for each in world.recordings if each.name == episode["recording"])
    logged = recording.position[
        (recording.agent == episode["hidden_agent"]) & (recording.step >= episode["start_step"])
    ]
    driven = run.steps.loc[run.steps["episode"] == episode["episode"], ["x", "y"]]
    np.testing.assert_allclose(driven, logged[: len(driven)], atol=1e-4)


def test_episodes_are_spread_over_the_stretches(scenario):
    counts = np.bincount(demo_world(scenario).suite.stretch)
    assert len(counts) >= 9 and counts.max() <= 2 * counts.mean()


def test_another_process_with_no_cache_mines_the_same_suite(tmp_path):
    code = "import trajsim; print(trajsim.Simulator('court', split='test').world.suite.fingerprint)"
    environment = os.environ | {"TRAJSIM_CACHE": str(tmp_path), "PYTHONHASHSEED": "7"}
    printed = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    ).stdout
    assert printed.strip() == demo_world("court").suite.fingerprint
