from pathlib import Path

import pytest

import trajsim
from trajsim import Run
from trajsim.config import registry

pytestmark = pytest.mark.usefixtures("quick_mppi")

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize(
    ("agent", "predictor"),
    [
        ("planner.py:Sidestep", "predictor.py:GoOrSlow"),
        ("numpy_planner.py:Planner", "numpy_predictors.py:slowing"),
        ("function_planner.py:shy", "numpy_predictors.py:Smoothed"),
    ],
)
def test_each_example_planner_avoids_collisions_with_an_example_predictor(agent, predictor):
    options = {"agent": f"{EXAMPLES}/{agent}", "predictor": f"{EXAMPLES}/{predictor}"}
    summary = trajsim.evaluate("court", episodes=50, **options).summary
    assert summary["success_rate"] > 1.5 * summary["blind_floor"]["success_rate"] > 0
    assert summary["error_rate"] == 0


def test_the_tree_search_beats_swerve():
    search, swerve = (
        trajsim.evaluate("court", agent=agent, episodes=24)
        for agent in (f"{EXAMPLES}/tree_search.py:BeamSearch", "swerve")
    )
    gain = trajsim.compare(swerve, search).summary["metrics"]["success_rate"]
    assert gain["significant"] and gain["difference"] > 0.3


def test_a_scenario_a_robot_traffic_and_metrics_of_ones_own_go_from_command_to_report(trajsim):
    own = f"--robot {EXAMPLES}/dynamics.py:Scooter --traffic {EXAMPLES}/traffic_model.py:Polite"
    own += f" --metric {EXAMPLES}/metric.py:Cornering,{EXAMPLES}/metric.py:top_speed"
    line = f"evaluate {EXAMPLES}/corridor/scenario.py:Corridor --episodes 4 {own} --out run"
    status, printed, _ = trajsim(f"{line} --require top_speed<=7.01")
    assert status == 0 and "Hardest cornering (m/s²)" in printed and "Passed" in printed
    run = Run.load("run")
    assert run.summary["success_rate"] >= 0.5 and run.summary["others_delay"] > 0
    assert run.episodes["top_speed"].max() > 2  # the scenario's own robot is slower
    assert run.steps["extra_0"].abs().max() > 0 and run.steps["action_1"].abs().max() > 1
    assert trajsim("report run")[0] == trajsim("play run --png moment.png")[0] == 0
    assert "Hardest cornering" in Path("report.html").read_text(encoding="utf-8")


def test_a_policy_trains_on_a_block_of_ones_own_and_is_refused_without_it(trajsim):
    blocks = f"--observation robot,neighbours,mask,{EXAMPLES}/observation_block.py:Sectors"
    recipe = "--set steps=64,envs=8,rollout=4,batch=16,rounds=1,validation_episodes=2,suite=hard"
    assert trajsim(f"train agent court --predictor none {blocks} {recipe} --out ppo")[0] == 0
    line = "evaluate court --predictor none --agent ppo/policy.safetensors --episodes 2"
    assert trajsim(f"{line} {blocks}")[0] == 0
    status, _, errors = trajsim(line)
    assert status == 2 and "was trained with observation" in errors


def test_a_model_trained_on_the_windows_beats_the_baseline_and_serves_the_loop():
    errors, run = registry.load(f"{EXAMPLES}/train_forecaster.py:main")(updates=200, episodes=4)
    assert errors["agent_min_ade"] < 0.7 * errors["baseline"]["agent_min_ade"]
    assert run.summary["error_rate"] == 0 and run.summary["forecast_ade"] > 0


def test_the_tuning_example_scores_its_best_trial():
    pytest.importorskip("optuna")
    study, run = registry.load(f"{EXAMPLES}/tuning.py:main")(trials=2, episodes=4)
    assert run.summary["parameters"] == study.best_params and run.summary["split"] == "test"


def test_the_dagger_example_gives_a_policy_that_drives():
    policy = registry.load(f"{EXAMPLES}/dagger.py:main")(rounds=2, steps=3, envs=4)
    run = trajsim.evaluate("court", agent=policy, observation=["robot", "risk"], episodes=2)
    assert run.summary["error_rate"] == 0 and run.steps["action_0"].std() > 0
