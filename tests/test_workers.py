"""On Dask: a scheduler and two worker processes on 127.0.0.1."""

import logging

import pandas as pd
import pytest

import trajsim
from trajsim import InputError
from trajsim._util.errors import UnexpectedExit
from trajsim.evaluation.runs.run import TABLES

distributed = pytest.importorskip("distributed")

DIES_ONCE = """
import os, pathlib
from unittest.mock import patch
from trajsim.agents.mppi import Mppi

class Planner(Mppi):
    batches = 0

    def start(self, setup):
        with patch("trajsim.agents.pricing.SIGHT", 0.7):
            super().start(setup)

    def reset(self, observation):
        self.batches += 1
        fuse = pathlib.Path(__file__).with_name("fuse")
        if self.batches == 2 and fuse.exists():
            fuse.unlink(missing_ok=True)
            os._exit(1)
        super().reset(observation)
"""


def test_workers_give_one_process_results_even_if_one_is_killed(tmp_path):
    (tmp_path / "mine.py").write_text(DIES_ONCE)
    grid = {"agent": f"{tmp_path}/mine.py:Planner", "traffic": ["replay", "reactive"]}
    grid |= {"episodes": 6, "batch": 2, "predictor": "constant-velocity"}
    search = {"agent": "social-force", "predictor": None, "episodes": 12, "budget": 12, "batch": 6}
    alone, found = trajsim.evaluate("court", **grid), trajsim.stress("court", **search)
    (tmp_path / "fuse").touch()
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        silence_logs=logging.CRITICAL,
    ) as cluster:
        address = cluster.scheduler_address
        shared = trajsim.evaluate("court", cluster=address, out=tmp_path / "runs", **grid)
        assert trajsim.stress("court", cluster=address, **search).failures.equals(found.failures)
    assert len(found.failures) and not (tmp_path / "fuse").exists()
    for ours, theirs in zip(shared, alone, strict=True):
        for name in set(TABLES) - {"latency"}:
            pd.testing.assert_frame_equal(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 2, "cluster": "127.0.0.1:1"}])
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match="workers"):
        trajsim.evaluate("court", agent="blind", predictor=None, episodes=1, **options)


def test_an_exit_on_a_worker_ends_the_run_at_once(tmp_path):
    (tmp_path / "mine.py").write_text("import sys\ndef act(_): sys.exit()")
    with pytest.raises(UnexpectedExit, match=r"sys\.exit\(None\)"):
        trajsim.evaluate(
            "court", agent=f"{tmp_path}/mine.py:act", predictor=None, episodes=1, workers=2
        )
