from pathlib import Path

import trajsim

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_the_example_planner_avoids_some_collisions_with_the_example_predictor():
    agent, predictor = f"{EXAMPLES}/planner.py:Sidestep", f"{EXAMPLES}/predictor.py:GoOrSlow"
    summary = trajsim.evaluate("court", agent=agent, predictor=predictor).summary
    assert summary["success_rate"] > 0.3
