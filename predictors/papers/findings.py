"""Whether each finding of the papers holds, by paired comparisons of the tables' rows."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from statistics import mean, variance
from typing import Any, NamedTuple

import pandas as pd
from scipy import special

from trajsim._util.intervals import mean_interval

from .tables import Finding, Records

Scores = dict[tuple[str, str], dict[int, dict[str, Any]]]  # by row's name and benchmark, then seed


class Comparison(NamedTuple):
    """One row's error less another's, as a share of the other's."""

    first: str
    second: str
    where: str  # the benchmark, or the class
    change: float
    interval: tuple[float, float]  # 95%, over stretches of traffic and over trainings

    @property
    def verdict(self) -> str:
        """Whether the interval supports the claim that the first has the lower error."""
        low, high = self.interval
        return "holds" if high < 0 else "the reverse holds" if low > 0 else "does not hold"


def judge(finding: Finding, records: Records) -> Iterator[Comparison]:
    """Each of the finding's comparisons whose two rows are finished."""
    scores: Scores = defaultdict(dict)
    for cell, record in records.items():
        if "by_stretch" in record["score"]:
            scores[cell.row.name, cell.benchmark][cell.seed] = record["score"]
    learned = {cell.row.name for cell in records if cell.row.learns}
    luck = _seed_margin(scores, finding.metric)
    for pair, benchmark, kind in product(
        finding.pairs, finding.benchmarks, finding.classes or [None]
    ):
        if not all((name, benchmark) in scores for name in pair):
            continue
        first, second = (_by_stretch(scores[n, benchmark], finding.metric, kind) for n in pair)
        tracks = second["tracks"].to_numpy()
        shares = (first["error"] - second["error"]).to_numpy() / _mean_error(second)
        change = float((shares * tracks).sum() / tracks.sum())
        ends = mean_interval(shares, second["stretch"].to_numpy(), tracks)
        low, high = ends or (-math.inf, math.inf)
        trainings = sum(1 / len(scores[name, benchmark]) for name in pair if name in learned)
        below, above = (math.hypot(end - change, luck * trainings**0.5) for end in (low, high))
        yield Comparison(*pair, kind or benchmark, change, (change - below, change + above))


def _by_stretch(seeds: dict[int, dict[str, Any]], metric: str, kind: str | None) -> pd.DataFrame:
    """The `error` and `tracks` of each stretch and class, as the mean of the seeds."""
    table = pd.concat(pd.DataFrame(score["by_stretch"]) for score in seeds.values())
    table = table[table["class"] == kind] if kind else table
    means = table.groupby(["stretch", "class"]).agg(
        error=(metric, "mean"), tracks=("tracks", "mean")
    )
    return means.reset_index()


def _mean_error(stretches: pd.DataFrame) -> float:
    return float(stretches["error"] @ stretches["tracks"] / stretches["tracks"].sum())


def _seed_margin(scores: Scores, metric: str) -> float:
    """The 95% margin of one training's error, as a share, pooled over the rows that have seeds."""
    repeats = [[score[metric] for score in each.values()] for each in scores.values()]
    repeats = [errors for errors in repeats if len(errors) > 1]
    if not (freedom := sum(len(errors) - 1 for errors in repeats)):
        return 0.0
    pooled = sum((len(errors) - 1) * variance(errors) / mean(errors) ** 2 for errors in repeats)
    return float(special.stdtrit(freedom, 0.975)) * math.sqrt(pooled / freedom)
