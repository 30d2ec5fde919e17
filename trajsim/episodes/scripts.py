"""Reading Scripts, from a TOML file or from Python, and spelling out their Sweeps."""

import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from pydantic_core import to_jsonable_python

from trajsim._util.errors import InputError, check_format
from trajsim._util.validation import Checked, parse
from trajsim.datatypes.script import Script

FORMAT = 1
MOST_EPISODES = 2000


@dataclass(frozen=True)
class _File(Checked):
    episode: Annotated[list[Script], Field(min_length=1)]
    format: Literal[1] = 1


def is_scripted(suite: object) -> bool:
    """Whether the option `suite` is a Script, a list of them, or a TOML file of them."""
    if isinstance(suite, str | Path):
        return Path(suite).suffix.lower() == ".toml"
    return isinstance(suite, Script | list | tuple)


def read_scripts(suite: str | Path | Script | Sequence[Script]) -> list[Script]:
    """The checked Scripts of a file, or of objects."""
    if not isinstance(suite, str | Path):
        scripts = [suite] if isinstance(suite, Script) else suite
        return parse(
            _File, {"episode": to_jsonable_python(scripts, fallback=_plain)}, "suite"
        ).episode
    try:
        table = tomllib.loads(Path(suite).expanduser().read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {suite}: {error}") from None
    check_format(suite, table.get("format", FORMAT), FORMAT)
    return parse(_File, table, suite).episode


def spelled_out(scripts: Sequence[Script]) -> list[tuple[str, Script]]:
    """An id and a Script with no Sweep, for each combination of each one's Sweeps."""
    if len({script.name for script in scripts}) < len(scripts):
        raise InputError("each episode of a suite needs a name of its own")
    trees = [to_jsonable_python(script) for script in scripts]
    sweeps = [list(_sweeps(tree, [])) for tree in trees]
    count = sum(prod(len(values) for *_, values in each) for each in sweeps)
    if count > MOST_EPISODES:
        raise InputError(f"these sweeps give {count:,} episodes; at most {MOST_EPISODES:,} fit")
    found = []
    for script, tree, swept in zip(scripts, trees, sweeps, strict=True):
        for chosen in product(*(values for *_, values in swept)):
            for (parent, keys, _), value in zip(swept, chosen, strict=True):
                parent[keys[-1]] = value
            words = [
                f"{'.'.join(map(str, k))}:{v:g}" for (_, k, _), v in zip(swept, chosen, strict=True)
            ]
            id = "/".join([script.name, *words])
            found.append((id, parse(Script, tree, id)))
    return found


def _sweeps(node: Any, keys: list[Any]) -> Iterator[tuple[Any, list[Any], list[float]]]:
    """For each Sweep in a tree of plain values: what holds it, the keys to it, and its values."""
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(child, dict) and "low" in child:
            values = np.linspace(child["low"], child["high"], child["steps"])
            yield node, [*keys, key], list(dict.fromkeys(float(f"{v:.6g}") for v in values))
        elif isinstance(child, dict | list):
            yield from _sweeps(child, [*keys, key])


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise InputError(f"a suite is made of trajsim.Script objects and numbers, not {value!r}")
    return value.tolist()
