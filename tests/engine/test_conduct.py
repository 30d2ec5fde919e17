"""The rules of conduct, on paths worked out by hand and against a plain computation."""

import itertools
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import CPU, demo_world, evaluator_of, line, play, staged
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

import trajsim
from trajsim.agents import manners
from trajsim.datatypes.state import RULES
from trajsim.engine.conduct import Referee


def judged(referee, velocities):
    """The conduct after velocities (T + 1, 2)."""
    robots = [
        trajsim.Robot(0 * v, v, 0 * v[:, 0]) for v in torch.tensor(velocities)[:, None].float()
    ]
    conduct = referee.begin(robots[0])
    for before, after in itertools.pairwise(robots):
        conduct = referee.advance(conduct, before, after, *torch.zeros(2, 1))
    return conduct


def row(world, agent="blind", **limits):
    settings = replace(world.settings, conduct=replace(world.settings.conduct, **limits))
    evaluator = evaluator_of(replace(world, settings=settings), agent, None)
    return evaluator.tables(np.array([0]), 1)["episodes"].iloc[0]


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_comfort_is_that_of_the_smoothed_velocity(seed, steps):
    settings = demo_world("court").settings
    velocities, dt = np.random.default_rng(seed).normal(size=(steps + 1, 2)), settings.dt
    referee = Referee(settings, CPU)
    measured = referee.measures(judged(referee, velocities).tally, torch.tensor([steps]))[0, :2]
    padded = np.pad(velocities, ((20, 20), (0, 0)), "edge")
    smooth = gaussian_filter1d(padded, settings.forecast.dt / dt, axis=0, truncate=3)
    squares = [np.square(np.diff(smooth, n, axis=0) / dt**n).sum() for n in (1, 2)]
    np.testing.assert_allclose(measured, np.sqrt(np.divide(squares, steps)), rtol=1e-3)


def test_a_planner_foresees_the_strain_that_the_referee_will_count(monkeypatch):
    monkeypatch.setattr(manners, "HARSH", 0)
    world, velocities = demo_world("court"), np.random.default_rng(0).normal(size=(16, 2))
    referee = Referee(world.settings, CPU)
    before, after = judged(referee, velocities[:6]), judged(referee, velocities[:13])
    seen = next(play(world))[0]._replace(conduct=before)
    plan = torch.tensor(velocities[5:].T).float()[None, ..., None]  # it arrives after 7 of 10 steps
    ends = torch.full((1, 1), 7.0), torch.zeros(1, 1), torch.zeros(1, 2, 1)
    cost = manners.Manners(world.settings, 10, CPU).cost(seen, plan, *ends)
    strain = 2 * referee.strain(after.tally - before.tally)
    assert cost.item() * 10 / manners.STRAIN == pytest.approx(strain.item(), rel=1e-3)


@pytest.mark.parametrize(("side", "wrong"), [(-1, False), (1, True)])
def test_clockwise_round_the_island_is_the_wrong_way(side, wrong):
    angles = np.linspace(np.pi, 0, 12)
    ring = 6.5 * np.column_stack([np.cos(angles), side * np.sin(angles)])
    world = staged("roundabout", {}, ring[0], (0, 2 * side), ring[1:], duration=50)
    episode = row(world, acceleration=False, jerk=False)
    assert episode["outcome"] == "success"
    assert (episode["wrong_way"], episode["clean"]) == (wrong, not wrong)
    assert episode["wrong_way_angle"] == pytest.approx(170 * wrong, abs=10)


@pytest.mark.parametrize(
    ("aside", "limit", "fast"), [(0.8, 6, True), (0.8, 8, False), (1, 6, False)]
)
def test_a_pass_is_fast_by_the_relative_speed_within_personal_space(aside, limit, fast):
    oncoming = {5: (0, line((10, aside), (-0.2, 0), 60))}
    world = staged("court", oncoming, (0, 0), (5, 0), [(9.2, 0)])
    episode = row(world, lambda _: [0, 0], passing_speed=limit)
    assert (episode["outcome"], episode["fast_pass"], episode["clean"]) == (
        "success",
        fast,
        not fast,
    )
    assert episode["passing_speed"] == pytest.approx(7 * (aside < 0.9), abs=1e-3)
    assert episode["spl"] == pytest.approx(1, abs=0.05) and episode["time_stalled"] == 0


def test_a_climb_on_the_approach_is_marked_once_when_it_passes_the_limit():
    world = staged("airspace", {}, (-3000, 0, 600), (32, 0, 0), [(0, 0, 395)], duration=40)
    steps = list(play(world, lambda _: [0, 0, 1], steps=20))
    marked = [step.breaches[0, RULES.index("unstable_approach")].item() for *_, step in steps]
    gained = [seen.robot.position[0, 2].item() - 600 for seen, *_ in steps]
    first = marked.index(True)
    assert sum(marked) == 1 and gained[first] <= world.settings.conduct.climb < gained[first + 1]


def test_an_environment_reports_each_rule_as_evaluation_does():
    options = {"predictor": None, "split": "test", "suite": "all"}
    run = trajsim.evaluate("roundabout", agent="swerve", episodes=30, **options)
    episode = run.episodes.query("outcome == 'success' and harsh").iloc[0]
    env = gym.make("trajsim/Roundabout-v0", **options)
    env.reset(options={"episode": episode["episode"]})
    actions = run.steps.loc[run.steps["episode"] == episode["episode"], ["action_0", "action_1"]]
    infos = [env.step(action)[4] for action in actions.to_numpy(np.float32)[1:]]
    assert infos[-1]["is_success"] and not infos[-1]["is_clean"]
    assert sum(info["cost_harsh"] for info in infos) == 1
    assert sum(info["reward_harsh"] for info in infos) < -0.02
