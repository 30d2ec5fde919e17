import pytest

import trajsim
from trajsim import Actor, InputError, Script
from trajsim.config import registry

pytestmark = pytest.mark.usefixtures("quick_mppi")

ON_THE_GROUND = ("orca", "social-force", "dwa")
QUICKER = {"retrace": {"updates": 1}, "mcts": {"waves": 2}}
SHORT = {
    "roundabout": Script("short", (0, 0), (6, 0), [Actor("biker", [(7, 2), (0, 2)], 3)]),
    "airspace": Script("short", (0, 0, 700), (500, 0, 700), [Actor("aircraft", [(900, 0, 900)])]),
}


@pytest.mark.parametrize("agent", registry.AGENTS)
def test_it_makes_no_error_and_the_same_run_twice(scenario, agent):
    if agent == "orca":
        pytest.importorskip("pyrvo")
    options = {"agent": agent, "predictor": "constant-velocity", "episodes": 3}
    options["parameters"] = QUICKER.get(agent)
    if agent in ("mppi", "mcts") and scenario != "court":
        options |= {"suite": SHORT[scenario]}
    if scenario == "airspace" and agent in ON_THE_GROUND:
        with pytest.raises(InputError, match="on the ground"):
            trajsim.evaluate(scenario, **options)
        return
    first, again = (trajsim.evaluate(scenario, **options) for _ in range(2))
    assert first.summary["error_rate"] == 0 and first.steps.equals(again.steps)


@pytest.mark.parametrize("scenario", ["roundabout", "court"])
@pytest.mark.parametrize("agent", ON_THE_GROUND)
def test_a_planner_that_looks_beats_the_blind_swerve(scenario, agent):
    pytest.importorskip("pyrvo")
    ours, swerve = trajsim.evaluate(scenario, agent=[agent, "swerve"], predictor=None, episodes=50)
    assert ours.summary["success_rate"] > swerve.summary["success_rate"] > 0
    assert ours.summary["out_of_bounds_rate"] < 0.15
