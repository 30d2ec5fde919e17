"""`trajsim.stress`: small changes to episodes under which a planner fails, though it need not."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trajsim._util.errors import InputError, check_choice, check_count, check_unused, exit_as_error
from trajsim._util.files import new_file
from trajsim._util.progress import progress_bar
from trajsim._util.workers import task_map
from trajsim.config.options import SUITES, AgentLike, Options, RunOptions, takes
from trajsim.datatypes.arrays import Array
from trajsim.episodes import standard
from trajsim.episodes.perturbations import Origin, Perturbation, PerturbedSuite, original
from trajsim.episodes.scripts import is_scripted
from trajsim.evaluation import jobs
from trajsim.evaluation.evaluator import header
from trajsim.evaluation.runs.grids import Cell
from trajsim.evaluation.stress.memory import Memory, folder_beside
from trajsim.evaluation.stress.search import GuidedSearch, RandomSearch, Trial
from trajsim.evaluation.stress.trials import Trials, safety_of
from trajsim.interfaces.numpy_planner import close_given
from trajsim.interfaces.scenario import Scenario

SEARCHES = {"guided": GuidedSearch, "random": RandomSearch}
ROUNDS = 10


@dataclass(frozen=True, eq=False)
class Findings:
    """The result of `stress`: a summary, and the avoidable failures that it found."""

    summary: dict[str, Any]
    failures: pd.DataFrame  # a row each: the episode, how it ended, and the change


@exit_as_error()
@takes(Options, RunOptions, without=["keep", "deadline"])
def stress(
    scenario: str | Path | Scenario,
    *,
    agent: AgentLike = "mppi",
    parameters: Mapping[str, Any] | None = None,
    budget: int = 1000,
    search: str = "guided",
    seed: int = 0,
    out: str | Path | None = None,
    **given: Any,
) -> Findings:
    """Search small changes to the episodes that a planner passes, for avoidable failures.

    Args:
        scenario: A built-in name, a scenario file, `file.py:Name` or a Scenario.
        agent: As for `evaluate`.
        parameters: The agent's, by name.
        budget: How many changed episodes to try.
        search: `guided`, or `random` as a yardstick.
        seed: For the search, and for the planner's sampling.
        out: The suite file in which to save what is found.
        **given: The fields of `Options` and `RunOptions`, but for `keep` and `deadline`.

    Returns:
        A summary, and a row for each failure that `mppi` with the true future avoids.
    """
    options, how = Options.among(given, scenario=scenario), RunOptions.among(given)
    check_choice("search", search, SEARCHES)
    if not is_scripted(options.suite):
        check_choice("suite", str(options.suite or "hard"), [*SUITES, standard.NAME])
    jobs.check_timeout(how, [agent])
    if out is None:
        check_unused({"resume": how.resume}, "with no file to write")
    check_count("budget", budget, most=100_000)
    check_count("seed", seed, least=0, most=2**64 - 1)
    with progress_bar(f"preparing {options.data}", None, how.progress):
        world = jobs.load_world(options, [Cell(agent, options.predictor, options.traffic, seed)])
    places = np.unique(world.suite.places(how.episodes))
    planner = jobs.Job(options, agent, seed, len(places) + budget, None, parameters or {}, how)
    # The reference senses perfectly: what is asked is whether the episode can be done at all.
    usual: dict[str, Any] = dict.fromkeys(
        ["sensing", "observation", "neighbours", "samples", "forecast_every"]
    )
    reference = jobs.Job(replace(options, predictor="oracle", **usual), "mppi", 0, budget)
    tidy = partial(jobs.forget, [planner.token, reference.token])
    goes_on = how.resume and folder_beside(Path(str(out)).expanduser()).exists()
    with new_file(out, how.overwrite or goes_on) as path:
        try:
            described = planner.evaluator(world).description
            size = planner.evaluator().batch_size(jobs.usual_batch(options))
            plan = header(world, described)["summary"] | {"budget": budget, "search": search}
            plan |= {"batch": size, "episodes": places.tolist(), "code": planner.sources}
            memory = Memory(path, plan, how.resume, how.overwrite) if path else None
            with task_map(how.workers, how.cluster, tidy) as run_all:
                trials = Trials(world, planner, reference, size, run_all, memory)
                try:
                    _search(trials, SEARCHES[search], places, budget, how.progress)
                    is_whole = True
                except KeyboardInterrupt:
                    if not (path and trials.found):
                        raise
                    is_whole = False  # it only ends the search early
        finally:
            tidy()
            close_given([agent])
        failures = pd.DataFrame(
            [(id, original(id), outcome, *change) for id, outcome, change in trials.rows()],
            columns=["episode", "made_from", "outcome", *Perturbation._fields],
        )
        keys = (
            "scenario",
            "data",
            "split",
            "suite",
            "agent",
            "parameters",
            "predictor",
            "traffic",
            "sensing",
            "robot",
        )
        summary = {key: described[key] for key in (*keys, "looks_ahead", "seed")} | {
            "search": search,
            "finished": is_whole,
            "episodes": len(places),
            "passed_unchanged": trials.passed_unchanged,
            "tried": trials.tried,
            "failed": trials.failed,
            "found": len(failures),
            "found_from_episodes": int(failures["made_from"].nunique()),
            "outcomes": failures["outcome"].value_counts().to_dict(),
        }
        if path and trials.found:
            made = (
                world.settings.name,
                world.settings.dt,
                world.dataset.name,
                world.split,
                world.maps,
            )
            PerturbedSuite.join([each for each, _ in trials.found]).save(
                path, Origin(*made, summary)
            )
        if memory and is_whole:
            memory.erase()
    return Findings(summary | {"out": str(out) if path and trials.found else None}, failures)


def _search(
    trials: Trials, kind: type[RandomSearch], places: Array, budget: int, progress: bool
) -> None:
    """Run these episodes as they are, and then changes of those that were passed."""
    count = len(places)
    with progress_bar("searching", count + budget, progress) as show:
        unchanged = trials.outcomes(trials.planner, None, places)
        passed = np.flatnonzero(unchanged["outcome"] == "success").tolist()
        if not passed:
            cause = next(filter(None, unchanged["error"]), "").rpartition("\n")[2]
            raise InputError(f"this planner fails every episode as it is. {cause}".strip())
        trials.passed_unchanged = len(passed)
        safety, origin = (
            safety_of(trials.world.settings, unchanged),
            np.zeros(len(Perturbation._fields)),
        )
        searcher = kind(
            [Trial(int(places[e]), origin, safety[e]) for e in passed], trials.planner.seed
        )
        while trials.tried < budget and searcher.open():
            wanted = min(max(trials.size, budget // ROUNDS), budget - trials.tried)
            if not trials.round(searcher, wanted):
                break
            show(count + trials.tried, f"{len(trials.found)} avoidable failures")
