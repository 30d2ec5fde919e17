"""The process that has the pretend GPU, and runs tests in it.

This module must not import torch: the device's hooks have to be loaded first.
"""

import ctypes
import faulthandler
import multiprocessing
import runpy
import subprocess
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path


def start(folder):
    """An executor with one process. The device guard is built in `folder`."""
    torch, library = Path(find_spec("torch").origin).parent, folder / "device_guard.so"
    source = Path(__file__).with_name("device_guard.cpp")
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{torch}/include", f"-L{torch}/lib"]
    linked = ["-lc10", "-ltorch_cpu", f"-Wl,-rpath,{torch}/lib"]
    subprocess.run(["g++", source, *flags, *linked, "-o", library], check=True)
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _install, (library,))


def run_test(path, name, arguments):
    """Call a function of a test file. Returns the text of its failure, or None."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("error", "compiling failed")
            _names_in(path)[name](**arguments)
    except BaseException as error:  # pytest's own failures are no Exceptions
        return "".join(traceback.format_exception(error)) + _local_values(error, name)
    return None


def _install(library):
    faulthandler.enable()
    guard = ctypes.CDLL(str(library))
    from pretend_gpu.patches import install

    guard.register_guard()
    install()


@cache
def _names_in(path):
    return runpy.run_path(str(path))


def _local_values(error, name):
    """Those of the test, since pytest does not explain assertions in this process."""
    frames = [f for f, _ in traceback.walk_tb(error.__traceback__) if f.f_code.co_name == name]
    return "".join(f"\n{k} = {v!r:.2000}" for frame in frames for k, v in frame.f_locals.items())
