"""The command `trajsim data import`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from trajsim._util.errors import InputError
from trajsim.cli import options
from trajsim.cli.output import Result, print_table, report
from trajsim.config.registry import SCENARIO_FILE
from trajsim.evaluation.formatting import number

Text = str | None
Number = float | None


def import_tracks(
    files: Annotated[
        list[Path],
        Argument(help="CSV, TSV, text, Parquet or TrajNet++; each is a scene of one site."),
    ],
    out: Annotated[Path | None, Option(help="A new folder; by default the file's name.")] = None,
    columns: Annotated[
        Text, Option(help="All in order: frame,id,x,y. Or some, by name or number: id=tag,x=3.")
    ] = None,
    rate: Annotated[Number, Option(help="Frame numbers that pass in a second.")] = None,
    time_unit: Annotated[Text, Option(help="s, ms, us, ns or days.")] = None,
    time_format: Annotated[Text, Option(help="For unclear dates: '%d/%m/%Y %H:%M:%S'.")] = None,
    unit: Annotated[Text, Option(help="Of x and y: m, cm, mm, ft, km or px.")] = None,
    scale: Annotated[Number, Option(help="Metres a pixel.")] = None,
    altitude_unit: Annotated[Text, Option(help="m, ft or km.")] = None,
    decimal: Annotated[Text, Option(help="point or comma, where 1,234 could be either.")] = None,
    kind: Annotated[
        Text, Option("--class", help="Everyone's: pedestrian, biker, car, aircraft or any other.")
    ] = None,
    classes_from: Annotated[Path | None, Option(help="A table of ids and classes.")] = None,
    around: Annotated[Text, Option(metavar="LAT,LON,KM", help="Keep only this area.")] = None,
    max_gap: Annotated[Number, Option(help="Seconds with no row that end a track.")] = None,
    skip_missing: Annotated[
        bool, Option("--skip-missing", help="Leave out rows with no position.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Turn your own tracks into a scenario. It asks for what the file does not say."""
    given = {key: value for key, value in locals().items() if key not in ("files", "out", "json")}
    given |= {"columns": _parse_columns(columns), "around": around and around.split(",")}
    folder = out or Path(files[0].name.lstrip(".").partition(".")[0])

    def work() -> Result:
        from trajsim._util.validation import parse
        from trajsim.data.importing.create import import_files
        from trajsim.data.importing.options import ImportOptions

        tracks = import_files(files, folder, parse(ImportOptions, given, "options"))
        header = tracks.header
        return {
            "scenario": str(folder / SCENARIO_FILE),
            "columns": header.columns,
            "unit": header.coordinates.unit,
            **tracks.summary(),
            "cleaning": header.cleaning,
            "files": header.files,
        }

    report(work, json, _show)


def _parse_columns(text: str | None) -> list[str] | dict[str, str]:
    entries = [entry.partition("=") for entry in text.split(",")] if text else []
    if not any(equals for _, equals, _ in entries):
        return [name for name, _, _ in entries]
    roles = {role.strip().lower(): name for role, equals, name in entries if equals}
    if len(roles) < len(entries):
        raise InputError("--columns takes either names in order, or ROLE=COLUMN once for each role")
    return roles


def _show(result: Result) -> None:
    from trajsim.data.readers.sdd import CLASSES

    read = ", ".join(f"{role} from {title!r}" for role, title in result["columns"].items())
    print(f"Read {read}; positions in {result['unit']}.")
    print(f"{result['rows']:,} rows, {number(result['minutes'])} minutes")
    print_table(
        ("Class", "Tracks", "Median speed (m/s)"),
        (
            (name, f"{each['tracks']:,}", number(each["median_speed"]))
            for name, each in result["classes"].items()
        ),
    )
    for what, count in result["cleaning"].items():
        print(f"{what.capitalize()}: {count:,}")
    scenario = shlex.quote(result["scenario"])
    # The shipped model that knows no map knows only these classes.
    predictor = "" if set(result["classes"]) <= set(CLASSES) else " --predictor constant-velocity"
    print(f"Wrote {result['scenario']}, which you can edit. Next:")
    print(f"  trajsim data info {scenario} --picture tracks.png")
    print(f"  trajsim evaluate {scenario}{predictor}")
