"""Grids, resuming, and never losing a run."""

import pandas as pd
import pytest

import trajsim
from trajsim import InputError, Run
from trajsim.agents.baselines import Swerve
from trajsim.agents.social_force import SocialForce
from trajsim.evaluation.runs.run import TABLES, load_runs

QUICK = {"predictor": None, "episodes": 9, "batch": 3}


class Interrupted(Swerve):
    batches, allowed = 0, 99

    def reset(self, observation):
        Interrupted.batches += 1
        if Interrupted.batches > self.allowed:
            raise KeyboardInterrupt


def interrupt(monkeypatch, after, **options):
    monkeypatch.setattr(Interrupted, "batches", 0)
    monkeypatch.setattr(Interrupted, "allowed", after)
    with pytest.raises(KeyboardInterrupt):
        trajsim.evaluate("court", agent=Interrupted, **QUICK, **options)
    monkeypatch.setattr(Interrupted, "batches", 0)
    monkeypatch.setattr(Interrupted, "allowed", 99)


def test_a_grid_holds_every_combination_as_if_run_alone(tmp_path):
    runs = trajsim.evaluate("court", agent=["blind", "swerve"], seed=[0, 1], out=tmp_path, **QUICK)
    assert [run.label for run in runs] == ["blind", "blind, seed 1", "swerve", "swerve, seed 1"]
    assert runs[2].steps.equals(trajsim.evaluate("court", agent="swerve", **QUICK).steps)
    assert [run.folder for run in load_runs(tmp_path)] == [run.folder for run in runs]


def test_every_cell_is_checked_before_any_runs(tmp_path):
    with pytest.raises(InputError, match="on the ground"):
        trajsim.evaluate(
            "airspace", agent=["blind", "social-force"], out=tmp_path / "grid", **QUICK
        )
    assert not list(tmp_path.iterdir())


def test_two_unnamed_agents_get_a_folder_each(tmp_path):
    runs = trajsim.evaluate(
        "court", agent=[lambda _: [1, 0], lambda _: [0, 1]], out=tmp_path, **QUICK
    )
    assert len({run.folder for run in runs}) == len(load_runs(tmp_path)) == 2


def test_a_resumed_run_does_only_what_is_left_and_equals_a_whole_one(tmp_path, monkeypatch):
    options = {"out": tmp_path / "run", "traffic": "reactive"}
    interrupt(monkeypatch, 2, **options)
    with pytest.raises(InputError, match="unfinished"):
        Run.load(tmp_path / "run")
    with pytest.raises(InputError, match="--resume"):
        trajsim.evaluate("court", agent=Interrupted, **QUICK, **options)
    with pytest.raises(InputError, match="seed 0, not 1"):
        trajsim.evaluate("court", agent=Interrupted, resume=True, seed=1, **QUICK, **options)
    for _ in range(2):  # the second time, it is only read
        resumed = trajsim.evaluate("court", agent=Interrupted, resume=True, **QUICK, **options)
    assert Interrupted.batches == 1 and not (tmp_path / "run" / "unfinished").exists()
    whole = trajsim.evaluate("court", agent=Interrupted, traffic="reactive", **QUICK)
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(resumed, name), getattr(whole, name))


def test_a_run_is_not_resumed_with_an_edited_planner(tmp_path):
    options = {"agent": f"{tmp_path}/mine.py:act", "out": tmp_path / "run", **QUICK}
    (tmp_path / "mine.py").write_text("def act(_): return [1, 0]")
    trajsim.evaluate("court", **options)
    (tmp_path / "mine.py").write_text("def act(_): return [0.5, 0]")
    with pytest.raises(InputError, match="other code"):
        trajsim.evaluate("court", resume=True, **options)


def test_a_run_is_not_resumed_with_other_parameters_or_another_trajsim(tmp_path, monkeypatch):
    trajsim.evaluate("court", agent=SocialForce(), out=tmp_path, **QUICK)
    with pytest.raises(InputError, match=r"other code or weights \(agent\)"):
        trajsim.evaluate("court", agent=SocialForce(push=0), out=tmp_path, resume=True, **QUICK)
    monkeypatch.setattr("trajsim.config.fingerprints.of_trajsim", lambda: "later")
    with pytest.raises(InputError, match=r"\(trajsim\)"):
        trajsim.evaluate("court", agent=SocialForce(), out=tmp_path, resume=True, **QUICK)


def test_a_planner_that_is_edited_during_a_grid_stops_it(tmp_path):
    code = "def act(_):\n    open(__file__, 'a').write('#')\n    return [1, 0]\n"
    (tmp_path / "mine.py").write_text(code)
    with pytest.raises(InputError, match="has changed"):
        trajsim.evaluate("court", agent=f"{tmp_path}/mine.py:act", seed=[0, 1, 2], **QUICK)


def test_an_overwritten_run_stays_until_its_successor_is_whole(tmp_path, monkeypatch):
    trajsim.evaluate("court", agent="blind", out=tmp_path, **QUICK)
    (tmp_path / "notes.txt").write_text("mine")
    interrupt(monkeypatch, 1, out=tmp_path, overwrite=True)
    assert Run.load(tmp_path).label == "blind"
    trajsim.evaluate("court", agent="swerve", out=tmp_path, overwrite=True, **QUICK)
    assert Run.load(tmp_path).label == "swerve" and (tmp_path / "notes.txt").exists()


@pytest.mark.parametrize("interrupted", [False, True])
def test_an_overwritten_grid_keeps_no_stale_cell(tmp_path, monkeypatch, interrupted):
    trajsim.evaluate("court", agent=Interrupted, seed=[0, 1, 2], out=tmp_path, **QUICK)
    trajsim.evaluate("court", agent="blind", out=tmp_path / "my_own_run_1", **QUICK)
    (notes := tmp_path / "Interrupted_none_replay_2" / "notes.txt").write_text("mine")
    options = {"seed": [0, 3], "out": tmp_path}
    if interrupted:
        interrupt(monkeypatch, 1, overwrite=True, **options)
        assert Run.load(notes.parent).summary["seed"] == 2
    options |= {"resume": interrupted, "overwrite": not interrupted}
    trajsim.evaluate("court", agent=Interrupted, **options, **QUICK)
    labels = [run.label for run in load_runs(tmp_path)]
    assert labels == ["Interrupted", "Interrupted, seed 3", "blind"]
    assert len(list(tmp_path.iterdir())) == 4 and list(notes.parent.iterdir()) == [notes]


def test_a_damaged_batch_is_run_again(tmp_path, monkeypatch):
    interrupt(monkeypatch, 2, out=tmp_path)
    steps = tmp_path / "unfinished" / "0" / "steps.parquet"
    pd.read_parquet(steps).assign(x=0.0).to_parquet(steps)
    resumed = trajsim.evaluate("court", agent=Interrupted, out=tmp_path, resume=True, **QUICK)
    assert Interrupted.batches == 2
    assert resumed.steps.equals(trajsim.evaluate("court", agent="swerve", **QUICK).steps)


def test_a_damaged_plan_is_not_resumed(tmp_path, monkeypatch):
    interrupt(monkeypatch, 1, out=tmp_path)
    plan = tmp_path / "unfinished" / "plan.json"
    plan.write_text(plan.read_text().replace('"seed": 0', '"seed": 1'))
    with pytest.raises(InputError, match="damaged"):
        trajsim.evaluate("court", agent=Interrupted, seed=1, out=tmp_path, resume=True, **QUICK)


def test_a_folder_that_is_no_run_is_never_overwritten(tmp_path):
    (tmp_path / "episodes.parquet").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        trajsim.evaluate("court", agent="blind", out=tmp_path, overwrite=True, **QUICK)
