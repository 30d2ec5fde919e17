"""What predictors are trained and scored on: the open-loop benchmarks, and each scenario's loop."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from trajsim._util import cache
from trajsim._util.errors import InputError, check_choice
from trajsim.config import registry
from trajsim.config.options import DEMO
from trajsim.config.settings import Horizon, Settings, Symmetry
from trajsim.data import cleaning, videos
from trajsim.data.loading import cached_dataset, locate
from trajsim.data.provenance import Sources
from trajsim.data.readers import basketball, encounters, nba, sdd, trajair, trajnet
from trajsim.data.scenarios import load_dataset, load_scenario, scenario_file
from trajsim.datatypes.dataset import Contents, Dataset
from trajsim.datatypes.recording import Recording
from trajsim.forecasting.sensed_windows import SensedWindows
from trajsim.forecasting.windows import LoopWindows, WholeWindows, Windows
from trajsim.interfaces.predictor import Task
from trajsim.interfaces.scenario import Scenario

SAMPLES = 20
UNITS = {"m": 1.0, "km": trajair.KILOMETRE, "ft": nba.FOOT}  # metres in each
PLAY_SLACK = 10  # steps either side of a training play's window at which others may start
NEIGHBOURS = 16  # as in a loop
GROUND_CELL = 0.5  # metres
WALKING = Horizon(0.4, 8, 12)
FOLDS = {  # of `eth-ucy`: the files that each leaves out
    "eth": ("biwi_eth",),
    "hotel": ("biwi_hotel",),
    "univ": ("students001", "students003"),
    "zara1": ("crowds_zara01",),
    "zara2": ("crowds_zara02",),
}


@dataclass(frozen=True)
class Benchmark:
    """A forecasting task with its data, its windows and its scoring thresholds."""

    task: Task
    dataset: str  # the usual name of its recordings
    load: Callable[[str | Path], Dataset]
    unit: str = "m"  # the one that its papers print
    miss: float = 2.0  # metres off at the end that count as a miss
    touching: tuple[float, float | None] = (0.2, None)  # metres apart, across and in height
    unscored: tuple[int, ...] = ()
    neighbours: int | None = None  # set for a loop: windows as the robot sees traffic
    planning_horizon: float | None = None  # set for a loop: the seconds that matter most

    @property
    def family(self) -> str:
        """Its name, or that of the benchmark of which it is a fold."""
        return self.dataset if self.task.name in folds_of(self.dataset) else self.task.name

    def partial_windows(self, dataset: Dataset) -> Windows:
        """Extra training windows: at any moment, with whatever is known of each track."""
        neighbours = self.neighbours or NEIGHBOURS
        return LoopWindows(dataset.split("train"), self.task.horizon, neighbours, self.unscored)

    def windows(self, dataset: Dataset, split: str, sensed_by: Settings | None = None) -> Windows:
        """A split's windows. With `sensed_by`, they are as that run's sensor shows them."""
        recordings, horizon = dataset.split(split), self.task.horizon
        windows: Windows
        if sensed_by and not sensed_by.sensing.is_perfect:
            windows = SensedWindows(recordings, sensed_by, self.unscored)
        elif self.neighbours:
            windows = LoopWindows(
                recordings, horizon, self.neighbours, self.unscored, split != "train"
            )
        else:
            windows = WholeWindows(recordings, horizon, 1 if split == "train" else 2, self.unscored)
        if not len(windows):
            raise InputError(f"the {split} split of {dataset.name} has no {self.task.name} window")
        return windows


def load_benchmark(name: str | Path) -> Benchmark:
    """A benchmark by name. A scenario, or its file, gives the task of predictors in its loop."""
    if isinstance(name, Path) or (name not in (*_BENCHMARKS, "eth-ucy") and scenario_file(name)):
        return loop_benchmark(load_scenario(name))
    if name == "eth-ucy":
        raise InputError(f"eth-ucy has five folds; name one of {', '.join(folds_of(name))}")
    check_choice("benchmark", name, [*_BENCHMARKS, *registry.SCENARIOS])
    return _BENCHMARKS[name]() if name in _BENCHMARKS else loop_benchmark(load_scenario(name))


def folds_of(name: str) -> list[str]:
    """The benchmarks whose mean this one is; empty for most."""
    return [f"{name}-{fold}" for fold in FOLDS] if name == "eth-ucy" else []


def loop_benchmark(scenario: Scenario, settings: Settings | None = None) -> Benchmark:
    """The benchmark of windows as a scenario's loop shows them, under its own or other settings."""
    settings = settings or scenario.settings
    return Benchmark(
        scenario.task(),
        settings.dataset,
        partial(load_dataset, scenario),
        miss=max(2.0, 2 * settings.contact.robot_radius),
        touching=(2 * settings.contact.robot_radius, settings.contact.height),
        unscored=tuple(i for i, radius in enumerate(settings.classes.values()) if not radius),
        neighbours=settings.neighbours,
        planning_horizon=settings.planning.horizon,
    )


def _like(scenario: str, name: str) -> Task:
    return load_scenario(scenario).task()._replace(name=name, samples=SAMPLES)


def _trajair() -> Benchmark:
    def read(path: Path) -> list[Recording]:
        return [trajair.read_trajair(path).every(5)]

    load = partial(_load_files, "trajair", "trajair", trajair.find_scenes, read)
    return Benchmark(
        _like("airspace", "trajair"), "trajair", load, "km", miss=500.0, touching=(500.0, 100.0)
    )


def _nba_plays() -> Benchmark:
    task = _like("court", "nba-plays")
    # Plays are turned to face one way. Few last a whole window, so they are varied more.
    symmetry = replace(task.symmetry, half_turn=False, rotation=1.5, shift=0.25, zoom=0.02)
    task = task._replace(symmetry=symmetry)

    def read(path: Path) -> list[Recording]:
        plays = basketball.read_plays(path, cleaning.Tally())
        return [_attack(play.resample(task.horizon.dt), task.horizon) for play in plays]

    load = partial(_load_files, "nba-plays", "nba-plays", basketball.find_files, read)
    return Benchmark(task, "nba-plays", load, "ft", unscored=(nba.BALL,))


def _attack(play: Recording, horizon: Horizon) -> Recording:
    """One window, turned to attack towards +x, from when the ball first reaches that half."""
    ball = play.kind == nba.BALL
    if not ball.any():
        return play.select(ball)
    if play.position[ball][-1, 0] < 0:
        play = replace(play, position=-play.position)
    if np.ptp(play.step) + 1 == horizon.observed + horizon.future and not play.group:
        return play  # DAG-Net's, which are cut to one window already
    since = play.step - play.step[ball][np.argmax(play.position[ball, 0] >= 0)]
    slack = PLAY_SLACK if play.split == "train" else 0
    return play.select((since >= -slack) & (since < horizon.observed + horizon.future + slack))


def _trajnet_sdd() -> Benchmark:
    def read(path: Path) -> list[Recording]:
        return trajnet.read_trajnet(path).split_in_time()

    return _pedestrians("trajnet-sdd", "trajnet-sdd", read, rotation=0.0)


def _eth_ucy(fold: str) -> Benchmark:
    """One fold: a site is `test`; each file of the others is 80% `train`, then 20% `val`."""

    def read(path: Path) -> list[Recording]:
        recording = trajnet.read_trajnet(path)
        return [recording] if path.stem in FOLDS[fold] else recording.split_in_time(80, 20)

    return _pedestrians(f"eth-ucy-{fold}", "eth-ucy", read, rotation=180.0)


def _pedestrians(
    name: str, dataset: str, read: Callable[[Path], list[Recording]], rotation: float
) -> Benchmark:
    def find(folder: Path) -> list[Path]:
        return sorted(folder.rglob("*.txt"))

    symmetry = Symmetry(fixed_map=False, mirror=True, rotation=rotation, zoom=0.15)
    task = Task(name, WALKING, 2, ("pedestrian",), 0, SAMPLES, symmetry)
    return Benchmark(task, dataset, partial(_load_files, name, dataset, find, read))


def _ground() -> Benchmark:
    """A loop for any ground site: the roundabout's and the campus' recordings and maps together."""
    scenarios = [load_scenario(name) for name in ("roundabout", "campus")]

    def load(data: str | Path) -> Dataset:
        folder = locate(data, "sdd")
        files = sorted({file for scenario in scenarios for file in scenario.files(folder)})

        def read() -> Contents:
            first, second = (scenario.read(folder) for scenario in scenarios)
            later = [replace(r, layout=r.layout + len(first.layouts)) for r in second.recordings]
            return Contents(first.recordings + later, [*first.layouts, *second.layouts])

        stamp = cache.files_stamp(files), cache.code_stamp(*(each.folder for each in scenarios))
        sources = Sources(files, folder, "sdd")
        return cached_dataset(str(data), ("ground", folder), stamp, read, GROUND_CELL, sources)

    symmetry = Symmetry(fixed_map=False, zoom=0.2)
    task = Task("ground", WALKING, 2, sdd.CLASSES, 0, 6, symmetry)
    return Benchmark(task, "sdd", load, neighbours=NEIGHBOURS, planning_horizon=4.0)


def _encounters() -> Benchmark:
    """People who meet a robot or a cart, as the campus' loop would show them."""
    scenario = load_scenario("campus")

    def load(data: str | Path) -> Dataset:
        folder, dt = locate(data, "encounters"), scenario.settings.dt
        if not (files := encounters.find_files(folder)):
            raise InputError(f"{folder} holds neither navwareset/*/*.csv nor citr/vci_*/*.csv")
        read, sources = (
            partial(encounters.read_encounters, folder, dt),
            Sources(files, folder, "encounters"),
        )
        identity, stamp = ("encounters", folder, dt), cache.files_stamp(files)
        return cached_dataset(str(data), identity, stamp, read, GROUND_CELL, sources)

    loop = loop_benchmark(scenario)
    return replace(
        loop, task=loop.task._replace(name="encounters"), dataset="encounters", load=load
    )


def _pedestrian_loop() -> Benchmark:
    """A loop with no maps, from SDD. deathCircle is left out, to test transfer on."""

    def find(folder: Path) -> list[Path]:
        videos = [path for path in sdd.find_labelled(folder) if "deathCircle" not in path.name]
        return [*videos, *filter(Path.is_file, [folder / sdd.SCALES])] if videos else []

    def load(data: str | Path) -> Dataset:
        folder = locate(data, "sdd")

        def read(path: Path) -> list[Recording]:
            if (camera := sdd.camera_of(folder, path)) is None:
                return []
            recording, tally = sdd.read_labelled(path, path.stem, camera), cleaning.Tally()
            recording = sdd.repair(cleaning.trim_frozen(recording, tally), tally)
            return recording.resample(WALKING.dt).split_in_time(80, 10)

        return _load_files("pedestrians", "sdd", find, read, data)

    symmetry = Symmetry(fixed_map=False, mirror=True, rotation=180.0, zoom=0.2)
    task = Task("pedestrians", WALKING, 2, sdd.CLASSES, 0, 6, symmetry)
    return Benchmark(task, "sdd", load, neighbours=NEIGHBOURS, planning_horizon=4.0)


def _sdd_roundabout() -> Benchmark:
    """The deathCircle videos alone, with their jolts left in."""
    scenario = load_scenario("roundabout")
    dt, task = scenario.settings.dt, _like("roundabout", "sdd-roundabout")

    def load(data: str | Path) -> Dataset:
        if data == DEMO:
            dataset = load_dataset(scenario)
            return replace(dataset, recordings=[r.resample(WALKING.dt) for r in dataset.recordings])
        found = videos.find_videos(locate(data, "sdd"), roundabouts=True)
        found = [video for video in found if video.site == videos.DEATH_CIRCLE]

        def read(path: Path) -> list[Recording]:
            own = (video for video in found if video.tracks == path)
            parts = (v.split(v.read(cleaning.Tally()).resample(dt)) for v in own)
            return [part.resample(WALKING.dt) for splits in parts for part in splits]

        return _load_files(task.name, "sdd", lambda _: videos.files_of(found), read, data)

    return Benchmark(task._replace(symmetry=replace(task.symmetry, rotation=6.0)), "sdd", load)


def _load_files(
    name: str,
    dataset: str,
    find: Callable[[Path], list[Path]],
    read: Callable[[Path], list[Recording]],
    data: str | Path,
) -> Dataset:
    folder = locate(data, dataset)
    files = find(folder)
    return cached_dataset(
        str(data),
        ("benchmark", name, folder),
        cache.files_stamp(files),
        read=lambda: Contents([recording for path in files for recording in read(path)]),
        sources=Sources(files, folder, dataset),
    )


_BENCHMARKS: dict[str, Callable[[], Benchmark]] = {
    "trajair": _trajair,
    "nba-plays": _nba_plays,
    "trajnet-sdd": _trajnet_sdd,
    "sdd-roundabout": _sdd_roundabout,
    "encounters": _encounters,
    "ground": _ground,
    "pedestrians": _pedestrian_loop,
    **{f"eth-ucy-{fold}": partial(_eth_ucy, fold) for fold in FOLDS},
}
