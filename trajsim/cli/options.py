"""Options that mean the same in every command."""

import functools
import inspect
import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import Field
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from trajsim._util.errors import InputError
from trajsim.config.options import OWN_CODE, Options, RunOptions, declared
from trajsim.config.registry import AGENTS, SCENARIOS

SHARED = declared(Options, RunOptions, without=["progress"])
SIMULATED = list(declared(Options))
_AGENTS = f"{', '.join(AGENTS)}, a checkpoint, cmd:PROGRAM, {OWN_CODE}."
_SEED = "For all sampling. Suites do not depend on it."

Scenario = Annotated[
    str, Argument(help=f"{', '.join(SCENARIOS)}, a scenario file, {OWN_CODE}.", show_default=False)
]
Benchmark = Annotated[
    str,
    Argument(
        help="trajair, nba-plays, trajnet-sdd, sdd-roundabout, eth-ucy, ground or pedestrians; "
        "or a scenario, for the windows that its loop shows.",
        show_default=False,
    ),
]
BenchmarkData = Annotated[
    str | None, Option(help="A folder of other recordings; for a scenario, demo too.")
]
Agent = Annotated[str, Option(help=_AGENTS)]
Agents = Annotated[list[str] | None, Option(help=f"{_AGENTS}  [default: mppi]")]
Seed = Annotated[int, Option(help=_SEED)]
Seeds = Annotated[list[str] | None, Option(help=f"{_SEED}  [default: 0]", metavar="INTEGER")]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]
TrainingFolder = Annotated[Path, Option(help="The folder to train into.", show_default=False)]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Change a setting; may be repeated."),
]


Parameters = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A parameter of the agent; may be repeated."),
]
Episodes = Annotated[
    list[str] | None, Option(help="Only this episode, by its number or id; may be repeated.")
]


def shared(
    *names: str, without: Collection[str] = (), several: Collection[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Decorate a command so that it has flags for these shared options.

    Its `**given` are then those that the user gave, as Python takes them. The options in `several`
    may have more than one value, and are then lists.
    """
    chosen = {name: SHARED[name] for name in names if name not in without}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        *own, _ = inspect.signature(command).parameters.values()
        parameters = [*own, *(_flag(field, field.name in several) for field in chosen.values())]

        @functools.wraps(command)
        def with_flags(**values: Any) -> None:
            for name, field in chosen.items():
                value = values.pop(name)
                if value not in (None, []) and (value is not False or field.default is None):
                    values[name] = _parsed(name, value)
            command(**values)

        vars(with_flags)["__signature__"] = inspect.Signature(parameters)
        with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_flags

    return decorate


def as_flags(given: Mapping[str, Any]) -> list[str]:
    """The words of a command line that gives these shared options."""
    words = []
    for name, value in given.items():
        if isinstance(value, dict):
            value = ",".join(f"{key}={each}" for key, each in value.items())
        for each in value if isinstance(value, list) else [value]:
            words += [f"--{name.replace('_', '-')}", str(each)]
    return words


def _flag(field: Field[Any], several: bool) -> inspect.Parameter:
    name, text, default = field.name, field.metadata["help"], None
    if isinstance(field.default, str):
        text += f"  [default: {field.default}]"
    kind: Any = str | None
    option = Option(
        help=text, show_default=False, metavar="NAME=VALUE" if name == "sensing" else None
    )
    if field.type is bool:
        kind, option, default = bool, Option(f"--{name}", help=text), False
    elif field.type in (int | None, bool | None, float | None):
        kind = field.type
    elif name == "episodes":
        kind = int | None
    elif several or name in ("sensing", "observation"):
        kind = list[str] | None
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=default, annotation=Annotated[kind, option])


def _parsed(name: str, value: Any) -> Any:
    if name == "sensing":
        return parse_changes(value)
    if name == "robot" and re.match(r"\w+=", value):
        return parse_changes([value])
    if not isinstance(value, list):
        return value
    return parse_several(name, value) if name == "observation" else one_or_several(name, value)


def one_or_several(name: str, given: Sequence[str]) -> Any:
    """A single value as it is, or a list of them, which makes a grid."""
    values = parse_several(name, given)
    return values if len(values) > 1 else values[0]


def parse_changes(changes: Sequence[str] | None) -> dict[str, Any]:
    """A dict from `NAME=VALUE` texts, repeated or with commas. Values are JSON, or else strings."""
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


def parse_sweeps(changes: Sequence[str] | None) -> dict[str, Any]:
    """Like `parse_changes`, but values with commas between them are a list, to be swept.

    A value in brackets is one value, a tuple.
    """
    swept = {}
    for name, value in parse_changes(changes).items():
        values = [value]
        if (
            isinstance(value, str)
            and "," in value
            and not any(f'{name}="' in c for c in changes or ())
        ):
            whole = parse_changes([f"all=[{value}]"])["all"]
            parts = (parse_changes([f"one={part.strip()}"])["one"] for part in value.split(","))
            values = whole if isinstance(whole, list) else list(parts)
        values = [tuple(each) if isinstance(each, list) else each for each in values]
        swept[name] = values if len(values) > 1 else values[0]
    return swept


def one_setting(changes: Sequence[str] | None) -> dict[str, Any]:
    """The parameters of a command that takes one value for each."""
    for name, value in (parameters := parse_sweeps(changes)).items():
        if isinstance(value, list):
            raise InputError(f"--set {name} takes one value here; only evaluate sweeps")
    return parameters


def with_episodes(given: dict[str, Any], chosen: Sequence[str] | None) -> dict[str, Any]:
    """The options, with those of `--episode` as `episodes`."""
    if chosen and "episodes" in given:
        raise InputError("give --episodes or --episode, not both")
    listed = [int(each) if each.isdecimal() else each for each in chosen or ()]
    return given | ({"episodes": listed} if listed else {})


def parse_several(name: str, given: Sequence[str] | None) -> list[Any]:
    """Values of an option that may be repeated, or hold commas unless they are part of a path."""
    values: list[Any] = []
    for text in given or ():
        file, _, member = text.rpartition(":")
        is_path = (
            text.startswith("cmd:")
            or Path(text).exists()
            or (Path(file).is_file() and member.isidentifier())
        )
        values += [text] if is_path else [part.strip() for part in text.split(",")]
    return [int(v) if name == "seed" and v.isdecimal() else v for v in dict.fromkeys(values)]
