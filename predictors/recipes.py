"""The training settings that gave the shipped weights."""

import tomllib
from pathlib import Path
from typing import Any


def recipe(model: str, benchmark: str) -> dict[str, Any]:
    text = Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
    return tomllib.loads(text).get(model, {}).get(benchmark, {})
