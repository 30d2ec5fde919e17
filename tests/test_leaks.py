"""The future is out of reach: change the recording after a step, and nothing up to it changes."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import demo_world, leaves, play

from trajsim import WorldModel
from trajsim.config.settings import Sensing
from trajsim.datatypes.recording import Recording
from trajsim.forecasting.benchmarks import load_benchmark
from trajsim.forecasting.windows import LoopWindows
from trajsim.sensors.features import Features

STEPS = 7


def with_another_future(recording, step, shove):
    """After `step`, every second agent vanishes, the rest jump, and the wind changes."""
    later = recording.step > step
    changed = replace(
        recording,
        position=recording.position + np.float32(shove) * later[:, None],
        context=recording.context + np.float32(3) * later[:, None],
    )
    return changed.select(~later | (recording.agent % 2 == 0))


def worlds(scenario):
    world = demo_world(scenario)
    recording, suite = world.recordings[world.suite.recording[0]], world.suite.take(np.array([0]))
    changed = with_another_future(
        recording, suite.start[0] + STEPS - 1, 3 * world.settings.contact.robot_radius
    )
    # Parked far away, these keep the number of slots and frames the same in both.
    steps, agents = np.meshgrid(np.unique(recording.step), -2 - np.arange(16))
    far = np.full((steps.size, recording.position.shape[1]), 9e4)
    wind = np.zeros((steps.size, recording.context.shape[1]))
    parked = Recording.from_rows("", recording.dt, steps.ravel(), agents.ravel(), far, 0, wind)
    suite = replace(suite, recording=np.array([0]))
    for each in (recording, changed):
        both = replace(Recording.concatenate([parked, each]), split="test")
        yield replace(world, dataset=replace(world.dataset, recordings=[both]), suite=suite)


def known_by_the_last_step(world, agent, predictor):
    features = Features.load(None, world.settings, predictor is not None, torch.device("cpu"))
    steps = list(play(world, agent, predictor, steps=STEPS))
    return leaves([(seen, features(seen), action) for seen, action, _ in steps])


@pytest.mark.parametrize(
    ("agent", "predictor"),
    [("mppi", "joint"), ("mppi", "constant-velocity"), ("mppi", "social-patternn"), ("ppo", None)],
)
def test_observations_forecasts_and_actions_ignore_the_future(scenario, agent, predictor):
    ours, theirs = (known_by_the_last_step(world, agent, predictor) for world in worlds(scenario))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def test_reactive_traffic_and_imperfect_sensing_ignore_the_future(scenario):
    """Learned traffic is not held to this: its agents know where they are going."""

    def known(world):
        settings = replace(world.settings, sensing=Sensing(noise=0.1, dropout=0.2))
        return known_by_the_last_step(
            replace(world, settings=settings, traffic="reactive"), "ppo", "joint"
        )

    torch.testing.assert_close(*map(known, worlds(scenario)), rtol=0, atol=0)


@pytest.mark.parametrize("predictor", [None, "joint"])
def test_a_search_in_the_world_model_ignores_the_future(scenario, predictor):
    def imagined(world):
        *_, (seen, action, _) = play(world, "blind", predictor, steps=STEPS)
        model, steps = WorldModel(seen), []
        state = model.reset()[0]
        for _ in range(12):
            state, *rest = model.step(state, action)
            steps.append((state, *rest))
        return leaves(steps)

    torch.testing.assert_close(*map(imagined, worlds(scenario)), rtol=0, atol=0)


def test_the_same_check_catches_the_oracle(scenario):
    ours, theirs = (known_by_the_last_step(world, "mppi", "oracle") for world in worlds(scenario))
    assert not all(map(torch.equal, ours, theirs))


def test_training_histories_ignore_the_future():
    recording = demo_world("roundabout").recordings[0]
    step, horizon = recording.step.min() + 50, load_benchmark("roundabout").task.horizon
    batches = []
    for each in (recording, with_another_future(recording, step, 1.0)):
        windows = LoopWindows([each], horizon, 16)
        now = (windows.frame == 50).nonzero()[:, 0]
        ids = windows.timeline.tags[50, 1, windows.focus[now]]
        batches.append(windows.batch(now[ids == ids[ids % 2 == 0].min()]))
    assert torch.equal(batches[0].history.position, batches[1].history.position)
    assert not torch.equal(batches[0].future, batches[1].future)
