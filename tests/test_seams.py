"""Users' own robots, traffic, observation blocks and metrics."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from helpers import line, play, simulator_of, staged

import trajsim
from trajsim import InputError, Simulator
from trajsim.agents.mirror import Mirror
from trajsim.config import registry
from trajsim.engine import noise

EXAMPLES = Path(__file__).parent.parent / "examples"
Scooter, Polite, Sectors = (
    registry.load(f"{EXAMPLES}/{name}")
    for name in ("dynamics.py:Scooter", "traffic_model.py:Polite", "observation_block.py:Sectors")
)
COURT = {"split": "test", "predictor": None}
OWN = {"robot": Scooter, "traffic": Polite(), "observation": ["robot", Sectors(4)]}


class Wheels(trajsim.Dynamics):
    """Three actions on the ground, and no `steer`."""

    max_speed = acceleration = 6.0
    action_space = spaces.Box(0, 2, (3,), np.float32)

    def step(self, robot, action, dt):
        velocity = torch.stack([action.sum(-1), 0 * robot.heading], -1)
        return trajsim.Robot(robot.position + velocity * dt, velocity, robot.heading)


class NumpyScooter(Scooter):
    def step(self, robot, action, dt):
        return super().step(robot, torch.tensor(action.numpy(force=True)).to(action), dt)


class NumpySectors(Sectors):
    def observe(self, observation, frame):
        values = super().observe(observation, frame)
        return torch.tensor(values.numpy(force=True)).to(values)


class Straight(trajsim.TrafficModel):
    """It has no memory, heeds nobody, and leaves the recording."""

    def step(self, traffic):
        onward = traffic.position + traffic.velocity * traffic.settings.dt
        return torch.where(traffic.age[..., None] > 1, onward, traffic.recorded()), None


@pytest.mark.filterwarnings("ignore:.*symmetric and normalized")
def test_an_environment_of_ones_own_parts_passes_gymnasiums_checks():
    env = gym.make("trajsim/Court-v0", **COURT, **OWN).unwrapped
    check_env(env, skip_render_check=True)
    assert env.action_space == Scooter.action_space and set(env.observation_space) == {
        "robot",
        "sectors",
    }
    env.reset(seed=0)
    assert env.step(np.float32([0, 99]))[0]["robot"][-1] == pytest.approx(3 * 0.1)  # clipped
    now = env.snapshot()
    path = now.simulate(np.tile([1, -2], (4, 3, 1)))
    for _ in range(3):
        env.step(np.float32([1, -2]))
    np.testing.assert_allclose(path[0, -1], env.snapshot().position, atol=1e-5)


def test_a_robot_has_its_own_number_of_actions_and_needs_steer_only_for_planners():
    assert (
        gym.make("trajsim/Court-v0", robot=Wheels, action="discrete", **COURT).action_space.n == 27
    )
    run = trajsim.evaluate("court", agent=lambda _: [1, 1, 5], robot=Wheels, episodes=2, **COURT)
    assert run.steps["vx"][run.steps["step"] > 0].eq(4).all() and "action_2" in run.steps
    assert (
        trajsim.evaluate("court", agent="recorded", robot=Wheels, episodes=2, **COURT).summary[
            "error_rate"
        ]
        == 0
    )
    for agent, cause in (("blind", "needs a `steer` method"), ("ppo", "trained with robot None")):
        with pytest.raises(InputError, match=cause):
            trajsim.evaluate("court", agent=agent, robot=Wheels, episodes=1, **COURT)


def test_another_robot_does_not_change_how_agile_the_traffic_is():
    ours, theirs = (Simulator("court", robot=robot, **COURT).settings for robot in (Scooter, None))
    assert [ours.agility(name) for name in ours.classes] == list(
        map(theirs.agility, theirs.classes)
    )


def test_a_traffic_model_sees_the_robot_and_is_charged_only_for_what_the_robot_causes():
    world = staged("court", {5: (0, line((-8, 0), (0.2, 0), 80))}, (0, 0), (0, 0), [(0, 5)], 40)
    *_, (seen, _, _) = play(world.with_traffic(Polite(2.0)), lambda _: [0, 0], steps=30)
    assert seen.others.position[0, 0, 0].item() == pytest.approx(-1.9, abs=0.11)
    summary = trajsim.evaluate(
        "court", agent="blind", traffic=Straight, episodes=3, **COURT
    ).summary
    assert (
        summary["traffic"] == "Straight" and summary["realism"]["acceleration"]["simulated"] < 0.5
    )
    assert summary["others_delay"] == summary["others_deviation"] == 0


def test_a_block_is_mirrored_as_its_scene_is_and_can_ask_for_the_history():
    def features(side):
        world = staged("court", {5: (0, line((1, 2 * side), (0, 0), 60))}, (0, 0), (3, 0), [(9, 0)])
        simulator = simulator_of(world, observation=[Sectors()], features=True)
        return simulator.features, {"sectors": simulator.reset(0, [0])[1]["sectors"].numpy()}

    (blocks, left), (_, right) = features(1), features(-1)
    assert left["sectors"].argmax() == 5
    np.testing.assert_allclose(blocks.blocks[0].mirror(left["sectors"]), right["sectors"])

    class Past(trajsim.ObservationBlock):
        reads_history = True

        def space(self, settings):
            return spaces.Box(0, 255, (settings.forecast.observed,), np.uint8)

        def observe(self, observation, frame):
            return observation.history.seen.sum(1)

    env = gym.make_vec("trajsim/Court-v0", 2, observation=[Past], **COURT)
    seen, _ = env.reset(seed=0)
    assert seen in env.observation_space and (seen["past"][:, -1] >= 10).all()
    assert Mirror(env.core.simulator).features(seen) is seen


def test_a_block_draws_the_same_noise_in_training_as_in_an_evaluation():
    class Noise(trajsim.ObservationBlock):
        def space(self, settings):
            return spaces.Box(0, 1, (1,), np.float32)

        def observe(self, observation, frame):
            return noise.uniform(observation.key, 1)

    seen, options = [], COURT | {"observation": [Noise]}
    trajsim.evaluate(
        "court", agent=lambda o: seen.append(o["noise"]) or [0, 0], episodes=1, **options
    )
    env = gym.make("trajsim/Court-v0", **options)
    drawn = [env.reset(seed=0, options={"episode": 0})[0], *(env.step([0, 0])[0] for _ in range(2))]
    assert [each["noise"] for each in drawn] == seen[:3] and seen[0] != seen[1]


def test_a_metric_sees_the_episode_and_is_summarised_compared_and_gated():
    def last_distance(episode):
        offset = episode.others.position[episode.others.kind != "ball", -1] - episode.position[-1]
        return np.nanmin(np.linalg.norm(offset, axis=1))

    metrics = {"duration": lambda episode: len(episode.action) * episode.dt, "near": last_distance}
    blind, swerve = trajsim.evaluate(
        "court", agent=["blind", "swerve"], metrics=metrics, episodes=8, require="near<0.7", **COURT
    )
    assert blind.episodes["duration"].equals(blind.episodes["time"])
    assert blind.summary["near"] == pytest.approx(blind.episodes["near"].mean())
    assert blind.summary["gates"][0]["passed"] and blind.summary["intervals"]["near"][0] > 0.3
    assert trajsim.compare(blind, swerve).summary["metrics"]["duration"]["title"] == "duration"


class Flat(Wheels):
    def step(self, robot, action, dt):
        return robot._replace(heading=robot.heading[:, None])


class Forgetful(Polite):
    def step(self, traffic):
        return super().step(traffic)[0]


class Short(Sectors):
    def observe(self, observation, frame):
        return super().observe(observation, frame)[:, 1:]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"robot": Polite}, "is not a trajsim.Dynamics"),
        ({"robot": trajsim.Dynamics}, "cannot be made"),
        ({"robot": Flat}, "`step` of the robot Flat gave"),
        ({"robot": type("Slow", (Wheels,), {"max_speed": 0})}, "positive `max_speed`"),
        ({"robot": type("Flying", (Wheels,), {"dimensions": 3})}, "has 3 dimensions"),
        ({"traffic": "reactve"}, "unknown traffic 'reactve'; choose from replay"),
        ({"traffic": Forgetful}, "must give positions"),
        ({"observation": "robot"}, "a list of blocks"),
        ({"observation": ["robot", "robot"]}, "two observation blocks"),
        ({"observation": ["forecast"]}, "needs a predictor"),
        ({"observation": [Short]}, r"'sectors' gave \(1, 7\)"),
        ({"observation": ["robot"], "agent": "blind"}, "no effect on a planner"),
        ({"metrics": [lambda episode: 1]}, "name is one word"),
        ({"metrics": {"jerk": len}}, "already has something named 'jerk'"),
        ({"metrics": {"path": lambda episode: episode.position}}, "not a finite number"),
    ],
)
def test_a_part_that_does_not_fit_is_refused_with_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        trajsim.evaluate("court", episodes=1, **COURT | {"agent": lambda _: [0, 0]} | options)


def steps_of(compile, **options):
    env = gym.make_vec("trajsim/Court-v0", 3, compile=compile, **COURT, **options)
    env.reset(seed=0)
    steps = [env.step(np.tile(np.float32([1, 0.5]), (3, 1)))[:3] for _ in range(25)]
    return steps, env.core.simulator.stages


def test_own_parts_are_compiled_with_the_rest(programs):
    (ours, stages), (theirs, _) = steps_of(True, **OWN), steps_of(False, **OWN)
    assert len(programs) == 1 and stages.in_use.active and not stages.eager_parts
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("declared", [False, True])
def test_own_parts_that_cannot_be_traced_run_eager_beside_compiled_code(declared, programs):
    robot, block = NumpyScooter(), NumpySectors(4)
    robot.compiles = block.compiles = not declared
    options = OWN | {"robot": robot, "observation": ["robot", block]}
    (ours, stages), (theirs, _) = steps_of(True, **options), steps_of(False, **OWN)
    assert len(programs) == 1 and len(stages.eager_parts) == (2 if declared else 3)
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3)
