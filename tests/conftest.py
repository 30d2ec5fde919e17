import gc
import inspect
import os
import shutil
import sys
from types import SimpleNamespace

import pytest
import torch
from helpers import short_plans
from hypothesis import settings
from pretend_gpu import process

from trajsim._compile import library_cache, native
from trajsim.cli.main import main

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)
os.environ["AOT_INDUCTOR_COMPILE_WRAPPER_OPT_LEVEL"] = "O0"  # the kernels are optimised as usual


def pytest_configure(config):
    config.addinivalue_line("markers", "pretend_gpu: runs in a process that has a pretend GPU")


def pytest_collection_modifyitems(items):
    # The longest tests go first, or one worker would still be at them when the other is done.
    items.sort(key=lambda item: item.path.name not in ("test_real_data.py", "test_workers.py"))


def pytest_collection_finish():
    # The collector would walk all that has been imported, again and again.
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Send a test marked `pretend_gpu` to that process, with its arguments but no other fixture."""
    if not pyfuncitem.get_closest_marker("pretend_gpu"):
        return None
    names = inspect.signature(pyfuncitem.function).parameters
    arguments = {name: pyfuncitem.funcargs[name] for name in names}
    executor = pyfuncitem._request.getfixturevalue("_pretend_gpu_process")
    test = pyfuncitem.path, pyfuncitem.originalname, arguments
    if failure := executor.submit(process.run_test, *test).result():
        pytest.fail(failure, pytrace=False)
    return True


@pytest.fixture(scope="session")
def _pretend_gpu_process(tmp_path_factory):
    if torch.cuda.is_available() or sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("the pretend GPU needs Linux and g++, and no real one")
    with process.start(tmp_path_factory.mktemp("pretend_gpu")) as executor:
        yield executor


@pytest.fixture(scope="session", autouse=True)
def _own_cache_and_no_screen(tmp_path_factory):
    """Parallel workers share one cache, which is not the user's. TRAJSIM_TEST_CACHE keeps it."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRAJSIM_CACHE", os.environ.get("TRAJSIM_TEST_CACHE", str(shared / "cache")))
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


@pytest.fixture
def quick_mppi():
    with short_plans:
        yield


@pytest.fixture
def programs(monkeypatch, tmp_path):
    """Exported programs, which stand in for the libraries to spare the compiler."""
    made = {}

    def compile(program, threads, path):
        path.write_text(number := str(len(made)))
        made[number] = SimpleNamespace(boxed_run=program.module())

    monkeypatch.setattr(library_cache, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(native, "_compile", compile)
    monkeypatch.setattr(native, "_open", lambda path: made[path.read_text()])
    monkeypatch.setattr("shutil.which", lambda name: name)
    return made
