"""Users' code cannot choose a command's exit status, nor crash it with its text."""

import json
import sys
from pathlib import Path

import pytest

from trajsim import Run, evaluate, forecast, report, stress
from trajsim._util.errors import UnexpectedExit

MINE = """
import bdb, sys
from trajsim import Agent

def leave(_): sys.exit()
def quit_pdb(_): raise bdb.BdbQuit
def garble(_): raise ValueError("caf\\udce9")

class Batched(Agent):
    def act(self, observation): sys.exit(0)

class BatchedQuit(Agent):
    def act(self, observation): raise bdb.BdbQuit
"""
EVALUATE = "evaluate court --episodes 2 --require success_rate>=0.9"


@pytest.fixture(autouse=True)
def _users_files(tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "script.py").write_text("import sys; sys.exit()")


@pytest.mark.parametrize(
    "line",
    [
        f"{EVALUATE} --predictor none --agent mine.py:leave",
        f"{EVALUATE} --predictor none --agent mine.py:Batched",
        f"{EVALUATE} --predictor mine.py:leave",
        f"{EVALUATE} --agent script.py:Planner",
        "evaluate script.py:Scenario",
        "stress court --episodes 2 --predictor none --agent mine.py:leave",
        "forecast court --data demo --predictor mine.py:leave",
        "play court --predictor none --agent mine.py:leave --png it.png",
    ],
)
def test_an_exit_is_a_crash(trajsim, line):
    status, _, error = trajsim(line)
    assert status == 3 and "sys.exit(" in error and ".py" in error


def test_in_python_an_exit_is_an_error():
    def leave(_):
        sys.exit()

    for function in (evaluate, stress):
        with pytest.raises(UnexpectedExit):
            function("court", agent=leave, predictor=None, episodes=1)
    with pytest.raises(UnexpectedExit):
        forecast("court", data="demo", predictor=leave)


@pytest.mark.parametrize(
    "options",
    [
        "--predictor none --agent mine.py:quit_pdb",
        "--predictor none --agent mine.py:BatchedQuit",
        "--predictor mine.py:quit_pdb",
    ],
)
def test_quitting_the_debugger_stops_the_run(trajsim, options):
    assert trajsim(f"{EVALUATE} {options} --out run")[0] == 130
    assert not Path("run").exists()


def test_a_surrogate_in_an_exception_is_kept_escaped(trajsim):
    status, out, _ = trajsim(f"{EVALUATE} --predictor none --agent mine.py:garble --out run --json")
    assert status == 1 and json.loads(out)["first_error"].endswith(r"caf\udce9")
    assert Run.load("run").episodes["error"].str.endswith(r"caf\udce9").all()


@pytest.mark.skipif(sys.platform != "linux", reason="others refuse such names")
def test_names_that_are_not_utf8(trajsim):
    Path("mine.py").rename("caf\udce9.py")
    line = f"{EVALUATE} --predictor none --agent caf\udce9.py:garble --out r\udce9 --json"
    assert trajsim(line)[0] == 1
    report("r\udce9", "report.html")
    assert r"caf\udce9.py" in Path("report.html").read_text(encoding="utf-8")
