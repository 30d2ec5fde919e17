"""`trajsim.evaluate`: agents, predictors and a suite in; a Run for each combination out."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from trajsim import registry
from trajsim.agent import AgentLike
from trajsim.errors import InputError, check_count
from trajsim.evaluation import jobs
from trajsim.evaluation.bench import assemble, header
from trajsim.evaluation.gates import Gates
from trajsim.evaluation.journal import Journal
from trajsim.evaluation.run import HEADER, Run, RunLike, Tables
from trajsim.predictor import PredictorLike
from trajsim.progress import progress_bar
from trajsim.scenario import DEMO, Scenario
from trajsim.workers import task_map
from trajsim.world import World

MOST_RUNS = 1000


def evaluate(
    scenario: str | Path | Scenario,
    *,
    agent: AgentLike | list[AgentLike] = "mppi",
    predictor: PredictorLike | list[PredictorLike] = "joint",
    data: str | Path = DEMO,
    split: str = "test",
    suite: str | Path = "hard",
    traffic: str | list[str] = "replay",
    sensing: Mapping[str, float] | None = None,
    episodes: int | None = None,
    seed: int | list[int] = 0,
    device: str | None = None,
    compile: bool | None = None,
    neighbours: int | None = None,
    samples: int | None = None,
    forecast_every: int | None = None,
    batch: int | None = None,
    out: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    require: str | Sequence[str] = (),
    baseline: RunLike | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: bool = False,
) -> Any:
    """Run the first `episodes` of a suite, all by default, and save them to any `out`.

    Gives a Run. With a list for `agent`, `predictor`, `traffic` or `seed` it gives a list of them,
    one for each combination, and saves each in a folder of its own under `out`.
    """
    axes: list[Any] = [agent, predictor, traffic, seed]
    is_grid = any(map(_several, axes))
    cells = [Cell(*each) for each in product(*(v if _several(v) else [v] for v in axes))]
    place: dict[str, Any] = {"scenario": scenario, "data": data, "split": split, "suite": suite}
    place |= {"sensing": sensing, "neighbours": neighbours, "samples": samples}
    folders = None if out is None else folders_for(cells, out) if is_grid else [Path(out)]
    how = Conduct(episodes, device, compile, batch, resume, overwrite, workers, cluster, progress)
    gates = Gates(require, baseline)
    runs = run_cells(place | {"forecast_every": forecast_every}, cells, folders, how, gates.admit)
    for run in runs if require or baseline is not None else ():
        run.summary["gates"] = gates.check(run)
    return runs if is_grid else runs[0]


@dataclass(frozen=True)
class Cell:
    agent: AgentLike
    predictor: PredictorLike
    traffic: str = "replay"
    seed: int = 0


@dataclass(frozen=True)
class Conduct:
    """How the cells of a grid are run; `evaluate` takes the same."""

    episodes: int | None = None
    device: str | None = None
    compile: bool | None = None
    batch: int | None = None
    resume: bool = False
    overwrite: bool = False
    workers: int | None = None
    cluster: str | None = None
    progress: bool = False


@dataclass
class _Pending:
    job: jobs.Job
    world: World
    description: dict[str, Any]
    journal: Journal | None
    parts: dict[int, Tables] = field(default_factory=dict)
    run: Run | None = None


def run_cells(
    place: dict[str, Any],
    cells: Sequence[Cell],
    folders: Sequence[Path] | None,
    how: Conduct,
    admit: Callable[[dict[str, Any]], None] = lambda description: None,
) -> list[Run]:
    """`place` holds the arguments of `World.load`. Every cell is checked before any is run."""
    size = jobs.batch_size(how.batch, how.device)
    check_count("the number of runs", len(cells), most=MOST_RUNS)
    if how.episodes is not None:
        check_count("episodes", how.episodes)
    if how.resume and (how.overwrite or folders is None):
        raise InputError("resume needs `out`, and cannot go with overwrite")
    with progress_bar(f"preparing {place['data']}", None, how.progress):
        world = World.load(**place)
    count = min(how.episodes or len(world.suite), len(world.suite))
    batches, size = jobs.cut(world.suite.duration[:count], size), min(size, count)

    def prepare(cell: Cell, folder: Path | None) -> _Pending:
        check_count("seed", cell.seed, least=0, most=2**64 - 1)
        own, where = world.with_traffic(cell.traffic), place | {"traffic": cell.traffic}
        job = jobs.Job(where, cell.agent, cell.predictor, cell.seed, how.device, how.compile, count)
        description = job.bench(own).description | {"batch": size, "episodes": count}
        description["sources"] = job.sources
        admit(description)
        if folder is None:
            return _Pending(job, own, description, None)
        journal = Journal(folder.expanduser(), header(own, description), how.resume, how.overwrite)
        return _Pending(job, own, description, journal, journal.parts, journal.finished)

    try:
        pending = [prepare(c, folders[i] if folders else None) for i, c in enumerate(cells)]
        with progress_bar("evaluating", count * len(cells), how.progress) as show:
            _complete(pending, batches, size, how, show)
    finally:
        jobs.forget_benches()
    return [each.run for each in pending if each.run]


def _complete(
    pending: list[_Pending], batches: list[Any], size: int, how: Conduct, show: Callable[..., None]
) -> None:
    todo = [
        (each, number)
        for each in pending
        for number in range(len(batches))
        if not each.run and number not in each.parts
    ]
    done = len(pending) * sum(map(len, batches)) - sum(len(batches[n]) for _, n in todo)

    def close_if_whole(each: _Pending) -> None:
        if not each.run and len(each.parts) == len(batches):
            parts = [each.parts[number] for number in range(len(batches))]
            each.run = assemble(each.world, each.description, parts)
            if each.journal:
                each.journal.finish(each.run)
                each.run = replace(each.run, folder=each.journal.folder)
            each.parts.clear()
            if len(pending) > 1:
                show(done, f"{each.run.label}: {each.run.summary['success_rate']:.1%} success")

    for each in pending:
        close_if_whole(each)
    tasks = [jobs.Batch(each.job, batches[number], size) for each, number in todo]
    with task_map(how.workers if tasks else None, how.cluster if tasks else None) as run_all:
        for index, tables in run_all(jobs.perform, tasks):
            each, number = todo[index]
            if each.journal:
                each.journal.add(number, tables)
            each.parts[number] = tables
            show(done := done + len(batches[number]))
            close_if_whole(each)


def folders_for(cells: Sequence[Cell], out: str | Path) -> list[Path]:
    """Such as `out/mppi_joint_replay_0`. Cells that would share a name are numbered."""
    if Path(out, HEADER).expanduser().exists():
        raise InputError(f"{out} already exists and holds a single run; choose another place")
    names: list[str] = []
    for cell in cells:
        parts = (Path(registry.label(part)).name for part in (cell.agent, cell.predictor))
        name = re.sub(r"[^\w.-]+", "-", "_".join([*parts, cell.traffic, str(cell.seed)]))
        same = sum(other.lower().partition("+")[0] == name.lower() for other in names)
        names.append(f"{name}+{same}" if same else name)
    return [Path(out, name) for name in names]


def _several(value: object) -> bool:
    return isinstance(value, list | tuple | range)
