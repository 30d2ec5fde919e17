import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import demo_world, play

import trajsim
from trajsim.episodes import tricks
from trajsim.episodes.tags import DENSITIES, ENCOUNTERS


class Tricky(trajsim.Agent):
    def __init__(self, trick):
        self.trick = tricks.Tricks.of([trick], torch.zeros(()))

    def act(self, seen):
        return self.trick.act(seen.settings, seen.terrain, tricks.Progress.of(seen))


@pytest.fixture(params=["airspace", "roundabout", "court", "campus"])
def scenario(request):
    return request.param


@pytest.mark.parametrize("speed", ["creep", "pace", "flat out"])
def test_a_blind_robot_collides_in_every_hard_episode_after_the_grace_period(scenario, speed):
    agent = Tricky(tricks.Trick(speed))
    episodes = trajsim.evaluate(scenario, agent=agent, predictor=None, batch=100).episodes
    assert len(episodes) == 100 and set(episodes["outcome"]) == {"collision"}
    assert episodes["time"].min() > demo_world(scenario).settings.episodes.grace


def test_the_floor_is_what_its_trick_scores_and_tags_do_not_depend_on_the_planner(scenario):
    blind = trajsim.evaluate(scenario, agent="blind", predictor=None, batch=100)
    floor, family = blind.summary["blind_floor"], tricks.family(demo_world(scenario).settings)
    best = Tricky(next(trick for trick in family if str(trick) == floor["trick"]))
    run = trajsim.evaluate(scenario, agent=best, predictor=None, batch=100)
    assert 0 < floor["success_rate"] == pytest.approx(run.summary["success_rate"])
    assert run.summary["clean_rate"] <= floor["clean_rate"] <= floor["success_rate"] < 0.4

    tags = ["site", "encounter", "density", "class_met"]
    assert run.episodes[tags].equals(blind.episodes[tags])
    assert len(set(run.episodes["encounter"]) & {*ENCOUNTERS[1:]}) >= 2
    assert set(run.episodes["density"]) <= {*DENSITIES}
    assert (blind.episodes["class_met"] == blind.episodes["class_struck"]).mean() > 0.9
    assert (
        (run.episodes["class_struck"] != "none") == (run.episodes["outcome"] == "collision")
    ).all()
    assert run.summary["recorded_clean_rate"] >= 0.75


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
    assert run.summary["looks_ahead"] and run.summary["replace_episodes"] >= 3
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
    assert len(counts) >= 9 and counts.max() <= 0.2 * counts.sum()


def test_another_process_with_no_cache_mines_the_same_suite(tmp_path):
    code = "import trajsim; print(trajsim.Simulator('court', split='test').world.suite.fingerprint)"
    environment = os.environ | {"TRAJSIM_CACHE": str(tmp_path), "PYTHONHASHSEED": "7"}
    printed = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    ).stdout
    assert printed.strip() == demo_world("court").suite.fingerprint
