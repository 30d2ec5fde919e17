"""Inputs ten times the usual size, or more. Each is generated, and run in a process of its own."""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from timing import rate

import trajsim
from trajsim.data.importing.create import import_files
from trajsim.data.importing.options import ImportOptions

RATE, STEPS_A_TRACK = 2.5, 50


def site(folder: Path, at_once: int, hours: float) -> Path:
    """Walkers who cross a square in straight lines, with 25 m² for each."""
    rng, side = np.random.default_rng(0), 5 * at_once**0.5
    count = int(at_once * hours * 3600 * RATE / STEPS_A_TRACK)
    angle, age = rng.uniform(0, 2 * np.pi, (count, 1)), np.arange(STEPS_A_TRACK)
    walked = (age - STEPS_A_TRACK / 2) * rng.uniform(0.8, 1.6, (count, 1)) / RATE
    columns = {
        "frame": np.arange(count)[:, None] * STEPS_A_TRACK // at_once + age,
        "id": np.arange(count)[:, None] + 0 * age,
        "x": rng.uniform(0, side, (count, 1)) + walked * np.cos(angle),
        "y": rng.uniform(0, side, (count, 1)) + walked * np.sin(angle),
    }
    pd.DataFrame({k: v.ravel() for k, v in columns.items()}).to_parquet(folder / "walkers.parquet")
    import_files([folder / "walkers.parquet"], folder / "site", ImportOptions(rate=RATE, unit="m"))
    return folder / "site"


def own_site(folder: Path, at_once: int, hours: float) -> str:
    scenario, began = site(folder, at_once, hours), time.perf_counter()
    envs = gym.make_vec("trajsim/Scenario-v0", 256, scenario=scenario, split="test", predictor=None)
    envs.reset(seed=0)
    ready, actions = time.perf_counter() - began, envs.action_space.sample()
    steps, began = rate(lambda: envs.step(actions), 256), time.perf_counter()
    trajsim.evaluate(scenario, episodes=50, traffic="reactive")
    return (
        f"first use {ready:.0f} s; 256 envs {steps:,.0f} steps/s; 50 reactive episodes of `mppi` "
        f"{time.perf_counter() - began:.0f} s"
    )


def crowd(folder: Path) -> str:
    return own_site(folder, 1000, 0.1)


def long_recording(folder: Path) -> str:
    return own_site(folder, 8, 100)


def many_episodes(folder: Path) -> str:
    options, laps = {"data": "nba-plays", "split": "train", "predictor": None}, []
    trajsim.evaluate("court", agent="blind", episodes=1, **options)
    for work in (
        lambda: trajsim.evaluate("court", agent="ppo", out=folder / "a", **options),
        lambda: trajsim.compare(folder / "a", folder / "a"),
        lambda: trajsim.report(folder / "a", folder / "a.html"),
    ):
        began = time.perf_counter()
        work()
        laps.append(time.perf_counter() - began)
    return "`evaluate` {:.0f} s; `compare` {:.1f} s; `report` {:.0f} s".format(*laps)


CASES = {
    "1,000 agents at once, 6 minutes": crowd,
    "100 hours, 8 agents at once": long_recording,
    "10,000 episodes of `ppo` on the court": many_episodes,
}


def large_inputs() -> Iterator[tuple[str, ...]]:
    yield "Large inputs", "Time", "Peak GB"
    for title, case in CASES.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            yield title, *process.submit(_measured, case).result()


def _measured(case: Callable[[Path], str]) -> tuple[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        if case is not many_episodes:
            os.environ["TRAJSIM_CACHE"] = folder  # what is generated is not worth keeping
        text = case(Path(folder))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return text, f"{peak * (1 if sys.platform == 'darwin' else 1024) / 1e9:.1f}"
