"""The command `trajsim realism`."""

from typing import Annotated, Any

from typer import Argument, Option

import trajsim
from trajsim._util.errors import check_unused
from trajsim.cli import options
from trajsim.cli.output import Result, print_table, report
from trajsim.evaluation.formatting import interval, number, percent, source

TITLES = {
    "path_error": "Path error (m)",
    "passing_distance": "Passing distance (m)",
    "reaction_time": "Reaction begins (s before)",
    "speed": "Speed (m/s)",
    "acceleration": "Acceleration (m/s²)",
    "contact": "Touches the robot",
    "bystander_contact": "Time touching another",
    "off_map": "Time off the map",
}
SHARES = ("contact", "bystander_contact", "off_map")


@options.shared("traffic", "split", several=["traffic"])
def realism(
    recordings: Annotated[
        str, Argument(help="encounters, or a scenario.", show_default=False, metavar="SOURCE")
    ],
    data: options.BenchmarkData = None,
    draws: Annotated[
        int | None, Option(help="Of people, for each encounter.  [default: 4]")
    ] = None,
    seed: Annotated[int | None, Option(help="For those draws.  [default: 0]")] = None,
    fit: Annotated[
        bool,
        Option("--fit", help="Print `reactive`'s traits, fitted on train, for a scenario file."),
    ] = False,
    json: options.Json = False,
    **given: Any,
) -> None:
    """Hold traffic models, by default reactive, against what real agents did in encounters."""
    given |= {
        name: value for name, value in (("draws", draws), ("seed", seed)) if value is not None
    }
    if fit:
        check_unused(given, "with --fit")
        report(lambda: _fit(recordings, data), json, _show_traits)
    else:
        report(lambda: trajsim.realism(recordings, data=data, **given, progress=True), json, _show)


def _fit(recordings: str, data: str | None) -> Result:
    from trajsim._util.progress import progress_bar
    from trajsim.evaluation.realism import encounters, fitting
    from trajsim.traffic.reactive import Reactive

    with progress_bar("fitting", None):
        return fitting.fit(Reactive, encounters.Source.load(recordings, data))


def _show_traits(traits: Result) -> None:
    import tomli_w

    print(tomli_w.dumps({"reactions": {"yielding": traits}}), end="")


def _show(result: Result) -> None:
    rows, classes = result["rows"], (f"{count} {name}" for name, count in result["classes"].items())
    print("{source}: {encounters} encounters from {stretches} stretches".format(**result), end="")
    print(f" ({', '.join(classes)})\n{source(result)}")
    lines = []
    for key, title in TITLES.items():
        style = percent if key in SHARES else number
        lines.append([title, *(style(row[key]) for row in rows.values())])
        lines.append(["  95%", *(interval(row["intervals"][key], style) for row in rows.values())])
    print_table(["", *rows], lines)
    for name, row in rows.items():
        for other, each in row.get("path_error_against", {}).items():
            change = f"{each['difference']:+.3f} m ({interval(each['interval'])})"
            print(f"Path error of {name}, less that of {other}: {change}")
