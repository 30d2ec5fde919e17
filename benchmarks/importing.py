"""How fast `trajsim data import` is: python benchmarks/importing.py [ROWS ...]"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv

from trajsim.data.importing.create import import_files
from trajsim.data.importing.options import ImportOptions

AT_ONCE, FRAMES_A_TRACK, RATE = 50, 500, 25


class Cost(NamedTuple):
    wall: float  # seconds
    processor: float
    memory: float  # bytes, at the process's peak


def rows_a_second(rows: int = 2_000_000) -> float:
    """From a CSV file to a scenario's folder, by the clock."""
    return rows / measure(rows).wall


def measure(rows: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "walkers.csv")
        _write_walkers(path, rows)
        # A process of its own, so that the peak of memory is the import's.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(_import, path).result()


def _import(path: Path) -> Cost:
    pa.set_cpu_count(1)
    wall, processor = time.perf_counter(), time.process_time()
    import_files([path], path.with_suffix(""), ImportOptions(rate=RATE, unit="m"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Cost(
        time.perf_counter() - wall,
        time.process_time() - processor,
        peak * (1 if sys.platform == "darwin" else 1024),
    )


def _write_walkers(path: Path, rows: int) -> None:
    """In order of frames, as trackers write them."""
    rng, block = np.random.default_rng(0), AT_ONCE * FRAMES_A_TRACK
    age, slot = np.divmod(np.arange(block), AT_ONCE)
    with path.open("wb") as file:
        for number, done in enumerate(range(0, rows, block)):
            start, velocity = rng.uniform(0, 50, (2, AT_ONCE)), rng.normal(0, 1, (2, AT_ONCE))
            x, y = (start[:, slot] + velocity[:, slot] * age / RATE).round(3)
            frame, agent = number * FRAMES_A_TRACK + age, number * AT_ONCE + slot
            table = pa.table({"frame": frame, "id": agent, "x": x, "y": y})[: rows - done]
            csv.write_csv(table, file, csv.WriteOptions(include_header=not done))


if __name__ == "__main__":
    print("| Rows | Seconds | Processor seconds | Rows a second | Peak memory (GB) |")
    print("|---|---|---|---|---|")
    for count in map(int, sys.argv[1:] or (1_000_000, 5_000_000, 20_000_000)):
        wall, processor, memory = measure(count)
        times = f"{wall:.1f} | {processor:.1f} | {count / wall:,.0f}"
        print(f"| {count:,} | {times} | {memory / 1e9:.1f} |")
