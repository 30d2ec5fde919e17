"""`trajsim.evaluate`: agents, predictors and a suite in; a Run for each combination out."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from trajsim._util.devices import device_here
from trajsim._util.errors import check_choice, check_count, check_unused, exit_as_error
from trajsim._util.progress import progress_bar
from trajsim._util.workers import task_map
from trajsim.config.options import AgentLike, Options, RunOptions, takes
from trajsim.datatypes.arrays import Array
from trajsim.episodes.world import World
from trajsim.evaluation import jobs
from trajsim.evaluation.evaluator import assemble, header
from trajsim.evaluation.floor import blind_floor
from trajsim.evaluation.metrics.names import TAGS
from trajsim.evaluation.metrics.own import MetricsLike, load_metrics
from trajsim.evaluation.metrics.summary import slices
from trajsim.evaluation.runs.gates import Gates
from trajsim.evaluation.runs.grids import Cell, Destination
from trajsim.evaluation.runs.journal import Journal
from trajsim.evaluation.runs.run import Run, RunLike, Tables
from trajsim.interfaces.numpy_planner import close_given
from trajsim.interfaces.scenario import Scenario

MOST_RUNS = 1000


@exit_as_error()
@takes(Options, RunOptions)
def evaluate(
    scenario: str | Path | Scenario,
    *,
    agent: AgentLike | list[AgentLike] = "mppi",
    parameters: Mapping[str, Any] | None = None,
    seed: int | list[int] = 0,
    metrics: MetricsLike = None,
    by: str | None = None,
    out: str | Path | None = None,
    require: str | Sequence[str] = (),
    baseline: RunLike | None = None,
    **given: Any,
) -> Any:
    """Steer a robot through a suite of episodes, and measure how it does.

    Args:
        scenario: A built-in name, a scenario file, `file.py:Name` or a Scenario.
        agent: A built-in name, a checkpoint, `file.py:Name`, `cmd:PROGRAM`, a planner, a model or
            a function.
        parameters: The agent's, by name. A list is several values to try; a tuple is one.
        seed: For all sampling. Suites do not depend on it.
        metrics: Your own, as a list, or as a dict by name. Each is a Metric, a function of an
            Episode, or `file.py:Name`.
        by: A tag, such as `encounter`. `summary["groups"]` then sums up each of its values.
        out: A folder to save in.
        require: Conditions such as `clean_rate>=0.8`. Their verdicts are `summary["gates"]`.
        baseline: A run than which this one must not be significantly worse.
        **given: The fields of `Options` and `RunOptions`.

    Returns:
        A Run. With a list for `agent`, `predictor`, `traffic`, `seed` or a parameter, a list of
        them: one for each combination, saved in a folder of its own under `out`.
    """
    options = Options.among(given, scenario=scenario)
    axes: list[Any] = [agent, options.predictor, options.traffic, seed]
    swept = {name: v if isinstance(v, list) else [v] for name, v in (parameters or {}).items()}
    is_grid = any(map(_several, axes)) or any(
        isinstance(v, list) for v in (parameters or {}).values()
    )
    axes = [each if _several(each) else [each] for each in axes]
    check_count("the number of runs", prod(map(len, [*axes, *swept.values()])), most=MOST_RUNS)
    axes.append([dict(zip(swept, each, strict=True)) for each in product(*swept.values())])
    cells = [Cell(*each) for each in product(*axes)]
    if by is not None:
        check_choice("tag of the episodes", by, TAGS)
    saved = None if out is None else Destination(Path(out).expanduser(), is_grid)
    gates = Gates(require, baseline, load_metrics(metrics))
    runs = run_cells(options, cells, saved, RunOptions.among(given), metrics, gates.admit)
    for run in runs if require or baseline is not None else ():
        run.summary["gates"] = gates.check(run)
    for run in runs if by else ():
        groups = slices(run.episodes, str(by), run.summary["own_metrics"])
        run.summary.update(by=by, groups=groups)
    return runs if is_grid else runs[0]


@dataclass
class _Pending:
    job: jobs.Job
    world: World
    description: dict[str, Any]
    journal: Journal | None
    batches: list[Array]  # of places in the suite
    parts: dict[int, Tables] = field(default_factory=dict)
    run: Run | None = None


def run_cells(
    options: Options,
    cells: Sequence[Cell],
    destination: Destination | None,
    how: RunOptions,
    metrics: MetricsLike = None,
    admit: Callable[[dict[str, Any], list[str]], None] = lambda description, ids: None,
) -> list[Run]:
    """Evaluate each cell to a Run. All are checked, and passed to `admit`, before any is run."""
    jobs.check_timeout(how, [cell.agent for cell in cells])
    if destination is None:
        check_unused({"resume": how.resume, "overwrite": how.overwrite}, "without --out")
    with progress_bar(f"preparing {options.data}", None, how.progress):
        world = jobs.load_world(options, cells)
    places, tokens = np.unique(world.suite.places(how.episodes)), list[str]()
    ids = [world.suite.ids[place] for place in places]
    about: dict[str, Any] = {
        "episodes": len(ids),
        "in_grid": bool(destination and destination.is_grid),
    }
    about["chosen"] = ids if places[-1] >= len(places) else None

    def prepare(cell: Cell, folder: Path | None) -> _Pending:
        check_count("seed", cell.seed, least=0, most=2**64 - 1)
        own, agent = world.with_traffic(cell.traffic), (cell.agent, cell.seed)
        job = jobs.Job(cell.applied_to(options), *agent, len(ids), metrics, cell.parameters, how)
        tokens.append(job.token)
        evaluator = job.evaluator(own)
        size = min(evaluator.batch_size(jobs.usual_batch(options)), len(ids))
        batches = [places[each] for each in jobs.cut(world.suite.duration[places], size)]
        description = evaluator.description | about | {"batch": size, "sources": job.sources}
        admit(description, ids)
        if folder is None:
            return _Pending(job, own, description, None, batches)
        journal = Journal(folder, header(own, description), how.resume, how.overwrite)
        return _Pending(job, own, description, journal, batches, journal.parts, journal.finished)

    with ExitStack() as stack:
        stack.callback(close_given, [cell.agent for cell in cells])
        stack.callback(jobs.forget, tokens)
        folders = stack.enter_context(destination.lock(cells)) if destination else []
        pending = [prepare(c, folders[i] if folders else None) for i, c in enumerate(cells)]
        if destination:
            stack.enter_context(destination.superseding(folders, how.overwrite))
        with progress_bar("evaluating", len(ids) * len(cells), how.progress) as show:
            _complete(pending, places, how, show)
    return [each.run for each in pending if each.run]


def _complete(
    pending: list[_Pending], places: Array, how: RunOptions, show: Callable[..., None]
) -> None:
    todo = [
        (each, number)
        for each in pending
        for number in range(len(each.batches))
        if not each.run and number not in each.parts
    ]
    tasks = [jobs.Batch(e.job, e.batches[number], e.description["batch"]) for e, number in todo]
    done = len(pending) * len(places) - sum(len(task.episodes) for task in tasks)

    def close_if_whole(each: _Pending) -> None:
        if not each.run and len(each.parts) == len(each.batches):
            jobs.forget([each.job.token])
            parts = [each.parts[number] for number in range(len(each.batches))]
            floor = blind_floor(each.world, places, device_here(each.job.options.device))
            each.run = assemble(each.world, each.description | {"blind_floor": floor}, parts)
            if each.journal:
                each.journal.finish(each.run)
                each.run = replace(each.run, folder=each.journal.folder)
            each.parts.clear()
            if len(pending) > 1:
                show(done, f"{each.run.label}: {each.run.summary['clean_rate']:.1%} clean")

    for each in pending:
        close_if_whole(each)
    tidy = partial(jobs.forget, [each.job.token for each in pending])
    with task_map(how.workers if tasks else None, how.cluster if tasks else None, tidy) as run_all:
        for index, tables in run_all(jobs.perform, tasks):
            each, number = todo[index]
            if each.journal:
                each.journal.add(number, tables)
            each.parts[number] = tables
            show(done := done + len(each.batches[number]))
            close_if_whole(each)


def _several(value: object) -> bool:
    return isinstance(value, list | tuple | range)
