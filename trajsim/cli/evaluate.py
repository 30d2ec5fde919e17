"""The command `trajsim evaluate`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

import trajsim
from trajsim.cli import options
from trajsim.cli.output import Result, print_table, report
from trajsim.config.options import OWN_CODE
from trajsim.evaluation.formatting import (
    LATENCIES,
    interval,
    number,
    percent,
    rate_with_interval,
    references,
    source,
)
from trajsim.evaluation.metrics.names import RATES, REALISM, TAGS, titles


@options.shared(*options.SHARED, several=["predictor", "traffic"])
def evaluate(
    scenario: options.Scenario,
    agent: options.Agents = None,
    changes: options.Parameters = None,
    episode: options.Episodes = None,
    seed: options.Seeds = None,
    metric: Annotated[
        list[str] | None, Option(help=f"A Metric or a function of your own: {OWN_CODE}.")
    ] = None,
    by: Annotated[str | None, Option(help=f"Also by a tag: {', '.join(TAGS)}.")] = None,
    out: Annotated[Path | None, Option(help="Save the run, or the grid, in this folder.")] = None,
    require: Annotated[
        list[str] | None, Option(help="Such as 'clean_rate>=0.8'; else the exit status is 1.")
    ] = None,
    baseline: Annotated[
        Path | None, Option(help="A saved run; doing significantly worse exits with 1.")
    ] = None,
    json: options.Json = False,
    **given: Any,
) -> None:
    """Steer a robot through a suite of episodes, and measure how it does.

    Give several agents, predictors, traffic modes, seeds or values of a parameter, with commas, to
    run every combination.
    """
    for name, values in (("agent", agent), ("seed", seed)):
        given |= {name: options.one_or_several(name, values)} if values else {}
    given |= {"out": out, "require": require or (), "baseline": baseline}
    given |= {"metrics": options.parse_several("metric", metric), "by": by}
    given = options.with_episodes(given, episode) | {"parameters": options.parse_sweeps(changes)}

    def work() -> Result:
        try:
            made = trajsim.evaluate(scenario, **given, progress=True)
        except KeyboardInterrupt:
            if out and out.exists():
                print("Finished episodes are kept; add --resume to go on.", file=sys.stderr)
            raise
        if not isinstance(made, list):
            return made.summary
        labels = [run.label for run in made]
        if len(set(labels)) < len(labels):  # files of one name, in different folders
            labels = [
                f"{run.label} ({run.summary['agent']}, {run.summary['predictor']})" for run in made
            ]
        runs = [
            run.summary | {"label": label, "out": out and str(run.folder)}
            for run, label in zip(made, labels, strict=True)
        ]
        return {"runs": runs}

    result = report(work, json, lambda result: (_show_grid if "runs" in result else _show)(result))
    if out and not json:
        print(f"Saved in {out}")
    gates = [gate for run in result.get("runs", [result]) for gate in run.get("gates", ())]
    if not all(gate["passed"] for gate in gates):
        raise Exit(1)


def _show(summary: Result) -> None:
    print("{scenario}: agent {agent}, predictor {predictor}, traffic {traffic}".format(**summary))
    if summary["parameters"]:
        print("Parameters:", ", ".join(f"{k}={v}" for k, v in summary["parameters"].items()))
    _show_suite(summary)
    rows = [
        (title, style(summary[key]), interval(summary["intervals"][key], style))
        for key, title in titles(summary).items()
        for style in [percent if key in RATES else number]
        if summary[key] is not None and (summary[key] or key != "error_rate")
    ]
    if summary["agent"] == "recorded":
        rows.insert(2, ("  where it replaces itself", percent(summary["replace_success_rate"]), ""))
    for part in ("planner", "predictor"):
        if (time := summary[f"{part}_ms_per_step"]) is not None:
            rows.append((f"{part.capitalize()} time a step (ms)", number(time), ""))
    rows += [(words, number(summary[k]), "") for k, words in LATENCIES.items() if summary.get(k)]
    print_table(("", "Mean", "95% interval"), rows)
    print(*references(summary), sep="\n")
    if summary["realism"]:
        rows = [
            ("{} ({})".format(*REALISM[key]), number(both["simulated"]), number(both["recorded"]))
            for key, both in summary["realism"].items()
        ]
        print_table(("Others, while off their recording", "Simulated", "Recorded"), rows)
    _show_groups(summary, "")
    _show_verdicts(summary, "")


def _show_grid(result: Result) -> None:
    runs = result["runs"]
    print(f"{runs[0]['scenario']}: {len(runs)} runs")
    _show_suite(runs[0] | {"looks_ahead": False})
    rows = (
        (
            run["label"] + " (looks ahead)" * run["looks_ahead"],
            percent(run["clean_rate"]),
            interval(run["intervals"]["clean_rate"], percent),
            percent(run["success_rate"]),
            percent((run["blind_floor"] or {}).get("success_rate")),
            percent(run["collision_rate"]),
        )
        for run in runs
    )
    print_table(("", "Clean", "95% interval", "Success", "Blind floor", "Collision"), rows)
    for run in runs:
        _show_groups(run, f"{run['label']}, by ")
        _show_verdicts(run, f"{run['label']}: ")


def _show_suite(summary: Result) -> None:
    print(source(summary))
    if summary["sensing"]:
        print(
            "Sensing:", ", ".join(f"{key} {value:g}" for key, value in summary["sensing"].items())
        )
    print(
        f"Suite {summary['suite']}: {summary['episodes']} episodes "
        f"({summary['replace_episodes']} replace an agent) from {summary['stretches']} stretches"
    )


def _show_groups(summary: Result, prefix: str) -> None:
    if "groups" not in summary:
        return
    rates, own = ("clean_rate", "success_rate", "collision_rate"), summary["own_metrics"]
    rows = (
        (
            value,
            str(group["episodes"]),
            *(rate_with_interval(group, name) for name in rates),
            *(f"{number(group[name])} ({interval(group['intervals'][name])})" for name in own),
        )
        for value, group in summary["groups"].items()
    )
    print_table(
        (prefix + summary["by"], "Episodes", *map(RATES.__getitem__, rates), *own.values()), rows
    )


def _show_verdicts(summary: Result, prefix: str) -> None:
    if summary["first_error"]:
        count = round(summary["error_rate"] * summary["episodes"])
        print(
            f"{prefix}{count} episode(s) ended in an error. The first:\n{summary['first_error']}\n"
        )
    for gate in summary.get("gates", ()):
        verdict = "Passed" if gate["passed"] else "FAILED"
        print(f"{prefix}{verdict}: {gate['gate']} ({number(gate['value'])})")
