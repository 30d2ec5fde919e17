"""`trajsim.stress`: small changes to episodes under which a planner fails, though it need not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from trajsim.agent import AgentLike
from trajsim.data.recording import Array
from trajsim.episodes.filters import starts_clear
from trajsim.episodes.suite import time_limit
from trajsim.episodes.variants import Change, Origin, Variants, original
from trajsim.errors import InputError, check_choice, check_count
from trajsim.evaluation import jobs
from trajsim.evaluation.search import GuidedSearch, RandomSearch, Trial
from trajsim.files import check_new_file
from trajsim.predictor import PredictorLike
from trajsim.progress import progress_bar
from trajsim.scenario import DEMO, Scenario
from trajsim.settings import Settings
from trajsim.workers import Map, task_map
from trajsim.world import SUITES, World

SEARCHES = {"guided": GuidedSearch, "random": RandomSearch}
ROUNDS = 10
DRAWS = 8  # times that a round tries again for the changes that came out unfit
# The greatest changes: in planning horizons, as shares, and in robot radii.
DELAY, TEMPO, SPEED, SHIFT = 0.2, 0.15, 0.2, 1.0


@dataclass(frozen=True, eq=False)
class Findings:
    summary: dict[str, Any]
    failures: pd.DataFrame  # a row each: the episode, how it ended, and the change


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
    path = None if out is None else check_new_file(out, overwrite)
    place: dict[str, Any] = {"scenario": scenario, "data": data, "split": split, "suite": suite}
    usual = place | {"traffic": traffic}
    place = usual | {"sensing": sensing, "neighbours": neighbours, "samples": samples}
    place |= {"forecast_every": forecast_every}
    with progress_bar(f"preparing {data}", None, progress):
        world = World.load(**place)
    count, size = (
        min(episodes or len(world.suite), len(world.suite)),
        jobs.batch_size(batch, device),
    )
    planner = jobs.Job(place, agent, predictor, seed, device, compile, count + budget)
    # The reference senses perfectly: what is asked is whether the episode can be done at all.
    reference = jobs.Job(usual, "mppi", "oracle", 0, device, compile, budget)
    trying = None
    try:
        described = planner.bench(world).description
        with (
            task_map(workers, cluster) as run_all,
            progress_bar("searching", count + budget, progress) as show,
        ):
            trying = _Trying(world, planner, reference, size, run_all)
            unchanged = trying.outcomes(planner, None, count)
            passed = np.flatnonzero(unchanged["outcome"] == "success").tolist()
            if not passed:
                cause = next(filter(None, unchanged["error"]), "").rpartition("\n")[2]
                raise InputError(f"this planner fails every episode as it is. {cause}".strip())
            safety, origin = _safety(world.settings, unchanged), np.zeros(len(Change._fields))
            searcher = SEARCHES[search]([Trial(e, origin, safety[e]) for e in passed], seed)
            while trying.tried < budget and searcher.open():
                wanted = min(max(size, budget // ROUNDS), budget - trying.tried)
                if not trying.round(searcher, wanted):
                    break
                show(count + trying.tried, f"{len(trying.found)} avoidable failures")
    except KeyboardInterrupt:
        if not (path and trying and trying.found):
            raise  # otherwise it only ends the search early
    finally:
        jobs.forget_benches()
    assert trying
    failures = pd.DataFrame(
        [(id, original(id), outcome, *change) for id, outcome, change in trying.rows()],
        columns=["episode", "made_from", "outcome", *Change._fields],
    )
    keys = ("scenario", "data", "split", "suite", "agent", "predictor", "traffic", "sensing")
    summary = {key: described[key] for key in (*keys, "looks_ahead", "seed")} | {
        "search": search,
        "episodes": count,
        "passed_unchanged": len(passed),
        "tried": trying.tried,
        "failed": trying.failed,
        "found": len(failures),
        "found_from_episodes": int(failures["made_from"].nunique()),
        "outcomes": failures["outcome"].value_counts().to_dict(),
    }
    if path and trying.found:
        made = (world.settings.name, world.settings.dt, world.dataset.name, split, world.maps)
        Variants.join([each for each, _ in trying.found]).save(path, Origin(*made, summary))
    return Findings(summary | {"out": str(out) if path and trying.found else None}, failures)


class _Trying:
    def __init__(
        self, world: World, planner: jobs.Job, reference: jobs.Job, size: int, run_all: Map
    ) -> None:
        self.world, self.planner, self.reference = world, planner, reference
        self.size, self.run_all = size, run_all
        self.tried = self.failed = 0
        self.found: list[tuple[Variants, str]] = []  # one variant each, and its outcome

    def round(self, searcher: RandomSearch, count: int) -> bool:
        """Try up to so many of its proposals. False if none was fit to try."""
        proposed: list[tuple[int, Array]] = []
        for _ in range(DRAWS):
            if missing := count - len(proposed):
                offered = searcher.propose(missing)
                proposed += (fit := self._fit(offered))
                searcher.set_aside(offered, fit)
        if not proposed:
            return False
        variants = self._variants(proposed)
        results = self.outcomes(self.planner, variants, len(proposed))
        failed = np.flatnonzero(results["outcome"] != "success")
        avoidable = np.zeros(len(proposed), bool)
        if len(failed):
            others = self.outcomes(self.reference, variants.take(failed.tolist()), len(failed))
            avoidable[failed] = others["outcome"] == "success"
        for row, safety in enumerate(_safety(self.world.settings, results)):
            if searcher.learn(Trial(*proposed[row], safety, avoidable[row])):
                self.found.append((variants.take([row]), results["outcome"].iloc[row]))
        self.tried, self.failed = self.tried + len(proposed), self.failed + len(failed)
        return True

    def outcomes(self, job: jobs.Job, variants: Variants | None, count: int) -> pd.DataFrame:
        """The episodes table of the first so many, in their order."""
        suite = variants.suite if variants else self.world.suite
        tasks = [
            jobs.Batch(job, np.arange(len(rows)), self.size, variants.take(rows.tolist()))
            if variants
            else jobs.Batch(job, rows, self.size)
            for rows in jobs.cut(suite.duration[:count], self.size)
        ]
        table = pd.concat(tables["episodes"] for _, tables in self.run_all(jobs.perform, tasks))
        return table.drop_duplicates("episode").set_index("episode").loc[suite.ids[:count]]

    def rows(self) -> list[tuple[str, str, Change]]:
        return [(one.suite.ids[0], outcome, one.changes[0]) for one, outcome in self.found]

    def _variants(self, proposed: Sequence[tuple[int, Array]]) -> Variants:
        world, changes = self.world, [_change(self.world.settings, p) for _, p in proposed]
        return Variants.of(
            world.settings, world.suite, world.recordings, [e for e, _ in proposed], changes
        )

    def _fit(self, proposed: list[tuple[int, Array]]) -> list[tuple[int, Array]]:
        """A changed episode too lies within its recording and starts clear and in bounds."""
        world, settings, suite = self.world, self.world.settings, self.world.suite
        within = []
        for episode, point in proposed:
            change, steps = (
                _change(settings, point),
                world.recordings[suite.recording[episode]].step,
            )
            start = suite.start[episode] + settings.steps(change.delay)
            end = start + time_limit(settings, suite.duration[episode]) * change.tempo
            if start > steps.min() and end <= steps.max():
                within.append((episode, point))
        if not within:
            return []
        variants = self._variants(within)
        rows = [row for row, recording in enumerate(variants.recordings) if len(recording)]
        if not rows:
            return []
        changed = world.with_variants(variants.take(rows))
        episodes = changed.episodes
        start = episodes.start.position
        clear = starts_clear(settings, changed.timeline, episodes.frame, episodes.hidden, start)
        clear &= world.terrain().clearance(episodes.layout, start[:, None])[:, 0] >= 0
        return [within[rows[row]] for row in torch.nonzero(clear)[:, 0].tolist()]


def _change(settings: Settings, point: Array) -> Change:
    delay, tempo, ahead, left, speed = point.tolist()
    steps = settings.steps(delay * DELAY * settings.planning.horizon)
    shift = SHIFT * settings.contact.robot_radius
    values = (
        steps * settings.dt,
        1 + tempo * TEMPO,
        ahead * shift,
        left * shift,
        1 + speed * SPEED,
    )
    return Change(*(round(value, 3) for value in values))


def _safety(settings: Settings, episodes: pd.DataFrame) -> list[float]:
    """How far each was from failing, by touching someone or by running out of time."""
    gap = episodes["closest_approach"].fillna(np.inf) / settings.contact.personal_space
    spare = (1 - episodes["time"] / episodes["time_limit"]) / 0.1
    safety = 1 - 0.99 / (1 + np.minimum(gap, spare + 0.2).clip(lower=0))
    return safety.where(episodes["outcome"] == "success", 0.0).tolist()
