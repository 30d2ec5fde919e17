import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from trajsim import InputError
from trajsim._util import cache
from trajsim.data.scenarios import load_dataset, load_scenario
from trajsim.forecasting.benchmarks import load_benchmark


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRAJSIM_CACHE", str(tmp_path / "cache"))


def test_an_entry_is_built_once_for_each_settings_and_stamp():
    built = []

    def get(settings, stamp):
        return cache.cached(
            "x", settings, stamp, lambda: (built.append(stamp) or {"a": np.arange(3)}, {"s": stamp})
        )

    for settings, stamp in [(1, "a"), (1, "a"), (2, "b"), (1, "a"), (1, "c")]:
        assert get(settings, stamp)[1] == {"s": stamp}
    assert built == ["a", "b", "c"]


@pytest.mark.parametrize("damage", [lambda data: data[:20], lambda data: data[:-1] + b"\x07"])
def test_a_damaged_entry_is_built_again(damage):
    def get():
        return cache.cached("x", 0, 0, lambda: ({"a": np.arange(3)}, {}))[0]["a"].tolist()

    get()
    (path,) = cache.cache_folder().iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert get() == [0, 1, 2]


def test_an_edit_is_noticed_even_with_the_same_size_and_time(tmp_path):
    path, load = tmp_path / "walk.txt", load_benchmark("trajnet-sdd").load
    path.write_text("0 1 1.0 1.0\n")
    before, times = load(tmp_path), path.stat()
    path.write_text("0 1 2.0 1.0\n")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert load(tmp_path).recordings[0].position.tolist() == [[2, 1]]
    assert load(tmp_path).fingerprint != before.fingerprint


def test_a_missing_dataset_is_an_error_and_not_the_demo(scenario, tmp_path, monkeypatch):
    monkeypatch.setenv("TRAJSIM_DATA", str(tmp_path))
    loaded = load_scenario(scenario)
    with pytest.raises(InputError, match="TRAJSIM_DATA"):
        load_dataset(loaded, loaded.settings.dataset)
    with pytest.raises(InputError, match="holds no"):
        load_dataset(loaded, tmp_path)


def test_two_processes_may_fill_one_cache_at_once():
    code = (
        "import numpy as np\nfrom trajsim._util import cache\n"
        "print(flush=True), input()\n"
        "for turn in range(60):\n"
        "    made = {'a': np.full(50_000, turn % 3)}, {}\n"
        "    assert (cache.cached('x', 0, turn % 3, lambda: made)[0]['a'] == turn % 3).all()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    workers = [subprocess.Popen([sys.executable, "-c", code], **pipes) for _ in range(2)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.write(b"\n")
        worker.stdin.flush()
    assert [(worker.communicate(), worker.returncode)[1] for worker in workers] == [0, 0]
    assert len(list(cache.cache_folder().iterdir())) == 1


def test_a_full_disk_only_costs_time(monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    assert cache.cached("x", 0, 0, lambda: ({"a": np.arange(3)}, {}))[0]["a"].tolist() == [0, 1, 2]
    assert not list(cache.cache_folder().iterdir())
