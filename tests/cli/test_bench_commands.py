import json

import pytest

QUICK = "evaluate court --predictor none --episodes 8"


def test_a_failed_gate_exits_with_1_and_the_run_is_saved(trajsim):
    status, out, _ = trajsim(f"{QUICK} --agent blind --require success_rate>=0.9 --out a --json")
    assert status == 1 and json.loads(out)["gates"][0]["passed"] is False
    assert trajsim(f"{QUICK} --agent blind --require collision_rate>=0.9 --baseline a")[0] == 0


def test_a_grid_by_commas_or_by_repeating(trajsim):
    status, out, _ = trajsim(f"{QUICK} --agent blind --agent swerve --seed 0,1 --out g --json")
    assert status == 0 and [run["seed"] for run in json.loads(out)["runs"]] == [0, 1, 0, 1]
    status, out, _ = trajsim("compare g/blind_none_replay_0 g/swerve_none_replay_0 --json")
    assert json.loads(out)["metrics"]["success_rate"]["first"] == 0
    assert "is a grid" in trajsim("play g --png it.png")[2]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"{QUICK} --seed one", "seed"),
        (f"{QUICK} --sensing noise", "NAME=VALUE"),
        (f"{QUICK} --suite missing.suite", "unknown suite"),
        (f"{QUICK} --agent mine.py", "mine.py:Name"),
        (f"{QUICK} --resume", "out"),
        ("compare a b", "no run at a"),
        ("stress court --budget 0", "budget"),
    ],
)
def test_bad_input_is_one_line_and_status_2(trajsim, line, cause):
    status, out, error = trajsim(line)
    assert (status, out) == (2, "") and cause in error and error.count("\n") == 1
