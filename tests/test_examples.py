from pathlib import Path

import pytest

import trajsim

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
    summary = trajsim.evaluate("court", episodes=30, **options).summary
    assert summary["success_rate"] > 0.3 and summary["error_rate"] == 0
