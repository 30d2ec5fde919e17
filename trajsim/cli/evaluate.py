"""`trajsim evaluate`"""

from pathlib import Path
from typing import Annotated

from typer import Option

import trajsim
from trajsim.cli import options
from trajsim.cli.output import Result, interval, number, percent, print_table, report, source


def evaluate(
    scenario: options.Scenario,
    data: options.Data = "demo",
    agent: options.Agent = "mppi",
    predictor: options.Predictor = "joint",
    traffic: options.Traffic = "replay",
    split: options.Split = "test",
    suite: options.Suite = "hard",
    episodes: options.Episodes = None,
    seed: options.Seed = 0,
    out: Annotated[Path | None, Option(help="Save the run in this new folder.")] = None,
    neighbours: Annotated[int | None, Option(help="How many others the robot sees; 16.")] = None,
    samples: options.Samples = None,
    forecast_every: Annotated[int | None, Option(help="Steps between forecasts; 2.")] = None,
    batch: Annotated[int | None, Option(help="Episodes run at once; 50, or 500 on a GPU.")] = None,
    device: options.Device = None,
    compile: options.Compile = None,
    json: options.Json = False,
) -> None:
    """Steer a robot through a suite of episodes, and measure how it does."""
    arguments = {name: value for name, value in locals().items() if name != "json"}
    report(lambda: trajsim.evaluate(**arguments, progress=True).summary, json, _show)
    if out and not json:
        print(f"Saved in {out}")


def _show(summary: Result) -> None:
    from trajsim.evaluation.summary import MEANS, RATES

    print(f"{summary['scenario']}: agent {summary['agent']}, predictor {summary['predictor']}")
    print(source(summary))
    print(
        f"Suite {summary['suite']}: {summary['episodes']} episodes "
        f"({summary['replace_episodes']} replace an agent) from {summary['stretches']} stretches"
    )
    ends = summary["intervals"]
    rows = [
        (title, percent(summary[key]), interval(ends[key], percent)) for key, title in RATES.items()
    ]
    if summary["agent"] == "recorded":
        rows.insert(1, ("  where it replaces itself", percent(summary["replace_success_rate"]), ""))
    rows += [
        (f"{title} ({unit})", number(summary[key]), interval(ends[key]))
        for key, (title, unit) in MEANS.items()
        if summary[key] is not None
    ]
    for part in ("planner", "predictor"):
        if (time := summary[f"{part}_ms_per_step"]) is not None:
            rows.append((f"{part.capitalize()} time a step (ms)", number(time), ""))
    print_table(("", "Mean", "95% interval"), rows)
