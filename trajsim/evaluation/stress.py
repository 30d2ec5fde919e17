"""`trajsim.stress`: small changes to episodes under which a planner fails, though it need not."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from trajsim.agent import AgentLike
from trajsim.episodes.variants import Change, Origin, Variants, original
from trajsim.errors import InputError, check_choice, check_count, exit_as_error
from trajsim.evaluation import jobs
from trajsim.evaluation.grids import Cell
from trajsim.evaluation.places import load_world
from trajsim.evaluation.search import GuidedSearch, RandomSearch, Trial
from trajsim.evaluation.trials import Trials, safety_of
from trajsim.files import new_file
from trajsim.predictor import PredictorLike
from trajsim.progress import progress_bar
from trajsim.scenario import DEMO, Scenario
from trajsim.workers import task_map
from trajsim.world import SUITES

SEARCHES = {"guided": GuidedSearch, "random": RandomSearch}
ROUNDS = 10


@dataclass(frozen=True, eq=False)
class Findings:
    summary: dict[str, Any]
    failures: pd.DataFrame  # a row each: the episode, how it ended, and the change


@exit_as_error()
def stress(
    scenario: str | Path | Scenario,
    *,
    agent: AgentLike = "mppi",
    predictor: PredictorLike = "joint",
    data: str | Path = DEMO,
    split: str = "test",
    suite: str = "hard",
    traffic: str = "replay",
    sensing: Mapping[str, float] | None = None,
    episodes: int | None = None,
    budget: int = 1000,
    search: str = "guided",
    seed: int = 0,
    device: str | None = None,
    compile: bool | None = None,
    neighbours: int | None = None,
    samples: int | None = None,
    forecast_every: int | None = None,
    batch: int | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
    progress: bool = False,
) -> Findings:
    """Try `budget` changes of the episodes that the planner passes, and save them to any `out`."""
    check_choice("search", search, SEARCHES)
    check_choice("suite", suite, SUITES)
    check_count("budget", budget, most=100_000)
    check_count("seed", seed, least=0, most=2**64 - 1)
    if episodes is not None:
        check_count("episodes", episodes)
    place: dict[str, Any] = {"scenario": scenario, "data": data, "split": split, "suite": suite}
    usual = place | {"traffic": traffic}
    place = usual | {"sensing": sensing, "neighbours": neighbours, "samples": samples}
    place |= {"forecast_every": forecast_every}
    with progress_bar(f"preparing {data}", None, progress):
        world, place = load_world(place, [Cell(agent, predictor, traffic, seed)])
    count, size = (
        min(episodes or len(world.suite), len(world.suite)),
        jobs.batch_size(batch, device),
    )
    planner = jobs.Job(place, agent, predictor, seed, device, compile, count + budget)
    # The reference senses perfectly: what is asked is whether the episode can be done at all.
    reference = jobs.Job(usual, "mppi", "oracle", 0, device, compile, budget)
    with new_file(out, overwrite) as path:
        try:
            described = planner.bench(world).description
            with task_map(workers, cluster) as run_all:
                trials = Trials(world, planner, reference, size, run_all)
                try:
                    _search(trials, SEARCHES[search], count, budget, progress)
                except KeyboardInterrupt:
                    if not (path and trials.found):
                        raise  # otherwise it only ends the search early
        finally:
            jobs.forget_benches()
        failures = pd.DataFrame(
            [(id, original(id), outcome, *change) for id, outcome, change in trials.rows()],
            columns=["episode", "made_from", "outcome", *Change._fields],
        )
        keys = ("scenario", "data", "split", "suite", "agent", "predictor", "traffic", "sensing")
        summary = {key: described[key] for key in (*keys, "looks_ahead", "seed")} | {
            "search": search,
            "episodes": count,
            "passed_unchanged": trials.passed_unchanged,
            "tried": trials.tried,
            "failed": trials.failed,
            "found": len(failures),
            "found_from_episodes": int(failures["made_from"].nunique()),
            "outcomes": failures["outcome"].value_counts().to_dict(),
        }
        if path and trials.found:
            made = (world.settings.name, world.settings.dt, world.dataset.name, split, world.maps)
            Variants.join([each for each, _ in trials.found]).save(path, Origin(*made, summary))
    return Findings(summary | {"out": str(out) if path and trials.found else None}, failures)


def _search(
    trials: Trials, kind: type[RandomSearch], count: int, budget: int, progress: bool
) -> None:
    """Run the first `count` episodes as they are, and then changes of those that were passed."""
    with progress_bar("searching", count + budget, progress) as show:
        unchanged = trials.outcomes(trials.planner, None, count)
        passed = np.flatnonzero(unchanged["outcome"] == "success").tolist()
        if not passed:
            cause = next(filter(None, unchanged["error"]), "").rpartition("\n")[2]
            raise InputError(f"this planner fails every episode as it is. {cause}".strip())
        trials.passed_unchanged = len(passed)
        safety, origin = safety_of(trials.world.settings, unchanged), np.zeros(len(Change._fields))
        searcher = kind([Trial(e, origin, safety[e]) for e in passed], trials.planner.seed)
        while trials.tried < budget and searcher.open():
            wanted = min(max(trials.size, budget // ROUNDS), budget - trials.tried)
            if not trials.round(searcher, wanted):
                break
            show(count + trials.tried, f"{len(trials.found)} avoidable failures")
