import pandas as pd
import pytest
from PIL import Image

from trajsim.config import registry

pytestmark = pytest.mark.usefixtures("quick_mppi")


def test_the_leaderboard_and_the_study_share_their_runs(trajsim, monkeypatch, tmp_path):
    few = ("constant-velocity", "joint", "constant-velocity-sampled", "vrnn", "oracle")
    monkeypatch.setattr(registry, "PREDICTORS", {name: registry.PREDICTORS[name] for name in few})
    monkeypatch.setattr(registry, "AGENTS", {k: registry.AGENTS[k] for k in ("mppi", "swerve")})
    monkeypatch.setattr("trajsim.reporting.study.WINDOWS", 50)
    status, out, _ = trajsim("leaderboard court --demo --episodes 6 --out board")
    assert status == 0 and "`swerve`" in out and "`oracle` †" in out and "vrnn" not in out
    header = tmp_path / "board/court/mppi_joint_replay_0/run.json"
    made = header.stat().st_mtime_ns
    status, out, errors = trajsim("study court --demo --episodes 6 --seeds 2 --out board")
    assert status == 0 and "best guide" in out and header.stat().st_mtime_ns == made, errors
    table = pd.read_csv(tmp_path / "board/study.csv", index_col="predictor")
    assert table["most_likely_ade"].idxmin() == "oracle" and len(table) == 4
    assert Image.open(tmp_path / "board/study.png").width > 500
