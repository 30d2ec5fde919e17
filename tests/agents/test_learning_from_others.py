"""The `risk` block, recovered actions, experts, demonstrations, and the way to a robot."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import CPU, line, play, staged

import trajsim
from trajsim import InputError
from trajsim.agents.risk import COLUMNS, MANOEUVRES
from trajsim.agents.training import train
from trajsim.config.registry import RISK_BLOCKS
from trajsim.sensors.features import Features

TINY = {"steps": 32, "rounds": 1, "envs": 8, "rollout": 4, "batch": 16, "validation_episodes": 2}


def risk_of(side, predictor="oracle"):
    """Someone stands to one side, and will dash into the robot's way."""
    path = np.vstack([line((3, 2 * side), (0, 0), 21), line((3, 2 * side), (0, -0.25 * side), 8)])
    tracks = {5: (0, np.vstack([path, line(path[-1], (0, 0), 70)]))}
    world = staged("court", tracks, (0, 0), (3, 0), [(9, 0)], duration=30)
    block = Features.load(["risk"], world.settings, True, CPU)
    return block, block(next(play(world, predictor=predictor))[0])["risk"][0].numpy()


def test_risk_follows_the_forecast_and_has_a_mirror_image():
    block, left = risk_of(1)
    danger, unforeseen = (
        each.reshape(MANOEUVRES, -1)[:, :3].sum(1) for each in (left, risk_of(1, None)[1])
    )
    assert danger[0] > 1 > 0.2 > max(danger.min(), unforeseen[0])
    np.testing.assert_allclose(block.blocks[0].mirror(left), risk_of(-1)[1], atol=0.02)


class Sledge(trajsim.Dynamics):
    max_speed, acceleration = 5.0, 2.0

    def step(self, robot, action, dt):
        return robot._replace(position=robot.position + action * dt, velocity=action)


@pytest.mark.parametrize(
    ("scenario", "robot"),
    [("roundabout", "car"), ("airspace", "drone"), ("campus", {"delay": 0.4}), ("court", Sledge)],
)
def test_risk_serves_any_robot(scenario, robot):
    options = {"robot": robot, "observation": ["risk"], "predictor": None, "suite": "standard"}
    simulator = trajsim.Simulator(scenario, **options)
    values = simulator.features(simulator.reset(0, [4])[1])["risk"].view(MANOEUVRES, -1)
    assert values.isfinite().all() and values[:, : COLUMNS.index("fast_pass")].std(0).max() > 0


def test_recovered_actions_keep_to_the_recorded_path(scenario):
    options = {"suite": "all", "episodes": 6, "parameters": {"updates": 4}, "predictor": None}
    miss = {
        "miss": lambda e: np.linalg.norm(
            e.position[: len(e.recorded)] - e.recorded[: len(e.position)], axis=1
        ).max()
    }
    run = trajsim.evaluate(scenario, agent="retrace", metrics=miss, **options)
    assert run.episodes["miss"].median() < run.settings["contact"]["robot_radius"]
    assert run.summary["looks_ahead"] and run.steps["action_0"].abs().max() <= 1


def test_an_expert_labels_with_what_it_would_do_in_an_evaluation():
    options = {"split": "test", "predictor": "constant-velocity", "forecast_every": 1}
    run = trajsim.evaluate("court", episodes=[3], **options)
    env = gym.make("trajsim/Court-v0", **options)
    expert = trajsim.Expert("mppi", env)
    for _ in range(2):
        env.reset(seed=0, options={"episode": 3})
        for wanted in run.steps[["action_0", "action_1"]].to_numpy()[1:5]:
            np.testing.assert_allclose(action := expert.label(), wanted, atol=1e-4)
            env.step(action)


def test_an_expert_keeps_up_with_episodes_that_restart_apart():
    class Remembers:
        def reset(self, now):
            self.episode = now.episode

        def act(self, now):
            return [float(self.episode == now.episode), 0]

    env = trajsim.make_sb3("court", 4, split="test", predictor=None, seed=0, device="cpu")
    expert, ends = trajsim.Expert(Remembers, env), 0
    env.reset()
    while ends < 5:
        actions = expert.label()
        assert actions[:, 0].all()
        ends += env.step(actions)[2].sum()


def test_a_run_becomes_a_minari_dataset_that_a_policy_starts_from(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    options = {"agent": "swerve", "predictor": None, "episodes": 6, "suite": "all"}
    run = trajsim.evaluate("court", split="train", out=tmp_path / "run", **options)
    trajsim.export_minari(tmp_path / "run", "court/swerve-v0", observation=RISK_BLOCKS)
    dataset = minari.load_dataset("court/swerve-v0")
    returns = sorted(episode.rewards.sum() for episode in dataset)
    np.testing.assert_allclose(returns, sorted(run.episodes["return"]), atol=1e-4)
    assert "no terms" in dataset.storage.metadata["terms"] and dataset[0].terminations.sum() == 1
    with pytest.raises(InputError, match="already exists"):
        trajsim.export_minari(run, "court/swerve-v0")

    def error(source, epochs):
        out, settings = tmp_path / str(epochs), TINY | {"imitation_epochs": epochs, "suite": "all"}
        given = {"demonstrations": source, "predictor": None, "progress": False, "device": "cpu"}
        return train("court", out, settings=settings, **given)["imitation_error"]

    assert error("court/swerve-v0", 40) < 0.6 * error(tmp_path / "run", 1)
    with pytest.raises(InputError, match="--split train"):
        error(trajsim.evaluate("court", **options), 2)


def test_an_observer_gives_the_environments_observation_and_onnx_its_action(tmp_path, trajsim):
    import trajsim as library

    runtime = pytest.importorskip("onnxruntime")
    assert trajsim("export ppo --scenario court --onnx ppo.onnx")[0] == 0
    policy = runtime.InferenceSession("ppo.onnx")
    options = {"predictor": "constant-velocity", "split": "test", "forecast_every": 1}
    run = library.evaluate("court", agent="ppo", episodes=[0], **options)
    env = gym.make("trajsim/Court-v0", observation=RISK_BLOCKS, **options)
    seen, _ = env.reset(options={"episode": 0})
    observer, now = (
        library.Observer("court", data="demo", predictor="constant-velocity"),
        env.unwrapped.snapshot(),
    )
    observer.set_route(now.route, pace=float(now.observation().pace))
    for step, wanted in enumerate(run.steps[["action_0", "action_1"]].to_numpy()[1:6]):
        now = env.unwrapped.snapshot()
        others = torch.utils._pytree.tree_map(lambda t: t[0].numpy(), now.observation().others[1:5])
        kinds = [list(now.settings.classes)[kind] for kind in others[1]]
        robot = now.position, now.velocity, now.heading
        live = observer.observe(now.time, robot, others[0], others[3], kinds)
        for name in seen if step >= 2 else ():  # it needs a moment to learn the others' velocities
            np.testing.assert_allclose(live[name], seen[name], atol=0.03, err_msg=name)
        (action,) = policy.run(None, {name: values[None] for name, values in seen.items()})
        np.testing.assert_allclose(action[0], wanted, atol=1e-3)
        seen, *_ = env.step(action[0])
