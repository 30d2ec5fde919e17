"""Playing and reporting saved runs: their failures, and those of users' own scenarios."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

from trajsim import Run, evaluate
from trajsim.viewer.playlists import Runs

STORED = Path(__file__).parents[1] / "stored"
OWN_SCENARIO = """
from dataclasses import replace
from trajsim import Scenario
from trajsim.scenarios.court import Court

class Gym(Scenario):
    settings = replace(Court().settings, name="gym")
    files, read, generate, legs = Court().files, Court().read, Court().generate, Court().legs
"""


@pytest.mark.parametrize("also", ["", "--video it.gif --seconds 0.1 --size 320x240"])
def test_a_figure_of_a_failure_shows_it(trajsim, monkeypatch, also):
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda f, *a, **k: (figures.append(f), save(f, *a, **k)))
    run = evaluate("court", agent="blind", predictor="constant-velocity", episodes=1, out="run")
    assert trajsim(f"play run --failures --figure it.png {also}")[0] == 0
    axes, seconds = figures[0].axes[0], run.episodes["time"][0]
    (mark,) = (line for line in axes.lines if line.get_label() == f"collision at {seconds:g} s")
    assert mark.get_xydata()[0] == pytest.approx(run.steps[["x", "y"]].iloc[-1].tolist())
    assert axes.get_title().endswith(f"at {run.forecasts['step'].max() * run.settings['dt']:g} s")


def test_of_two_runs_the_failure_is_shown_though_the_other_goes_on():
    short = evaluate("court", agent="blind", predictor=None, episodes=1)
    long = replace(short, episodes=short.episodes.assign(outcome="success", steps=99))
    assert Runs([long, short]).clip(0).failure_step == short.episodes["steps"][0]


def test_failures_refuses_an_episode_that_succeeds(trajsim):
    run = Run.load(STORED / "2" / "run")
    replace(run, episodes=run.episodes.assign(outcome="success")).save("run")
    assert "does not fail" in trajsim("play run --failures --episode 0 --png it.png")[2]


def test_a_users_own_scenario_is_played_and_reported(trajsim, monkeypatch):
    monkeypatch.setattr("trajsim.episodes.mined.suite_size", lambda *_: 4)
    Path("gym").mkdir()
    Path("gym/mine.py").write_text(OWN_SCENARIO)
    live = "gym/mine.py:Gym --agent blind --predictor none"
    assert trajsim(f"evaluate {live} --out run")[0] == 0
    assert trajsim(f"play {live} --png live.png")[0] == 0
    shutil.rmtree("gym")
    assert trajsim("report run")[0] == trajsim("play run --failures --png saved.png")[0] == 0
    assert all(np.std(Image.open(name)) > 10 for name in ("live.png", "saved.png"))


def test_a_run_does_not_choose_what_is_imported(trajsim):
    Path("theirs.py").write_text("open('imported', 'w').close()")
    run = Run.load(STORED / "2" / "run")
    replace(run, settings=run.settings | {"name": "theirs.py:Scenario"}).save("run")
    assert trajsim("play run --png it.png")[0] == 0 and not Path("imported").exists()
