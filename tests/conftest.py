import os
import sys

import pytest
import torch
from hypothesis import settings

from trajsim.cli.main import main

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def _own_cache_and_no_screen(tmp_path_factory):
    """Parallel workers share one cache, which is not the user's."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRAJSIM_CACHE", str(shared / "cache"))
        patch.setenv("SDL_VIDEODRIVER", "dummy")
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


@pytest.fixture(params=["airspace", "roundabout", "court"])
def scenario(request):
    return request.param


@pytest.fixture
def trajsim(capsys, monkeypatch, tmp_path):
    """Runs a command line in an empty folder: (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["trajsim", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run
