"""`trajsim stress`"""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

import trajsim
from trajsim.cli import options
from trajsim.cli.output import Result, report
from trajsim.evaluation.wording import source


def stress(
    scenario: options.Scenario,
    data: options.Data = "demo",
    agent: options.Agent = "mppi",
    predictor: options.Predictor = "joint",
    traffic: options.Traffic = "replay",
    seed: options.Seed = 0,
    split: options.Split = "test",
    suite: Annotated[str, Option(help="The episodes to change: hard, all or mix.")] = "hard",
    episodes: options.Episodes = None,
    sensing: options.Sensing = None,
    budget: Annotated[int, Option(help="Changed episodes to try.")] = 1000,
    search: Annotated[str, Option(help="guided, or random as a yardstick.")] = "guided",
    out: Annotated[Path, Option(help="The suite file to write.")] = Path("failures.suite"),
    overwrite: options.Overwrite = False,
    neighbours: options.Neighbours = None,
    samples: options.Samples = None,
    forecast_every: options.ForecastEvery = None,
    batch: options.Batch = None,
    device: options.Device = None,
    compile: options.Compile = None,
    workers: options.Workers = None,
    cluster: options.Cluster = None,
    json: options.Json = False,
) -> None:
    """Search small changes to episodes for failures that could have been avoided."""
    arguments = {name: value for name, value in locals().items() if name != "json"}
    arguments["sensing"] = options.parse_changes(sensing)

    def work() -> Result:
        findings = trajsim.stress(**arguments, progress=True)
        return findings.summary | {"failures": findings.failures.to_dict("records")}

    def show(result: Result) -> None:
        print(f"{result['scenario']}: agent {agent}, predictor {predictor}\n{source(result)}")
        print(f"It passes {result['passed_unchanged']} of {result['episodes']} episodes unchanged.")
        print(f"Of {result['tried']} changes to those, it fails {result['failed']}.")
        if not result["out"]:
            why = "mppi with oracle passes none of those" if result["failed"] else "None failed"
            print(f"{why}, so nothing was saved{f'; {out} is as it was' * out.exists()}.")
            return
        kinds = ", ".join(f"{count} {outcome}" for outcome, count in result["outcomes"].items())
        print(
            f"Kept {result['found']} that differ and that mppi with oracle passes ({kinds}), "
            f"from {result['found_from_episodes']} episodes. Run them with:"
        )
        command = ["trajsim", "evaluate", scenario, "--suite", str(out), "--agent", agent]
        usual: dict[str, object] = {"predictor": "joint", "traffic": "replay", "seed": 0}
        usual |= dict.fromkeys(("neighbours", "samples", "forecast_every"))
        for name, default in usual.items():
            command += [f"--{name.replace('_', '-')}", str(arguments[name])] * (
                arguments[name] != default
            )
        command += [part for change in sensing or () for part in ("--sensing", change)]
        print(f"  {shlex.join(command)} --out runs/stressed")

    report(work, json, show)
