"""`trajsim.evaluate`: agents, predictors and a suite in; a Run for each combination out."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

from trajsim._util.devices import device_here
from trajsim._util.errors import check_count, check_unused, exit_as_error
from trajsim._util.progress import progress_bar
from trajsim._util.workers import task_map
from trajsim.config.options import AgentLike, Options, RunOptions, takes
from trajsim.episodes.world import World
from trajsim.evaluation import jobs
from trajsim.evaluation.evaluator import assemble, header
from trajsim.evaluation.floor import blind_floor
from trajsim.evaluation.metrics.own import MetricsLike, load_metrics
from trajsim.evaluation.runs.gates import Gates
from trajsim.evaluation.runs.grids import Cell, Destination
from trajsim.evaluation.runs.journal import Journal
from trajsim.evaluation.runs.run import Run, RunLike, Tables
from trajsim.interfaces.scenario import Scenario

MOST_RUNS = 1000


@exit_as_error()
@takes(Options, RunOptions)
def evaluate(
    scenario: str | Path | Scenario,
    *,
    agent: AgentLike | list[AgentLike] = "mppi",
    seed: int | list[int] = 0,
    metrics: MetricsLike = None,
    out: str | Path | None = None,
    require: str | Sequence[str] = (),
    baseline: RunLike | None = None,
    **given: Any,
) -> Any:
    """Steer a robot through a suite of episodes, and measure how it does.

    Args:
        scenario: A built-in name, a scenario file, `file.py:Name` or a Scenario.
        agent: A built-in name, a checkpoint, `file.py:Name`, a planner, a model or a function.
        seed: For all sampling. Suites do not depend on it.
        metrics: Your own, as a list, or as a dict by name. Each is a Metric, a function of an
            Episode, or `file.py:Name`.
        out: A folder to save in.
        require: Conditions such as `clean_rate>=0.8`. Their verdicts are `summary["gates"]`.
        baseline: A run than which this one must not be significantly worse.
        **given: The fields of `Options` and `RunOptions`.

    Returns:
        A Run. With a list for `agent`, `predictor`, `traffic` or `seed`, a list of them: one for
        each combination, saved in a folder of its own under `out`.
    """
    options = Options.among(given, scenario=scenario)
    axes: list[Any] = [agent, options.predictor, options.traffic, seed]
    is_grid = any(map(_several, axes))
    cells = [Cell(*each) for each in product(*(v if _several(v) else [v] for v in axes))]
    saved = None if out is None else Destination(Path(out).expanduser(), is_grid)
    gates = Gates(require, baseline, load_metrics(metrics))
    runs = run_cells(options, cells, saved, RunOptions.among(given), metrics, gates.admit)
    for run in runs if require or baseline is not None else ():
        run.summary["gates"] = gates.check(run)
    return runs if is_grid else runs[0]


@dataclass
class _Pending:
    job: jobs.Job
    world: World
    description: dict[str, Any]
    journal: Journal | None
    parts: dict[int, Tables] = field(default_factory=dict)
    run: Run | None = None


def run_cells(
    options: Options,
    cells: Sequence[Cell],
    destination: Destination | None,
    how: RunOptions,
    metrics: MetricsLike = None,
    admit: Callable[[dict[str, Any]], None] = lambda description: None,
) -> list[Run]:
    """Evaluate each cell to a Run. All are checked, and passed to `admit`, before any is run."""
    size = jobs.batch_size(options, how)
    check_count("the number of runs", len(cells), most=MOST_RUNS)
    if destination is None:
        check_unused({"resume": how.resume, "overwrite": how.overwrite}, "without --out")
    with progress_bar(f"preparing {options.data}", None, how.progress):
        world = jobs.load_world(options, cells)
    count = min(how.episodes or len(world.suite), len(world.suite))
    batches, size = jobs.cut(world.suite.duration[:count], size), min(size, count)

    def prepare(cell: Cell, folder: Path | None) -> _Pending:
        check_count("seed", cell.seed, least=0, most=2**64 - 1)
        own = world.with_traffic(cell.traffic)
        job = jobs.Job(cell.applied_to(options), cell.agent, cell.seed, count, metrics)
        description = job.evaluator(own).description | {"batch": size, "episodes": count}
        description["sources"] = job.sources
        admit(description)
        if folder is None:
            return _Pending(job, own, description, None)
        journal = Journal(folder, header(own, description), how.resume, how.overwrite)
        return _Pending(job, own, description, journal, journal.parts, journal.finished)

    with ExitStack() as stack:
        stack.callback(jobs.forget_evaluators)
        folders = stack.enter_context(destination.lock(cells)) if destination else []
        pending = [prepare(c, folders[i] if folders else None) for i, c in enumerate(cells)]
        if destination:
            stack.enter_context(destination.superseding(folders, how.overwrite))
        with progress_bar("evaluating", count * len(cells), how.progress) as show:
            _complete(pending, batches, size, how, show)
    return [each.run for each in pending if each.run]


def _complete(
    pending: list[_Pending],
    batches: list[Any],
    size: int,
    how: RunOptions,
    show: Callable[..., None],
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
            place = each.world, each.description["episodes"], device_here(each.job.options.device)
            floor = {"blind_floor": blind_floor(*place)}
            each.run = assemble(each.world, each.description | floor, parts)
            if each.journal:
                each.journal.finish(each.run)
                each.run = replace(each.run, folder=each.journal.folder)
            each.parts.clear()
            if len(pending) > 1:
                show(done, f"{each.run.label}: {each.run.summary['clean_rate']:.1%} clean")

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
