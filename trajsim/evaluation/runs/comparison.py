"""`trajsim.compare`: how two runs differ on the same episodes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from trajsim._util.errors import InputError, check_choice
from trajsim._util.intervals import mean_interval, paired_rate_interval
from trajsim.evaluation.metrics.names import HEADLINES, RATES, TAGS, titles
from trajsim.evaluation.metrics.summary import metric
from trajsim.evaluation.runs.run import Run, RunLike, load_runs

PLACE = ("scenario", "data", "split", "suite")
SET_UP = ("agent", "predictor", "traffic", "sources", "parameters", "deadline")
SAME_SUITE = {
    "scenario": "scenarios",
    "data_fingerprint": "data",
    "split": "splits",
    "suite_fingerprint": "suites",
}


@dataclass(frozen=True, eq=False)
class Comparison:
    """The paired differences between two runs, from `compare`."""

    summary: dict[str, Any]  # for each metric: both means, the second less the first, its interval
    flipped: pd.DataFrame  # the episodes whose success differs


def compare(
    first: RunLike | list[Run], second: RunLike | list[Run], by: str | None = None
) -> Comparison:
    """Compare two runs on the episodes that they share.

    Either side may be several seeds of one set-up; an episode then counts as their mean.

    Args:
        first: A Run, a list of them, or the folder of a run or of a grid of seeds.
        second: The same, on the same suite.
        by: A tag, such as `encounter`, for each value of which the clean and the successful
            episodes are compared as well.

    Returns:
        Each metric's difference (second less first) with its 95% interval, and the episodes whose
        success differs.
    """
    sides = [seeds_of(given) for given in (first, second)]
    for run in (*sides[0], *sides[1]):
        check_same_suite(sides[0][0].summary, run.summary)
    shared = sides[0][0].episodes.set_index("episode")
    for run in (*sides[0], *sides[1]):
        shared = shared[shared.index.isin(run.episodes["episode"])]
    if not len(shared):
        raise InputError("these runs share no episode")
    tables = [[run.episodes.set_index("episode").loc[shared.index] for run in s] for s in sides]

    def values(name: str) -> list[pd.Series]:
        return [pd.concat([metric(t, name) for t in side], axis=1).mean(axis=1) for side in tables]

    def differences(names: Iterable[str], among: pd.Series | bool = True) -> dict[str, Any]:
        found = {name: _difference(name, values(name), shared["stretch"], among) for name in names}
        return {name: {"title": title[name], **each} for name, each in found.items() if each}

    title = titles(*(side[0].summary for side in sides))
    groups = {}
    if by is not None:
        check_choice("tag of the episodes", by, [tag for tag in TAGS[:-1] if tag in shared])
        groups = {
            value: {"episodes": count, "metrics": differences(HEADLINES, shared[by] == value)}
            for value, count in shared[by].value_counts().items()
        }
    before, after = values("success_rate")
    outcomes = (
        pd.concat([t["outcome"] for t in side], axis=1).agg(", ".join, axis=1) for side in tables
    )
    flipped = pd.DataFrame(dict(zip(("first", "second"), outcomes, strict=True)))
    flipped = flipped.assign(gain=after - before).query("gain != 0").reset_index()
    summary = {
        "first": _label(sides[0]),
        "second": _label(sides[1]),
        **{key: sides[0][0].summary[key] for key in PLACE},
        "looks_ahead": any(side[0].summary["looks_ahead"] for side in sides),
        "different_settings": list(_differing(_conditions(sides[0][0]), _conditions(sides[1][0]))),
        "episodes": len(shared),
        "stretches": int(shared["stretch"].nunique()),
        "metrics": differences(title),
        **({"by": by, "groups": groups} if by else {}),
        "fixed": flipped["episode"][flipped["gain"] > 0].tolist(),
        "broken": flipped["episode"][flipped["gain"] < 0].tolist(),
    }
    return Comparison(summary, flipped)


def rank(runs: RunLike | list[Run]) -> list[dict[str, Any]]:
    """Rank the set-ups of a grid by their clean rate, with each one's seeds taken together.

    Returns:
        For each, the best first: its `label`, its `parameters`, and its `metrics` against the
        best's, as in a Comparison's summary.
    """
    groups: dict[str, list[Run]] = {}
    for run in load_runs(runs):
        groups.setdefault(repr(_set_up(run)), []).append(run)
    if len(groups) < 2:
        raise InputError("there is nothing to compare this with; give a second run, or a grid")

    def score(seeds: list[Run]) -> list[float]:
        return [sum(run.summary[name] or 0 for run in seeds) / len(seeds) for name in HEADLINES]

    ranked = sorted(groups.values(), key=score, reverse=True)
    return [
        {"label": _label(seeds), "parameters": seeds[0].summary["parameters"]}
        | {"metrics": compare(ranked[0], seeds).summary["metrics"]}
        for seeds in ranked
    ]


def check_same_suite(ours: dict[str, Any], theirs: dict[str, Any]) -> None:
    """Raise InputError unless two summaries have the same scenario, data, suite and rules."""
    if ours["scoring"] != theirs["scoring"]:
        raise InputError(
            "one of these runs was scored by an earlier trajsim, under other rules and on other "
            "episodes; evaluate it again"
        )
    for key, what in SAME_SUITE.items():
        if ours[key] != theirs[key]:
            names = (" ".join(summary[part] for part in PLACE) for summary in (ours, theirs))
            raise InputError(
                f"these runs are on different {what} ({'; '.join(names)}), so their episodes "
                "cannot be paired; evaluate both on one suite"
            )


def seeds_of(given: RunLike | list[Run]) -> list[Run]:
    """Load runs, and check that they differ in nothing but the seed."""
    runs = load_runs(given)
    set_ups = list(map(_set_up, runs))
    if not runs or any(set_up != set_ups[0] for set_up in set_ups):
        raise InputError(
            f"{given} holds runs that differ in more than the seed, if only in their code; name one"
        )
    if len(counts := sorted({len(run.episodes) for run in runs})) > 1:
        raise InputError(
            f"{given} holds runs of {counts[0]} and of {counts[-1]} episodes; name one, or "
            "evaluate the grid again with --overwrite"
        )
    return runs


def _difference(
    name: str, values: list[pd.Series], stretch: pd.Series, among: pd.Series | bool
) -> dict[str, Any] | None:
    """One metric's means and their difference, over those episodes that have it in both runs."""
    before, after = values
    if not (both := before.notna() & after.notna() & among).any():
        return None
    change = (after - before)[both].to_numpy()
    interval = paired_rate_interval if name in RATES else mean_interval
    ends = interval(change, stretch[both].to_numpy())
    return {
        "first": float(before[both].mean()),
        "second": float(after[both].mean()),
        "difference": float(change.mean()),
        "interval": ends and list(ends),
        "significant": bool(ends and (ends[0] > 0 or ends[1] < 0)),
    }


def _set_up(run: Run) -> list[Any]:
    return [*(run.summary.get(key) for key in SET_UP), run.settings]


def _conditions(run: Run) -> dict[str, Any]:
    return run.settings | {key: run.summary[key] for key in ("parameters", "deadline")}


def _label(runs: list[Run]) -> str:
    unseeded = replace(runs[0], summary=runs[0].summary | {"seed": 0})
    return runs[0].label if len(runs) == 1 else f"{unseeded.label}, {len(runs)} seeds"


def _differing(ours: dict[str, Any], theirs: dict[str, Any], prefix: str = "") -> Iterator[str]:
    """The settings that both have, with different values."""
    for key in (key for key in ours if key in theirs and ours[key] != theirs[key]):
        if isinstance(ours[key], dict) and isinstance(theirs[key], dict):
            yield from _differing(ours[key], theirs[key], f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}: {ours[key]} and {theirs[key]}"
