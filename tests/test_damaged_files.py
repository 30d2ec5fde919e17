"""A stored file with a flipped bit is refused, or else gives the very same values."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from trajsim import InputError, Run
from trajsim._util.tensor_files import read_tensors, write_tensors
from trajsim.data.importing import imported
from trajsim.evaluation.runs.run import HEADER, SECTIONS, TABLE_FILES

STORED = Path(__file__).parent / "stored"


def flips(path, count, within=slice(None)):
    """Damage the file in each of so many ways in turn."""
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for place in rng.choice(range(len(whole))[within], count):
        content = bytearray(whole)
        content[place] ^= 1 << int(rng.integers(8))
        path.write_bytes(content)
        yield


@pytest.fixture
def run_folder(tmp_path):
    Run.load(STORED / "1" / "run").save(tmp_path / "run")
    return tmp_path / "run"


@pytest.mark.parametrize("name", [*TABLE_FILES, HEADER])
def test_every_file_of_a_run(run_folder, name):
    for _ in flips(run_folder / name, 40 if name == HEADER else 5):
        with pytest.raises(InputError):
            Run.load(run_folder)


def test_a_runs_header_may_be_reformatted_but_not_changed(run_folder):
    run, path = Run.load(run_folder), run_folder / HEADER
    header = json.loads(path.read_text())
    path.write_text(json.dumps(header, sort_keys=True))
    assert all(getattr(Run.load(run_folder), name) == getattr(run, name) for name in SECTIONS)
    header["summary"]["success_rate"] = 1.0
    path.write_text(json.dumps(header))
    with pytest.raises(InputError, match=r"run\.json does not match its checksum"):
        Run.load(run_folder)


def test_a_table_of_another_run_is_refused_and_a_users_own_is_not_read(run_folder):
    (run_folder / "mine.parquet").write_text("not a table")
    Run.load(run_folder)
    shutil.copy(STORED / "2" / "run" / "steps.parquet", run_folder)
    with pytest.raises(InputError, match=r"steps\.parquet does not match"):
        Run.load(run_folder)


@pytest.mark.parametrize("name", ["court.suite", "predictor.safetensors", "policy.safetensors"])
@pytest.mark.parametrize("part", [slice(1500), slice(-1000, None)], ids=["header", "tensors"])
def test_suites_and_checkpoints(tmp_path, name, part):
    write_tensors(tmp_path / name, *read_tensors(STORED / "1" / name))
    for _ in flips(tmp_path / name, 40, part):
        with pytest.raises(InputError):
            read_tensors(tmp_path / name)


def test_tensors_of_any_type_and_shape_are_stored(tmp_path):
    tensors = {"a": torch.tensor(3.0), "b": torch.ones(2, 0), "c": torch.ones(2).bfloat16()}
    write_tensors(tmp_path / "file", tensors, {"by number": {1: 2}})
    loaded, header = read_tensors(tmp_path / "file")
    assert all(loaded[k].equal(tensors[k]) for k in tensors) and header == {"by number": {"1": 2}}


def test_imported_tracks(tmp_path):
    tracks, path = imported.load(STORED / "1" / "site" / "tracks.parquet"), tmp_path / "t.parquet"
    imported.save(tracks, path)
    for _ in flips(path, 400):
        try:
            loaded = imported.load(path)
        except InputError:
            continue
        assert loaded.header == tracks.header
        np.testing.assert_equal(vars(loaded.samples), vars(tracks.samples))
