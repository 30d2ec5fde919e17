"""Planners in another process."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import trajsim
from trajsim import InputError

EXAMPLES = Path(__file__).parents[2] / "examples" / "process"
SCRIPT = """
import os, sys, time
log, trouble, seen = open(sys.argv[1], "a", buffering=1), sys.argv[2], {}
print("start", file=log)
for line in sys.stdin:
    word, *rest = line.split()
    seen[word] = rest
    if word == "start":
        print("trajsim", 2 if trouble == "version" else "1 forecast history walls", flush=True)
    elif word == "close":
        print("close", file=log)
    elif word == "act":
        if seen["episode"] == sys.argv[3:]:
            if trouble == "crash": os._exit(7)
            if trouble == "hang": time.sleep(600)
            if trouble == "chatter": print("hello there")
            if trouble == "short": print("action 1", flush=True); continue
        for name in ("future", "region", "history", "wall"):
            print("log", name, len(seen[name]))
        print("plan 0 0 1 1")
        print("velocity", *seen["route_velocity"], flush=True)
"""


def command(folder, *words):
    (folder / "planner.py").write_text(SCRIPT, encoding="utf-8")
    return "cmd:" + shlex.join(
        [sys.executable, "-S", f"{folder}/planner.py", f"{folder}/log", *words]
    )


@pytest.mark.skipif(not shutil.which("g++"), reason="no compiler")
def test_the_cpp_example_gives_the_same_run_as_its_twin(tmp_path):
    subprocess.run(["g++", "-o", tmp_path / "planner", EXAMPLES / "planner.cpp"], check=True)
    options = {"predictor": None, "episodes": 12, "parameters": {"gain": 3}, "batch": 4}
    ours = trajsim.evaluate("court", agent=f"cmd:{tmp_path}/planner", **options)
    twin = trajsim.evaluate("court", agent=f"{EXAMPLES}/twin.py:Planner", **options)
    assert ours.steps.equals(twin.steps) and len(ours.drawings) == len(twin.drawings) > 0
    assert ours.summary["success_rate"] > 0 and ours.summary["latency_median_ms"] > 0
    with pytest.raises(InputError, match="only parameter is gain"):
        trajsim.evaluate(
            "court", agent=f"cmd:{tmp_path}/planner", **options | {"parameters": {"x": 1}}
        )


def test_processes_are_few_and_reused_and_get_what_they_ask_for(tmp_path):
    options = {"predictor": "constant-velocity", "episodes": 5, "batch": 2}
    run = trajsim.evaluate("court", agent=command(tmp_path, "none"), **options)
    assert (tmp_path / "log").read_text().split() == ["start"] * 2 + ["close"] * 2
    assert run.summary["error_rate"] == 0 and len(run.plans)
    sizes = run.steps.filter(like="log_").max().to_dict()
    assert sizes.pop("log_wall") >= 10
    assert sizes == {"log_future": 2 + 80, "log_region": 1 + 40, "log_history": 1 + 20}


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [
        ("crash", "status 7"),
        ("hang", "no answer in 1 s"),
        ("chatter", "hello"),
        ("short", "action 1"),
    ],
)
def test_trouble_fails_its_own_episode_alone(trouble, cause, tmp_path):
    id = trajsim.Simulator("court", split="test", predictor=None).episode_ids[1]
    options = {"predictor": "constant-velocity", "episodes": 4, "batch": 1}
    agent, timeout = command(tmp_path, trouble, id), 1 if trouble == "hang" else None
    episodes = trajsim.evaluate("court", agent=agent, timeout=timeout, **options).episodes
    assert (episodes["outcome"] == "error").tolist() == [False, True, False, False]
    assert cause in episodes["error"][1]


def test_a_missing_program_and_another_version_are_refused(tmp_path):
    for agent, cause in (("cmd:./nothing", "no such program"), (command(tmp_path, "version"), "2")):
        with pytest.raises(InputError, match=cause):
            trajsim.evaluate("court", agent=agent, predictor=None, episodes=1)
