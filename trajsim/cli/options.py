"""Options that mean the same in every command."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from trajsim.errors import InputError
from trajsim.registry import AGENTS, PREDICTORS, SCENARIOS

_OWN = "module:Name or file.py:Name"
_AGENTS = f"{', '.join(AGENTS)}, a checkpoint, {_OWN}"
_PREDICTORS = f"none, {', '.join(PREDICTORS)}, a checkpoint, {_OWN}"
_TRAFFIC = "replay, reactive (the others give way), or learned (a predictor drives them)"
_SEED = "For all sampling. Suites do not depend on it."

Scenario = Annotated[
    str, Argument(help=f"{', '.join(SCENARIOS)}, or a scenario file.", show_default=False)
]
Benchmark = Annotated[
    str,
    Argument(
        help="trajair, nba-plays, trajnet-sdd, sdd-roundabout, eth-ucy or pedestrians; or a "
        "scenario, for the windows that its loop shows.",
        show_default=False,
    ),
]
Data = Annotated[
    str, Option(help="demo, a dataset's name, or a path. A scenario file has its own.")
]
BenchmarkData = Annotated[
    str | None, Option(help="A folder of other recordings; for a scenario, demo too.")
]
Split = Annotated[str, Option(help="test, val or train.")]
SuiteSplit = Annotated[
    str | None, Option(help="test, val or train.  [default: test, or a suite file's own]")
]
Suite = Annotated[
    str, Option(help="hard (a blind robot collides), all, mix (both), or a file from stress.")
]
Agent = Annotated[str, Option(help=f"{_AGENTS}.")]
Predictor = Annotated[str, Option(help=f"{_PREDICTORS}.")]
Traffic = Annotated[str, Option(help=f"{_TRAFFIC}.")]
Agents = Annotated[list[str] | None, Option(help=f"{_AGENTS}.  [default: mppi]")]
Predictors = Annotated[list[str] | None, Option(help=f"{_PREDICTORS}.  [default: joint]")]
Traffics = Annotated[list[str] | None, Option(help=f"{_TRAFFIC}.  [default: replay]")]
Seeds = Annotated[list[str] | None, Option(help=f"{_SEED}  [default: 0]", metavar="INTEGER")]
Sensing = Annotated[
    list[str] | None,
    Option(metavar="NAME=VALUE", help="range (m), noise (m), dropout (0 to 1), latency (s)."),
]
Neighbours = Annotated[int | None, Option(help="How many others the robot sees; 16.")]
ForecastEvery = Annotated[int | None, Option(help="Steps between forecasts; 2.")]
Batch = Annotated[int | None, Option(help="Episodes run at once; 50, or 500 on a GPU.")]
Workers = Annotated[int | None, Option(help="Share the work among so many processes.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is in --out.")]
Episodes = Annotated[int | None, Option(help="Only the first so many of the suite.")]
Samples = Annotated[
    int | None, Option(help="Futures in a forecast: 6 in a loop, 20 in a benchmark.")
]
Seed = Annotated[int, Option(help=_SEED)]
Device = Annotated[str | None, Option(help="cpu or cuda; by default the best at hand.")]
Compile = Annotated[bool | None, Option(help="By default, where it pays.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
TrainingFolder = Annotated[Path, Option(help="The folder to train into.", show_default=False)]
Resume = Annotated[bool, Option("--resume", help="Go on with what was begun in --out.")]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Change a setting; may be repeated."),
]


def parse_changes(changes: Sequence[str] | None) -> dict[str, Any]:
    settings = {}
    for change in (part for each in changes or () for part in re.split(r",\s*(?=\w+=)", each)):
        name, equals, text = change.partition("=")
        if not equals:
            raise InputError(f"expected NAME=VALUE, not {change!r}")
        try:
            settings[name] = json.loads(text)
        except ValueError:
            settings[name] = text
    return settings


def parse_several(name: str, given: Sequence[str] | None) -> list[Any]:
    """Values of an option that may be repeated, or hold commas unless they are part of a path."""
    values: list[Any] = []
    for text in given or ():
        file, _, member = text.rpartition(":")
        is_path = Path(text).exists() or (Path(file).is_file() and member.isidentifier())
        values += [text] if is_path else [part.strip() for part in text.split(",")]
    return [int(v) if name == "seed" and v.isdecimal() else v for v in dict.fromkeys(values)]
