"""`trajsim.evaluate`: agents, predictors and a suite in; a Run for each combination out."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from trajsim.agent import AgentLike
from trajsim.errors import InputError, check_count, check_unused, exit_as_error
from trajsim.evaluation import jobs
from trajsim.evaluation.bench import assemble, header
from trajsim.evaluation.gates import Gates
from trajsim.evaluation.grids import Cell, Destination
from trajsim.evaluation.journal import Journal
from trajsim.evaluation.places import load_world
from trajsim.evaluation.run import Run, RunLike, Tables
from trajsim.predictor import PredictorLike
from trajsim.progress import progress_bar
from trajsim.scenario import DEMO, Scenario
from trajsim.workers import task_map
from trajsim.world import World

MOST_RUNS = 1000


@exit_as_error()
def evaluate(
    scenario: str | Path | Scenario,
    *,
    agent: AgentLike | list[AgentLike] = "mppi",
    predictor: PredictorLike | list[PredictorLike] = "joint",
    data: str | Path = DEMO,
    split: str | None = None,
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
    one for each combination, and saves each in a folder of its own under `out`. The `split` is
    by default `test`, or that of a suite file.
    """
    axes: list[Any] = [agent, predictor, traffic, seed]
    is_grid = any(map(_several, axes))
    cells = [Cell(*each) for each in product(*(v if _several(v) else [v] for v in axes))]
    place: dict[str, Any] = {"scenario": scenario, "data": data, "split": split, "suite": suite}
    place |= {"sensing": sensing, "neighbours": neighbours, "samples": samples}
    saved = None if out is None else Destination(Path(out).expanduser(), is_grid)
    how = Conduct(episodes, device, compile, batch, resume, overwrite, workers, cluster, progress)
    gates = Gates(require, baseline)
    runs = run_cells(place | {"forecast_every": forecast_every}, cells, saved, how, gates.admit)
    for run in runs if require or baseline is not None else ():
        run.summary["gates"] = gates.check(run)
    return runs if is_grid else runs[0]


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
    destination: Destination | None,
    how: Conduct,
    admit: Callable[[dict[str, Any]], None] = lambda description: None,
) -> list[Run]:
    """`place` holds the arguments of `World.load`. Every cell is checked before any is run."""
    size = jobs.batch_size(how.batch, how.device)
    check_count("the number of runs", len(cells), most=MOST_RUNS)
    if how.episodes is not None:
        check_count("episodes", how.episodes)
    if how.resume and how.overwrite:
        raise InputError("give --resume or --overwrite, not both")
    if destination is None:
        check_unused({"resume": how.resume, "overwrite": how.overwrite}, "without --out")
    with progress_bar(f"preparing {place['data']}", None, how.progress):
        world, place = load_world(place, cells)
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
        journal = Journal(folder, header(own, description), how.resume, how.overwrite)
        return _Pending(job, own, description, journal, journal.parts, journal.finished)

    with ExitStack() as stack:
        stack.callback(jobs.forget_benches)
        folders = stack.enter_context(destination.lock(cells)) if destination else []
        pending = [prepare(c, folders[i] if folders else None) for i, c in enumerate(cells)]
        if destination:
            stack.enter_context(destination.superseding(folders, how.overwrite))
        with progress_bar("evaluating", count * len(cells), how.progress) as show:
            _complete(pending, batches, size, how, show)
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


def _several(value: object) -> bool:
    return isinstance(value, list | tuple | range)
