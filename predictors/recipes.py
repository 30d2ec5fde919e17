"""Each model's default training settings."""

import tomllib
from pathlib import Path
from typing import Any


def recipe(model: str, *cases: str) -> dict[str, Any]:
    """The model's general settings, overridden by those of each case in turn."""
    text = Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
    table = tomllib.loads(text).get(model, {})
    settings = recipe(table.pop("like"), *cases) if "like" in table else {}
    settings |= {key: value for key, value in table.items() if not isinstance(value, dict)}
    for case in cases:
        settings |= table[case] if isinstance(table.get(case), dict) else {}
    return settings
