"""Small worlds and batches that tests share."""

from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
import torch

from trajsim._util.trees import tensors_in
from trajsim.config.options import EnvOptions, Options
from trajsim.data.loading import data_folder
from trajsim.datatypes.forecast import History
from trajsim.datatypes.recording import Recording
from trajsim.datatypes.route import route_table
from trajsim.datatypes.state import NOBODY
from trajsim.engine.stages import Mode
from trajsim.episodes.suite import Suite
from trajsim.episodes.world import World
from trajsim.evaluation.agents.loading import load_agent
from trajsim.evaluation.evaluator import Evaluator
from trajsim.interfaces.agent import Setup
from trajsim.simulator import Simulator

CPU = torch.device("cpu")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
# For tests of other things, these spare most of an evaluation's time. Each is a context manager.
short_plans = patch("trajsim.agents.pricing.SIGHT", 0.7)
no_floor = patch("trajsim.evaluation.closed_loop.blind_floor", lambda *_: None)


def has_data(dataset):
    return (data_folder() / dataset).is_dir()


def needs(dataset):
    return pytest.mark.skipif(not has_data(dataset), reason=f"no {dataset} in TRAJSIM_DATA")


@cache
def demo_world(scenario, suite="hard"):
    return World.load(Options(scenario, suite=suite))


def recording_of(tracks, dt=1.0, **details):
    """From {agent: (first step, positions)} or {agent: (first step, positions, kind)}."""
    rows = [
        (first + t, agent, point, kind[0] if kind else 0)
        for agent, (first, points, *kind) in tracks.items()
        for t, point in enumerate(points)
    ]
    step, agent, position, kind = map(np.array, zip(*rows, strict=True))
    wind = np.zeros((len(step), 2)) if position.shape[1] == 3 else None
    return Recording.from_rows("made", dt, step, agent, position, kind, wind, **details)


def line(start, step, count):
    return np.array(start, float) + np.outer(np.arange(count), step)


def staged(scenario, tracks, start, velocity, waypoints, duration=20, hidden=NOBODY):
    """One episode among these tracks, on the demo's map. It begins at step 20."""
    world = demo_world(scenario)
    bystander = {-7: (0, line([9e4] * len(start), [0] * len(start), 200))}
    recording = recording_of(tracks | bystander, world.settings.dt)
    heading = 0.0 if world.settings.route.goal_angle else None
    numbers = {"recording": 0, "start": 20, "stretch": 0, "replaces": False, "kind": 0}
    numbers |= {"hidden": hidden, "duration": duration}
    suite = Suite(
        ids=["staged"],
        **{name: np.array([value]) for name, value in numbers.items()},
        velocity=np.float32([velocity]),
        route=np.float32([route_table(np.array(start), np.array(waypoints), heading)]),
        recorded=np.float32([np.linspace(start, waypoints[-1], duration + 1)]),
        tags=np.array([[0, 0, -1]]),
    )
    return replace(world, dataset=replace(world.dataset, recordings=[recording]), suite=suite)


def simulator_of(world, predictor=None, device=CPU, compile=False, observation=None, **mode):
    options = EnvOptions(
        world.scenario, predictor=predictor, device=device, compile=compile, observation=observation
    )
    return Simulator.adapted(options, 1, Mode(**mode), world)


def evaluator_of(world, agent, predictor):
    return Evaluator(world, Options(world.scenario, predictor=predictor, device="cpu"), agent)


def play(
    world, agent="blind", predictor=None, episodes=(0,), steps=5, device=CPU, compile=False, seed=0
):
    """Yields (observation, action, transition) for each step; episodes are not stopped."""
    driver = load_agent(agent)
    simulator = simulator_of(world, predictor, device, compile, free_motion=driver.moves_freely)
    driver.start(
        Setup(world.settings, simulator.predictor_name, device, False, world.dataset.layouts)
    )
    state, observation = simulator.reset([seed] * len(episodes), episodes)
    observation = simulator.for_agent(state, observation, driver.looks_ahead)
    driver.reset(observation)
    for _ in range(steps):
        action = driver.act(observation)
        state, following, transition = simulator.step(state, action)
        state = state._replace(running=torch.ones_like(state.running))
        yield observation, action, transition
        observation = simulator.for_agent(state, following, driver.looks_ahead)


def leaves(tree):
    trees = tree if isinstance(tree, list) else [tree]
    return [tensor.cpu() for tensor in tensors_in(trees, [])]


def assert_close(a, b, tolerance=1e-4):
    torch.testing.assert_close(leaves(a), leaves(b), rtol=tolerance, atol=tolerance)


def random_history(task, scenes=2, agents=5, seed=0):
    """Agents that wander at about a scene's own scale, all seen throughout."""
    torch.manual_seed(seed)
    scale, shape = (
        (150.0 if task.dimensions == 3 else 0.5),
        (scenes, agents, task.horizon.observed, task.dimensions),
    )
    position = (torch.randn(*shape[:2], 1, shape[3]) + 0.2 * torch.randn(shape)).cumsum(2)
    position = (position + 3 * torch.randn(*shape[:2], 1, shape[3])) * scale
    if task.dimensions == 3:
        position[..., 2] = position[..., 2] / 10 + 600
    return History(
        position=position,
        seen=torch.ones(shape[:3], dtype=torch.bool),
        id=torch.arange(scenes * agents).view(scenes, agents),
        kind=torch.randint(len(task.classes), shape[:2]),
        context=torch.randn(scenes, task.context),
        key=torch.arange(scenes),
        dt=task.horizon.dt,
    )
