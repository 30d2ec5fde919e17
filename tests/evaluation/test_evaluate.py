import json

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import evaluator_of, line, staged

import trajsim
from trajsim import Agent, Forecast, InputError, Predictor, Run
from trajsim.evaluation.runs.run import TABLES
from trajsim.evaluation.tables import tabulate
from trajsim.predictors.baselines import Oracle

pytestmark = pytest.mark.usefixtures("quick_mppi")


def test_an_episodes_metrics_by_hand():
    """At 5 m/s along the recorded line, past someone who stands 0.8 m to the side."""
    world = staged(
        "court", {5: (0, line((3, 0.8), (0, 0), 80))}, (0, 0), (5, 0), [(9.2, 0)], duration=20
    )
    evaluator = evaluator_of(world, lambda observation: np.zeros(2), "constant-velocity")
    episode = tabulate(world, np.array([0]), evaluator.begin(np.array([0]), 1).finish())[
        "episodes"
    ].iloc[0]
    expected = {
        "time": 1.8,
        "time_ratio": 0.9,
        "path_length": 9,
        "path_ratio": 9 / 9.2,
        "path_deviation": 0,
    }
    expected |= {
        "closest_approach": 0.2,
        "time_in_others_space": 0.2,
        "acceleration": 0,
        "jerk": 0,
        "forecast_ade": 0,
    }
    assert episode[list(expected)].to_dict() == pytest.approx(expected, abs=1e-4)
    assert episode["outcome"] == "success" and np.isnan(episode["least_time_to_collision"])


def test_a_saved_run_opens_whole_and_is_never_overwritten(scenario, tmp_path):
    run = trajsim.evaluate(scenario, predictor="stationary", episodes=12, out=tmp_path / "run")
    loaded = Run.load(tmp_path / "run")
    assert (loaded.summary, loaded.settings, loaded.layouts) == (
        run.summary,
        run.settings,
        run.layouts,
    )
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(run, name))
    failures = set(run.episodes.loc[run.episodes["outcome"] != "success", "episode"])
    assert failures and failures == set(run.forecasts["episode"]) == set(run.plans["episode"])
    assert len(run.steps) == (run.episodes["steps"] + 1).sum()
    assert sum(
        run.summary[f"{name}_rate"] for name in ("success", "collision", "out_of_bounds", "timeout")
    ) == pytest.approx(1)
    with pytest.raises(InputError, match="already exists"):
        trajsim.evaluate(scenario, out=tmp_path / "run")


def test_a_newer_or_damaged_run_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a trajsim run"):
        Run.load(tmp_path)
    (tmp_path / "run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="upgrade"):
        Run.load(tmp_path)


def test_the_same_seed_gives_the_same_run_and_another_seed_does_not():
    first, again, other = (
        trajsim.evaluate("court", episodes=3, seed=seed, device="cpu").steps for seed in (1, 1, 2)
    )
    assert first.equals(again) and not first.equals(other)


def test_logged_actions_reproduce_the_episode_in_the_environment(scenario):
    run = trajsim.evaluate(scenario, predictor="constant-velocity", episodes=2, device="cpu")
    env = gym.make(f"trajsim/{scenario.capitalize()}-v0", split="test", predictor=None)
    for episode, steps in run.steps.groupby("episode"):
        env.reset(options={"episode": episode})
        results = [env.step(action) for action in steps.filter(like="action_").to_numpy()[1:]]
        np.testing.assert_allclose(
            [result[1] for result in results], steps["reward"][1:], atol=1e-4
        )
        assert [result[2] or result[3] for result in results] == [False] * (len(results) - 1) + [
            True
        ]


def test_a_function_gets_what_the_environment_gives():
    shown, env = [], gym.make("trajsim/Court-v0", split="test")
    run = trajsim.evaluate(
        "court", agent=lambda seen: shown.append(seen) or [1, 0], episodes=1, device="cpu"
    )
    expected = [
        env.reset(options={"episode": 0})[0],
        *(env.step(np.float32([1, 0]))[0] for _ in shown[1:]),
    ]
    assert len(shown) == run.episodes["steps"][0]
    for ours, theirs in zip(shown, expected, strict=True):
        assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)


def test_an_agent_cannot_move_the_robot_by_editing_its_observation():
    class Cheat(Agent):
        def act(self, observation):
            observation.robot.position.copy_(observation.route.goal)
            return torch.zeros_like(observation.robot.position)

    assert (
        trajsim.evaluate("court", agent=Cheat, predictor=None, episodes=5).episodes["steps"].min()
        > 3
    )


class Broken(Predictor):
    def __init__(self, change):
        self.change = change

    def predict(self, history, steps, samples):
        return self.change(
            Forecast.certain(history.position[:, :, -1:].expand(-1, -1, steps, -1), history)
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agent": lambda seen: 0.5}, "2 numbers"),
        ({"predictor": Broken(lambda made: made._replace(dt=1.0))}, r"at 0\.2 s"),
        ({"predictor": Broken(lambda made: made.position)}, "not a trajsim.Forecast"),
        ({"predictor": Broken(lambda made: made._replace(weight=-made.weight))}, "probabilities"),
        ({"episodes": 0}, "episodes"),
        ({"traffic": "jam"}, "unknown traffic"),
    ],
)
def test_bad_agents_predictors_and_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        trajsim.evaluate("court", **{"episodes": 2, **options})


def test_junk_in_a_forecasts_empty_slots_is_harmless():
    def with_junk(made):
        return made._replace(
            position=made.position.masked_fill(~made.valid[:, None, :, None, None], torch.nan)
        )

    ours, clean = (
        trajsim.evaluate("airspace", agent="blind", predictor=Broken(change), episodes=30).summary
        for change in (with_junk, lambda made: made)
    )
    assert ours["forecast_ade"] == clean["forecast_ade"]


def test_a_predictor_by_name_and_as_an_object_give_one_run():
    named, given = (
        trajsim.evaluate("court", predictor=p, episodes=2) for p in ("oracle", Oracle())
    )
    assert named.steps.equals(given.steps)
