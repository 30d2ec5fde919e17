import numpy as np
import pytest
import torch
from gymnasium import spaces
from helpers import CPU, assert_close, line, play, simulator_of, staged
from stable_baselines3 import PPO

import trajsim
from trajsim import Forecast, InputError, Predictor
from trajsim.agents import training
from trajsim.agents.extractor import NeighbourAttention
from trajsim.agents.learner import Recipe
from trajsim.agents.mirror import Mirror, Reflection
from trajsim.agents.training import make_learner, train

TINY = {
    "steps": 512,
    "rounds": 2,
    "envs": 16,
    "rollout": 16,
    "batch": 128,
    "validation_episodes": 8,
    "suite": "hard",
}


def test_mppi_needs_a_forecast_and_succeeds_with_the_true_one(scenario):
    blind, informed = (
        trajsim.evaluate(scenario, predictor=p, episodes=10).summary for p in (None, "oracle")
    )
    assert informed["success_rate"] >= max(0.9, blind["success_rate"] + 0.3)
    assert informed["looks_ahead"] and not blind["looks_ahead"]


class EitherSide(Predictor):
    """Someone will stand in the way: a little to the left, or a little to the right."""

    def __init__(self, left):
        self.left = left

    def predict(self, history, steps, samples):
        places = torch.tensor([[4.0, 0.6], [4.0, -0.6]])[None, :, None, None]
        position = places.expand(1, 2, history.valid.shape[1], steps, 2)
        return Forecast(
            position, torch.tensor([[self.left, 1 - self.left]]), history.valid, history.dt
        )


@pytest.mark.parametrize("left", [0.0, 1.0])
def test_mppi_steers_round_the_likelier_future(left):
    world = staged(
        "court", {5: (0, line((4, 0), (0, 0), 80))}, (0, 0), (3, 0), [(9, 0)], duration=30
    )
    *_, (seen, _, _) = play(world, "mppi", EitherSide(left), steps=10)
    assert seen.robot.position[0, 1] * (1 - 2 * left) > 0.1


def test_the_extractor_ignores_order_and_empty_slots():
    env = trajsim.make_sb3("court", 4, split="test", seed=0, device="cpu")
    seen = {name: torch.tensor(value) for name, value in env.reset().items()}
    extractor, order = NeighbourAttention(env.observation_space), torch.randperm(16)
    shuffled = seen | {"mask": seen["mask"][:, order]}
    for name in ("neighbours", "forecast"):
        rows = seen[name].view(4, 16, -1)[:, order]
        shuffled[name] = rows.masked_fill(shuffled["mask"][..., None] == 0, torch.nan).flatten(1)
    assert_close(extractor(shuffled), extractor(seen))
    assert not torch.allclose(extractor(seen | {"forecast": seen["forecast"] + 1}), extractor(seen))
    assert extractor(seen | {"mask": 0 * seen["mask"]}).isfinite().all()


def test_mirrored_features_are_those_of_the_mirrored_scene():
    def features(side):
        tracks = {5: (0, line((-2, 3 * side), (0.2, 0.1 * side), 60))}
        world = staged("court", tracks, (0, 6 * side), (3, side), [(9, 2 * side)])
        simulator = simulator_of(world, predictor="constant-velocity", features=True)
        return Mirror(simulator), simulator.reset(0, [0, 0])[1]

    (mirror, left), (_, right) = features(1), features(-1)
    for name, (kept, mirrored) in mirror.features(left).items():
        first = len(mirrored) // 16 if name in ("neighbours", "forecast") else None
        rows = slice(first)  # the second neighbour is the bystander, who is not mirrored
        np.testing.assert_allclose(mirrored[rows], right[name][0][rows], atol=1e-3)
        assert kept.equal(left[name][0])
    assert mirror.actions(torch.ones(2, 2)).tolist() == [[1, 1], [1, -1]]


def test_a_mirror_that_does_more_than_reorder_and_negate_is_not_used():
    box = spaces.Box(-1, 1, (3,))
    assert Reflection.of(lambda values: -values[::-1], box, CPU).source.tolist() == [2, 1, 0]
    assert Reflection.of(lambda values: 4 - values, box, CPU) is None
    assert Reflection.of(lambda values: 2 * values, box, CPU) is None


def test_episodes_that_step_together_begin_when_a_forecast_is_due_and_see_what_others_do():
    options = {"predictor": "constant-velocity", "forecast_every": 4, "split": "test"}
    simulator = trajsim.Simulator("court", num_envs=16, device="cpu", **options)
    (state, _), action, begun = simulator.reset(0), torch.full((16, 2), 0.5), 0
    for clock in range(1, 60):
        alone, seen, expected = simulator.step(state, action)
        state, ours, transition = simulator.step_together(state, action, clock)
        assert_close(transition, expected)
        assert_close(ours.forecast.position[alone.running], seen.forecast.position[alone.running])
        assert (state.scene.step[state.running] % 4 == clock % 4).all()
        assert state.running.all() if clock % 4 == 0 else state.running.equal(alone.running)
        begun += int((state.scene.step == 0).sum())
    assert begun >= 16


def test_ppo_learns_to_reach_the_goal():
    recipe = Recipe(steps=1, envs=128, rollout=16, batch=256, width=16, suite="all")
    given = {"predictor": None, "observation": ["robot", "neighbours", "mask"], "device": "cpu"}
    learner = make_learner("court", recipe, 0, given)
    learner.reset(0)
    rates = [learner.learn(3e-3)["rollout/success_rate"] for _ in range(20)]
    assert np.mean(rates[:4]) < 0.1 and np.mean(rates[-4:]) > 0.3


def test_training_resumes_and_its_checkpoint_refuses_other_observations(tmp_path, monkeypatch):
    options = {
        "predictor": "constant-velocity",
        "observation": ["robot", "route", "neighbours", "forecast", "mask"],
        "settings": TINY,
        "progress": False,
        "device": "cpu",
    }
    validate, calls = training._validate, iter(range(1))
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(training, "_validate", lambda *a: (next(calls), validate(*a))[1])
        train("court", tmp_path, **options)
    run = train("court", tmp_path, resume=True, **options)
    assert [row["step"] for row in run["curve"]] == [256, 512]
    assert (tmp_path / "curve.csv").exists() and list(tmp_path.glob("events.out.tfevents*"))

    same = {"agent": tmp_path, "predictor": "constant-velocity", "split": "val", "episodes": 8}
    assert trajsim.evaluate("court", **same).summary["success_rate"] == run["best_success"]
    for change in (
        {"predictor": "joint"},
        {"predictor": None},
        {"neighbours": 8},
        {"forecast_every": 4},
    ):
        with pytest.raises(InputError, match=f"was trained with {next(iter(change))}"):
            trajsim.evaluate("court", **same | change)
    with pytest.raises(InputError, match="scenario court, not roundabout"):
        trajsim.evaluate("roundabout", agent=tmp_path)


@pytest.mark.parametrize("action", ["continuous", "discrete"])
def test_a_users_own_model_is_evaluated_as_it_acts(action, tmp_path):
    env = trajsim.make_sb3("court", 1, split="test", action=action, device="cpu")
    model = PPO("MultiInputPolicy", env, seed=0, device="cpu")
    env.set_options({"episode": 0})
    seen, total, ended = env.reset(), 0.0, False
    while not ended:
        seen, reward, (ended,), _ = env.step(model.predict(seen, deterministic=True)[0])
        total += reward[0]
    assert trajsim.evaluate("court", agent=model, episodes=1).episodes["return"][
        0
    ] == pytest.approx(total, abs=1e-3)
    with pytest.raises(InputError, match="`forecast`"):
        trajsim.evaluate("court", agent=model, predictor=None)
    model.save(tmp_path / "model.zip")
    with pytest.raises(InputError, match="pickles"):
        trajsim.evaluate("court", agent=tmp_path / "model.zip")
