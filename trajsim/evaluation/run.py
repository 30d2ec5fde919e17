"""A finished evaluation, in memory and as a folder. docs/formats.md describes the files."""

import json
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow

from trajsim.errors import InputError
from trajsim.files import is_vacant, replacing

FORMAT = 1
HEADER = "run.json"
SECTIONS = ("summary", "settings", "versions", "layouts", "files")
TABLES = ("episodes", "steps", "forecasts", "plans", "traffic")


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    summary: dict[str, Any]  # what was run, on which data, and the metrics with their intervals
    settings: dict[str, Any]  # the scenario's full description
    versions: dict[str, str]
    layouts: list[dict[str, str]]  # shapes by name, as hexadecimal WKB
    episodes: pd.DataFrame  # a row an episode
    steps: pd.DataFrame  # a row for each step of each episode
    forecasts: pd.DataFrame  # of failed episodes: a row a forecast
    plans: pd.DataFrame  # of failed episodes: a row a step
    traffic: pd.DataFrame  # the other agents, so that playback needs no dataset
    files: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each file of the data

    def __repr__(self) -> str:
        keys = ("scenario", "data", "agent", "predictor", "episodes", "success_rate")
        return f"Run({', '.join(f'{key}={self.summary[key]!r}' for key in keys)})"

    def save(self, folder: str | Path) -> None:
        """The folder appears whole or not at all, and one that holds anything is never touched."""
        folder = check_vacant(folder)
        header = {"format": FORMAT, **{name: getattr(self, name) for name in SECTIONS}}
        text = json.dumps(header, indent=2, allow_nan=False)
        with replacing(folder) as partial:
            partial.mkdir()
            (partial / HEADER).write_text(text + "\n", encoding="utf-8")
            for name in TABLES:
                getattr(self, name).to_parquet(partial / f"{name}.parquet", compression="zstd")

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        folder = Path(folder).expanduser()
        try:
            header = {"files": {}} | json.loads(Path(folder, HEADER).read_text(encoding="utf-8"))
            if header["format"] == FORMAT:
                tables = {name: pd.read_parquet(Path(folder, f"{name}.parquet")) for name in TABLES}
                return cls(**{name: header[name] for name in SECTIONS}, **tables)
        except (OSError, ValueError, KeyError, TypeError, pyarrow.ArrowException) as error:
            raise InputError(f"{folder} is not a trajsim run, or is damaged: {error}") from error
        raise InputError(
            f"{folder} has format {header['format']}; this trajsim reads {FORMAT}, so upgrade it"
        )


def check_vacant(folder: str | Path) -> Path:
    """Make sure, before any work is done, that a run can be saved here."""
    folder = Path(folder).expanduser().resolve()
    if not is_vacant(folder):
        raise InputError(
            f"{folder} already exists; choose another place for this run, or remove it"
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder.parent).close()
    return folder
