"""The commands `trajsim compare` and `trajsim report`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import trajsim
from trajsim._util.errors import check_unused
from trajsim.cli import options
from trajsim.cli.output import Result, print_table, report
from trajsim.evaluation.formatting import difference_rows, source, verdict
from trajsim.evaluation.metrics.names import HEADLINES

SHOWN = 5  # flipped episodes of each kind


def compare(
    first: Annotated[Path, Argument(help="A saved run, or a grid of seeds: the old one.")],
    second: Annotated[
        Path | None, Argument(help="The new one. With none, the grid is ranked.")
    ] = None,
    by: Annotated[
        str | None, Option(help="Also by a tag: site, encounter, density or class_met.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Compare two runs on the same episodes: differences, intervals, and episodes that flipped."""
    if second is None:
        check_unused({"by": by}, "on one grid; name two of its runs")
        report(lambda: {"ranking": trajsim.rank(first)}, json, _show_ranking)
        return

    def show(result: Result) -> None:
        from trajsim.evaluation.runs.run import HEADER

        print(f"{result['scenario']}: A is {result['first']}; B is {result['second']}")
        print(source(result))
        print(f"{result['episodes']} episodes from {result['stretches']} stretches")
        for setting in result["different_settings"]:
            print(f"They differ in {setting}")
        print_table(("", "A", "B", "B - A", "95% interval"), difference_rows(result))
        if by:
            rows = (
                (f"{value}, {group['episodes']} episodes" * (not place), *row)
                for value, group in result["groups"].items()
                for place, row in enumerate(difference_rows(group))
            )
            print_table((by, "", "A", "B", "B - A", "95% interval"), rows)
        print(verdict(result))
        for kind, words in (("broken", "did worse"), ("fixed", "did better")):
            print(f"B {words} on {len(result[kind])} episode(s){':' * bool(result[kind])}")
            for episode in result[kind][:SHOWN]:
                print(f"  {episode}")
            if len(result[kind]) > SHOWN:
                print("  ... --json lists them all")
        flipped = result["broken"] + result["fixed"]
        if flipped and (first / HEADER).exists() and (second / HEADER).exists():
            watch = ["trajsim", "play", str(first), str(second), "--episode", flipped[0]]
            print(f"Watch one: {shlex.join(watch)}")

    report(lambda: trajsim.compare(first, second, by).summary, json, show)


def _show_ranking(result: Result) -> None:
    rows = []
    for place, each in enumerate(result["ranking"]):
        shown = {name: each["metrics"][name] for name in HEADLINES if name in each["metrics"]}
        (_, _, clean, change, ends), *_, success = difference_rows({"metrics": shown})
        rows.append((each["label"], clean, success[2], *((change, ends) if place else ("", ""))))
    print_table(("", "Clean", "Success", "Clean, less the best's", "95% interval"), rows)


def write_report(
    runs: Annotated[list[Path], Argument(help="Saved runs or grids, all on one suite.")],
    out: Annotated[Path, Option("--out", "-o", help="The file to write.")] = Path("report.html"),
) -> None:
    """Write one HTML file: scorecard, outcomes, slices, and episodes to sort, filter and play."""
    trajsim.report(runs, out, progress=True)
    print(f"Wrote {out}")
