"""The command `trajsim data import`."""

import re
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from trajsim._util.errors import InputError
from trajsim.cli import options
from trajsim.cli.output import Result, print_table, report
from trajsim.config.registry import SCENARIO_FILE
from trajsim.evaluation.formatting import number

COUNTED_UP_TO = 500_000  # rows; counting the episodes of more would outlast their import
UNTITLED = r"column \d+"
Text = str | None
Number = float | None


def import_tracks(
    files: Annotated[
        list[Path],
        Argument(help="Delimited text, Parquet, Excel, JSON, GPX or TrajNet++, of one site."),
    ],
    out: Annotated[Path | None, Option(help="A new folder; by default the file's name.")] = None,
    columns: Annotated[
        Text, Option(help="All in order: frame,id,x,y. Or some, by name or number: id=tag,x=3.")
    ] = None,
    rate: Annotated[Number, Option(help="Frame numbers that pass in a second.")] = None,
    time_unit: Annotated[Text, Option(help="s, ms, us, ns or days.")] = None,
    time_format: Annotated[Text, Option(help="For unclear dates: '%d/%m/%Y %H:%M:%S'.")] = None,
    time_zone: Annotated[Text, Option(help="Of times that state none: Europe/Berlin.")] = None,
    unit: Annotated[Text, Option(help="Of x and y: m, cm, mm, ft, yd, km or px.")] = None,
    scale: Annotated[Text, Option(help="Metres a pixel; with commas, one for each file.")] = None,
    altitude_unit: Annotated[Text, Option(help="m, ft or km.")] = None,
    decimal: Annotated[Text, Option(help="point or comma, where 1,234 could be either.")] = None,
    kind: Annotated[
        Text, Option("--class", help="Everyone's: pedestrian, biker, car, aircraft or any other.")
    ] = None,
    class_as: Annotated[
        list[str] | None, Option(metavar="LABEL=CLASS", help="Take a label for a class.")
    ] = None,
    classes_from: Annotated[Path | None, Option(help="A table of ids and classes.")] = None,
    around: Annotated[Text, Option(metavar="LAT,LON,KM", help="Keep only this area.")] = None,
    max_gap: Annotated[Number, Option(help="Seconds with no row that end a track.")] = None,
    skip_missing: Annotated[
        bool, Option("--skip-missing", help="Leave out rows with no position or no id.")
    ] = False,
    duplicates: Annotated[
        Text, Option(help="Of an agent in two places at once, keep the first or last.")
    ] = None,
    together: Annotated[
        bool, Option("--together", help="The files are one recording, not a scene each.")
    ] = False,
    sheet: Annotated[Text, Option(help="Which of a spreadsheet's.")] = None,
    map: Annotated[Path | None, Option(help="Lanelet2's .osm, ROS's map.yaml, or GeoJSON.")] = None,
    map_origin: Annotated[Text, Option(metavar="LAT,LON", help="Of the tracks' (0, 0).")] = None,
    photo: Annotated[
        Path | None, Option(help="A picture from above, to draw behind the site.")
    ] = None,
    photo_at: Annotated[
        Text, Option(metavar="X,Y,SCALE", help="Its top left corner, and metres a pixel.")
    ] = None,
    json: options.Json = False,
) -> None:
    """Turn your own tracks into a scenario. It asks for what the file does not say."""
    given = {key: value for key, value in locals().items() if key not in ("files", "out", "json")}
    given |= {
        key: given[key] and given[key].split(",") for key in ("around", "map_origin", "photo_at")
    }
    given |= {
        "columns": _parse_columns(columns),
        "scale": scale.split(",") if scale and "," in scale else scale,
    }
    pairs = (each.rpartition("=") for text in class_as or () for each in text.split(","))
    given["class_as"] = {label or name: name * bool(equals) for label, equals, name in pairs}
    site = {key: given.pop(key) for key in ("map", "map_origin", "photo", "photo_at")}
    folder = out or Path(files[0].name.lstrip(".").partition(".")[0])

    def work() -> Result:
        from trajsim._util.validation import parse
        from trajsim.data.importing.create import import_files
        from trajsim.data.importing.imported import GROUND_STEP
        from trajsim.data.importing.options import ImportOptions, SiteOptions
        from trajsim.data.readers.sdd import CLASSES

        chosen = parse(ImportOptions, given, "options"), parse(SiteOptions, site, "options")
        tracks = import_files(files, folder, *chosen)
        header = tracks.header
        return {
            "scenario": str(folder / SCENARIO_FILE),
            "columns": header.columns,
            "unit": header.coordinates.unit,
            **tracks.summary(),
            "cleaning": header.cleaning,
            "files": header.files,
            "hints": [*tracks.hints],
            "forecasts": set(header.classes) <= set(CLASSES) and tracks.step == GROUND_STEP,
        } | _episodes(folder, len(tracks.samples))

    report(work, json, _show)


def _episodes(folder: Path, rows: int) -> Result:
    """How many the new site gives, or why it gives none."""
    if rows > COUNTED_UP_TO:
        return {"episodes": None}
    from trajsim.episodes.mined import count_episodes

    try:
        return {"episodes": count_episodes(folder / SCENARIO_FILE)}
    except InputError as error:
        return {"episodes": {"all": 0, "hard": 0}, "dead_end": str(error)}


def _parse_columns(text: str | None) -> list[str] | dict[str, str]:
    entries = [entry.partition("=") for entry in text.split(",")] if text else []
    if not any(equals for _, equals, _ in entries):
        return [name for name, _, _ in entries]
    roles = {role.strip().lower(): name for role, equals, name in entries if equals}
    if len(roles) < len(entries):
        raise InputError("--columns takes either names in order, or ROLE=COLUMN once for each role")
    return roles


def _show(result: Result) -> None:
    read = ", ".join(
        f"{role} from {title if re.fullmatch(UNTITLED, title) else repr(title)}"
        for role, title in result["columns"].items()
    )
    minutes = number(result["minutes"])
    print(f"Read {read}; positions in {result['unit']}.")
    print(f"{result['rows']:,} rows, {minutes} minutes, {result['scenes']:,} scene(s)")
    print_table(
        ("Class", "Tracks", "Median speed (m/s)"),
        (
            (name, f"{each['tracks']:,}", number(each["median_speed"]))
            for name, each in result["classes"].items()
        ),
    )
    for what, count in result["cleaning"].items():
        print(f"{what.capitalize()}: {count:,}")
    for hint in result["hints"]:
        print(hint)
    scenario, episodes = shlex.quote(result["scenario"]), result["episodes"]
    print(f"Wrote {result['scenario']}, which you can edit. Next:")
    print(f"  trajsim data info {scenario} --picture tracks.png")
    if episodes and not episodes["all"]:
        cause = "no track in it is long enough for [routes], on the map, and fit for the robot"
        print(f"Its test split gives NO episode: {result.get('dead_end', cause)}.")
        return
    flags = " --predictor constant-velocity" * (not result["forecasts"])
    flags += " --suite all" * bool(episodes and not episodes["hard"])
    print(f"  trajsim evaluate {scenario}{flags}")
    if episodes:
        hard = f"up to {episodes['hard']:,}" if episodes["hard"] else "no"
        print(f"Its test split gives {episodes['all']:,} episodes in all, and {hard} hard.")
    else:
        print("It is too large to count its episodes now; evaluate says how many there are.")
