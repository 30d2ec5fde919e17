"""Two commands never write to one output, and a new folder may take an empty one's place."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from trajsim import InputError, Run, evaluate
from trajsim._util.files import replacing
from trajsim._util.locks import lock_file, lock_folder

RUN = Path(__file__).parent / "stored" / "2" / "run"
QUICK = {"predictor": None, "episodes": 1}
CELL = "out/blind_none_replay_0"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"out": "out"}, {"out": "out"}),
        ({"out": "out"}, {"out": "out/../out", "overwrite": True}),
        ({"out": "out"}, {"out": "out", "resume": True}),
        ({"out": "out", "seed": [0]}, {"out": "out", "seed": [1]}),
        ({"out": "out", "seed": [0]}, {"out": CELL}),
        ({"out": CELL}, {"out": "out", "seed": [0]}),
    ],
)
def test_a_run_that_begins_during_another_is_refused(tmp_path, monkeypatch, first, second):
    monkeypatch.chdir(tmp_path)
    refusals = []

    def blind(observation):
        if not refusals:
            with pytest.raises(InputError, match="another command") as refusal:
                evaluate("court", agent="blind", **QUICK, **second)
            refusals.append(refusal)
        return [1, 0]

    evaluate("court", agent=blind, **QUICK, **first)
    assert refusals and len(list(tmp_path.rglob("run.json"))) == 1
    assert not list(tmp_path.rglob(".*"))


@pytest.mark.parametrize(
    ("line", "lock"),
    [
        ("train predictor joint court --data demo --set steps=1 --out out", lock_folder),
        ("train agent court --predictor none --set steps=1 --set envs=2 --out out", lock_folder),
        ("table classes --minutes 0.01 --out out", lock_folder),
        ("leaderboard court --demo --episodes 1 --out out", lock_folder),
        ("study court --demo --episodes 1 --out out", lock_folder),
        ("stress court --agent swerve --budget 1 --overwrite --out out.suite", lock_file),
        ("report run --out out.html", lock_file),
        ("play run --png out.png", lock_file),
        ("play run --video out.mp4", lock_file),
        ("data info court --data demo --picture out.png", lock_file),
    ],
)
def test_every_command_keeps_out_of_an_output_that_is_held(trajsim, tmp_path, line, lock):
    Run.load(RUN).save("run")
    with lock(line.split()[-1]):
        status, _, error = trajsim(line)
    assert status == 2 and "another command" in error
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_killed_command_holds_nothing(tmp_path):
    code = "import sys, trajsim._util.locks as l\nwith l.lock_folder(sys.argv[1]): input('held\\n')"
    command = [sys.executable, "-c", code, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="another command"):
            Run.load(RUN).save(tmp_path)
        holder.kill()
    (tmp_path / ".partial-left").mkdir()
    Run.load(RUN).save(tmp_path)
    assert Run.load(tmp_path) and not list(tmp_path.glob(".*"))


def test_of_two_new_folders_the_slower_is_refused(tmp_path):
    with pytest.raises(InputError, match="already exists"), replacing(tmp_path / "out") as slower:
        slower.mkdir()
        Run.load(RUN).save(tmp_path / "out")
    assert Run.load(tmp_path / "out")


def test_an_empty_folder_is_filled_where_nothing_moves_onto_a_folder(tmp_path, monkeypatch):
    def as_on_windows(source, target):
        if Path(target).is_dir():
            raise PermissionError("Access is denied")
        move(source, target)

    move = os.replace
    monkeypatch.setattr(os, "replace", as_on_windows)
    Run.load(RUN).save(tmp_path)
    assert Run.load(tmp_path).summary == Run.load(RUN).summary
