"""The cache of compiled libraries serves nothing stale or damaged, and stays small."""

import os
import runpy
from copy import copy
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from helpers import CPU, demo_world

from trajsim._compile import library_cache, native
from trajsim._compile.compiler import should_compile
from trajsim._compile.native import Native

needs_compiler = pytest.mark.skipif(not should_compile(None, True, CPU), reason="no C++ compiler")
USERS_CODE = """
from dataclasses import dataclass
import torch

GAIN = {}

@dataclass(frozen=True)
class Dynamics:
    def __call__(self, values):
        return values * GAIN

class Network(torch.nn.Module):
    gains = [torch.tensor(GAIN)]

    def forward(self, values):
        return values * self.gains[0]
"""


@pytest.fixture
def libraries(monkeypatch, tmp_path):
    """The folder of an empty cache."""
    monkeypatch.setattr(library_cache, "cache_folder", lambda: tmp_path)
    return tmp_path / "compiled"


def scaled(terrain, values):
    return values * terrain.cells[0, 0] + terrain.cell


@needs_compiler
def test_a_cached_library_reads_its_owners_tensors_and_is_rebuilt_if_damaged(libraries):
    terrain, values = copy(demo_world("court").terrain()), torch.arange(6.0).view(2, 3).T
    for factor in (2.0, 3.0):
        terrain.cells = torch.full((4, 4), factor)
        assert torch.equal(Native(scaled, terrain)(values), values * factor + terrain.cell)
    (path,) = libraries.iterdir()
    damaged = bytearray(path.read_bytes())
    code = damaged.index(b"\x7fELF") + 2**14
    damaged[code : code + 2**14] = bytes(2**14)
    path.write_bytes(damaged)
    assert torch.equal(Native(scaled, terrain)(values), values * 3 + terrain.cell)
    (path,) = libraries.iterdir()
    assert path.read_bytes() != damaged


def test_one_flipped_bit_is_noticed(libraries):
    library_cache.store("step", bytes(100))
    path = library_cache.find("step")
    assert path.read_bytes() == bytes(100)
    path.write_bytes(bytes(99) + b"\x01")
    assert library_cache.find("step") is None and not path.exists()


@pytest.mark.parametrize("name", ["Dynamics", "Network"])
def test_a_library_made_from_a_users_class_follows_its_edits(
    name, libraries, monkeypatch, tmp_path
):
    programs = {}  # stand in for the libraries, to spare the compiler

    class Library:
        def __init__(self, path):
            self.boxed_run = programs[Path(path).read_text()].module()

    def compile(program, threads, path):
        path.write_text(number := str(len(programs)))
        programs[number] = program

    monkeypatch.setattr(native, "_compile", compile)
    monkeypatch.setattr(native, "_open", Library)
    for gain in (2.0, 3.0, 2.0):
        (tmp_path / "own.py").write_text(USERS_CODE.format(gain))
        own = runpy.run_path(tmp_path / "own.py", run_name="own")[name]()
        assert Native(type(own).__call__, own)(torch.ones(2)).tolist() == [gain, gain]
    assert len(programs) == 2


def test_a_users_code_is_found_however_deep_it_is_held():
    class Own(torch.nn.ReLU):
        pass

    terrain = copy(demo_world("court").terrain())
    terrain.parts = [torch.nn.ReLU(), demo_world("court").settings]
    assert native._own_code(terrain) is not None
    for part in (Own(), {"key": [Own()]}, Own().forward, scaled):
        terrain.parts = [part]
        assert native._own_code(terrain) is None


def test_built_in_code_is_found_in_the_cache_without_tracing(scenario):
    core = gym.make_vec(f"trajsim/{scenario.title()}-v0", 2, split="test", traffic="reactive").core
    assert (
        native._own_code((core.simulator.stages.stages, core.simulator.forecaster.asker))
        is not None
    )


def test_the_least_recently_used_library_goes_first(libraries, monkeypatch):
    monkeypatch.setattr(library_cache, "MOST_BYTES", 300)
    for age, name in enumerate("abc"):
        library_cache.store(name, bytes(100))
        os.utime(library_cache.find(name), (age, age))
    library_cache.find("a")
    library_cache.store("d", bytes(100))
    assert [name for name in "abcd" if library_cache.find(name)] == ["a", "c", "d"]
