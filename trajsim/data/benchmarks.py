"""What predictors are trained and scored on: the open-loop benchmarks, and each scenario's loop."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from trajsim import registry
from trajsim.data import cache
from trajsim.data.dataset import Contents, Dataset, cached_dataset, locate
from trajsim.data.readers import nba, trajair, trajnet
from trajsim.data.recording import Recording
from trajsim.data.windows import LoopWindows, WholeWindows, Windows
from trajsim.errors import InputError, check_choice
from trajsim.predictor import Task
from trajsim.scenario import load_scenario
from trajsim.settings import Horizon, Symmetry

SAMPLES = 20
UNITS = {"m": 1.0, "km": trajair.KILOMETRE, "ft": nba.FOOT}  # metres in each
PLAY_SLACK = 10  # steps either side of a training play's window at which others may start


@dataclass(frozen=True)
class Benchmark:
    task: Task
    dataset: str  # the usual name of its recordings
    load: Callable[[str | Path], Dataset]
    unit: str = "m"  # the one that its papers print
    unscored: tuple[int, ...] = ()
    neighbours: int | None = None  # set for a loop: windows as the robot sees traffic
    planning_horizon: float | None = None  # set for a loop: the seconds that matter most

    def windows(self, dataset: Dataset, split: str) -> Windows:
        recordings, horizon = dataset.split(split), self.task.horizon
        windows: Windows
        if self.neighbours:
            windows = LoopWindows(recordings, horizon, self.neighbours, self.unscored)
        else:
            windows = WholeWindows(recordings, horizon, 1 if split == "train" else 2, self.unscored)
        if not len(windows):
            raise InputError(f"the {split} split of {dataset.name} has no {self.task.name} window")
        return windows


def load_benchmark(name: str) -> Benchmark:
    """A benchmark by name. A scenario's name gives the task that predictors have in its loop."""
    check_choice("benchmark", name, [*_BENCHMARKS, *registry.SCENARIOS])
    return _BENCHMARKS[name]() if name in _BENCHMARKS else _loop(name)


def _loop(name: str) -> Benchmark:
    scenario = load_scenario(name)
    settings = scenario.settings
    return Benchmark(
        *(scenario.task(), settings.dataset, scenario.load),
        unscored=tuple(i for i, radius in enumerate(settings.classes.values()) if not radius),
        neighbours=settings.neighbours,
        planning_horizon=settings.planning.horizon,
    )


def _like(scenario: str, name: str) -> Task:
    return load_scenario(scenario).task()._replace(name=name, samples=SAMPLES)


def _trajair() -> Benchmark:
    def read(path: Path) -> list[Recording]:
        return [trajair.read_trajair(path).every(5)]

    load = partial(_load_files, "trajair", trajair.find_scenes, read)
    return Benchmark(_like("airspace", "trajair"), "trajair", load, "km")


def _nba_plays() -> Benchmark:
    task = _like("court", "nba-plays")
    task = task._replace(symmetry=replace(task.symmetry, half_turn=False))

    def read(path: Path) -> list[Recording]:
        return [_attack(nba.read_play(path).resample(task.horizon.dt), task.horizon)]

    load = partial(_load_files, "nba-plays", nba.find_plays, read)
    return Benchmark(task, "nba-plays", load, "ft", unscored=(nba.BALL,))


def _attack(play: Recording, horizon: Horizon) -> Recording:
    """One window, turned to attack towards +x, from when the ball first reaches that half."""
    ball = play.kind == nba.BALL
    if play.position[ball][-1, 0] < 0:
        play = replace(play, position=-play.position)
    since = play.step - play.step[ball][np.argmax(play.position[ball, 0] >= 0)]
    slack = PLAY_SLACK if play.split == "train" else 0
    return play.select((since >= -slack) & (since < horizon.observed + horizon.future + slack))


def _trajnet_sdd() -> Benchmark:
    def read(path: Path) -> list[Recording]:
        return trajnet.read_trajnet(path).split_in_time()

    symmetry = Symmetry(fixed_map=False, mirror=True, zoom=0.15)
    task = Task("trajnet-sdd", Horizon(0.4, 8, 12), 2, ("pedestrian",), 0, SAMPLES, symmetry)
    load = partial(_load_files, "trajnet-sdd", lambda folder: sorted(folder.rglob("*.txt")), read)
    return Benchmark(task, "trajnet-sdd", load)


def _sdd_roundabout() -> Benchmark:
    scenario = load_scenario("roundabout")

    def load(data: str | Path) -> Dataset:
        dataset = scenario.load(data)
        recordings = [recording.every(scenario.settings.stride) for recording in dataset.recordings]
        return replace(dataset, recordings=recordings)

    return Benchmark(_like("roundabout", "sdd-roundabout"), "sdd", load)


def _load_files(
    name: str,
    find: Callable[[Path], list[Path]],
    read: Callable[[Path], list[Recording]],
    data: str | Path,
) -> Dataset:
    folder = locate(data, name)
    files = find(folder)
    return cached_dataset(
        *(str(data), ("benchmark", name, folder), cache.files_stamp(files)),
        read=lambda: Contents([recording for path in files for recording in read(path)]),
    )


_BENCHMARKS = {
    "trajair": _trajair,
    "nba-plays": _nba_plays,
    "trajnet-sdd": _trajnet_sdd,
    "sdd-roundabout": _sdd_roundabout,
}
