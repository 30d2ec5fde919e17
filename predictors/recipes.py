"""Each model's default training settings."""

import tomllib
from pathlib import Path
from typing import Any


def recipe(model: str, benchmark: str) -> dict[str, Any]:
    """Settings for the benchmark override the model's general ones."""
    text = Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
    table = tomllib.loads(text).get(model, {})
    inherited = recipe(table.pop("like"), benchmark) if "like" in table else {}
    general = {key: value for key, value in table.items() if not isinstance(value, dict)}
    return inherited | general | table.get(benchmark, {})
