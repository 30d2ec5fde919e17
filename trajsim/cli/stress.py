"""The command `trajsim stress`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import trajsim
from trajsim.cli import options
from trajsim.cli.output import Result, report
from trajsim.evaluation.formatting import source


@options.shared(*options.SHARED, without=["keep", "deadline"])
def stress(
    scenario: options.Scenario,
    agent: options.Agent = "mppi",
    changes: options.Parameters = None,
    episode: options.Episodes = None,
    seed: options.Seed = 0,
    budget: Annotated[int, Option(help="Changed episodes to try.")] = 1000,
    search: Annotated[str, Option(help="guided, or random as a yardstick.")] = "guided",
    out: Annotated[Path, Option(help="The suite file to write.")] = Path("failures.suite"),
    json: options.Json = False,
    **given: Any,
) -> None:
    """Search small changes to episodes for failures that could have been avoided."""

    def work() -> Result:
        own: dict[str, Any] = {
            "agent": agent,
            "seed": seed,
            "budget": budget,
            "search": search,
            "out": out,
        }
        own |= options.with_episodes(given, episode) | {"parameters": options.one_setting(changes)}
        findings = trajsim.stress(scenario, **own, progress=True)
        return findings.summary | {"failures": findings.failures.to_dict("records")}

    def show(result: Result) -> None:
        print("{scenario}: agent {agent}, predictor {predictor}".format(**result))
        print(source(result))
        print(f"It passes {result['passed_unchanged']} of {result['episodes']} episodes unchanged.")
        print(f"Of {result['tried']} changes to those, it fails {result['failed']}.")
        if not result["finished"]:
            print("The search was cut short; add --resume to go on.")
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
        # The suite file has its own data and split.
        same = set(options.SIMULATED) - {"data", "split", "suite", "device", "compile"}
        command += options.as_flags({name: given[name] for name in given if name in same})
        command += [word for change in changes or () for word in ("--set", change)]
        command += ["--seed", str(seed)] * bool(seed)
        print(f"  {shlex.join(command)} --out runs/stressed")

    report(work, json, show)
