"""Options that mean the same in every command."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from trajsim.errors import InputError
from trajsim.registry import AGENTS, PREDICTORS, SCENARIOS

_OWN = "module:Name or file.py:Name"

Scenario = Annotated[
    str, Argument(help=f"{', '.join(SCENARIOS)}, or a scenario file.", show_default=False)
]
Benchmark = Annotated[
    str,
    Argument(
        help="trajair, nba-plays, trajnet-sdd, sdd-roundabout or eth-ucy; or a scenario, for the "
        "windows that its loop shows.",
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
Suite = Annotated[str, Option(help="hard (a blind robot collides), all, or mix (both).")]
Agent = Annotated[str, Option(help=f"{', '.join(AGENTS)}, {_OWN}.")]
Predictor = Annotated[str, Option(help=f"none, {', '.join(PREDICTORS)}, a checkpoint, {_OWN}.")]
Traffic = Annotated[str, Option(help="replay: the others do what they did.")]
Episodes = Annotated[int | None, Option(help="Only the first so many of the suite.")]
Samples = Annotated[
    int | None, Option(help="Futures in a forecast: 6 in a loop, 20 in a benchmark.")
]
Seed = Annotated[int, Option(help="For all sampling. Suites do not depend on it.")]
Device = Annotated[str | None, Option(help="cpu or cuda; by default the best at hand.")]
Compile = Annotated[bool | None, Option(help="By default, where it pays.", show_default=False)]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
TrainingFolder = Annotated[Path, Option(help="The folder to train into.", show_default=False)]
Resume = Annotated[bool, Option("--resume", help="Go on with the training in --out.")]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Change a setting; may be repeated."),
]


def parse_changes(changes: Sequence[str] | None) -> dict[str, Any]:
    settings = {}
    for change in changes or ():
        name, equals, text = change.partition("=")
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, not {change!r}")
        try:
            settings[name] = json.loads(text)
        except ValueError:
            settings[name] = text
    return settings
