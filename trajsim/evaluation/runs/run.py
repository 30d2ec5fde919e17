"""A finished evaluation, in memory and as a folder. docs/formats.md describes the files."""

import io
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd
import pyarrow

from trajsim._util import checksums
from trajsim._util.errors import InputError, printable
from trajsim._util.files import check_vacant, replacing

FORMAT = 4
SCORING = 2  # the version of the rules; runs are compared only under the same
HEADER = "run.json"
UNFINISHED = "unfinished"
SECTIONS = ("summary", "settings", "versions", "layouts", "files")
TABLES = ("episodes", "steps", "forecasts", "plans", "detours", "traffic", "drawings", "latency")
TABLE_FILES = tuple(f"{name}.parquet" for name in TABLES)
UNREADABLE = (OSError, ValueError, KeyError, TypeError, pyarrow.ArrowException)

Tables = dict[str, pd.DataFrame]


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """The result of an evaluation: a summary, and tables of its episodes and steps.

    `evaluate` returns one, and `Run.load` reads a saved one.
    """

    summary: dict[str, Any]  # what was run, on which data, and the metrics with their intervals
    settings: dict[str, Any]  # the scenario's full description
    versions: dict[str, str]
    layouts: list[dict[str, str]]  # shapes by name, as hexadecimal WKB
    episodes: pd.DataFrame  # a row an episode
    steps: pd.DataFrame  # a row for each step of each episode
    forecasts: pd.DataFrame  # of failed episodes: a row a forecast
    plans: pd.DataFrame  # of failed episodes: a row a step
    detours: pd.DataFrame  # where others left the recording: a row for each at each such step
    traffic: pd.DataFrame  # the recorded agents, so that playback needs no dataset
    drawings: pd.DataFrame  # of failed episodes: a row for each shape that the planner drew
    latency: pd.DataFrame  # a row for each action whose time was measured
    files: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each file of the data
    folder: Path | None = None  # where it was saved or loaded

    def __repr__(self) -> str:
        keys = ("scenario", "data", "agent", "predictor", "episodes", "clean_rate", "success_rate")
        return f"Run({', '.join(f'{key}={self.summary[key]!r}' for key in keys)})"

    @property
    def label(self) -> str:
        """A short name, such as `mppi + joint, reactive, seed 1`. Defaults are left out."""
        agent, predictor, traffic, seed = map(
            self.summary.get, ("agent", "predictor", "traffic", "seed")
        )
        agent, predictor = Path(str(agent)).name, Path(str(predictor)).name
        parts = [agent if predictor == "none" else f"{agent} + {predictor}"]
        parts += [f"{name}={value}" for name, value in self.summary["parameters"].items()]
        parts += [Path(robot).name for robot in [self.summary.get("robot")] if robot]
        parts += [Path(str(traffic)).name] * (traffic != "replay") + [f"seed {seed}"] * bool(seed)
        parts += [f"{name} {value:g}" for name, value in self.summary["sensing"].items()]
        return printable(", ".join(parts))

    @property
    def name(self) -> str:
        """What its user called it: the folder that it was saved in alone, or else its label."""
        is_named = self.folder and not self.summary.get("in_grid")
        return printable(self.folder.resolve().name) if self.folder and is_named else self.label

    def save(self, folder: str | Path) -> None:
        """Write the run to a folder, which appears whole or not at all.

        Args:
            folder: A new or empty one. One that holds anything is refused.
        """
        header = {"format": FORMAT, **{name: getattr(self, name) for name in SECTIONS}}
        with replacing(check_vacant(folder)) as partial:
            header["tables"] = write_tables(partial, {name: getattr(self, name) for name in TABLES})
            text = json.dumps(checksums.seal(header), indent=2, allow_nan=False)
            (partial / HEADER).write_text(text + "\n", encoding="utf-8")

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read a saved run, and verify its checksums.

        Args:
            folder: That of one finished run, not of a grid.

        Returns:
            The run, converted if it is of an older format.
        """
        folder = Path(folder).expanduser()
        if not (folder / HEADER).exists():
            if (folder / UNFINISHED).is_dir():
                raise InputError(f"{folder} is unfinished; repeat its command with --resume")
            if inside := sorted(path.parent.name for path in folder.glob(f"*/{HEADER}")):
                raise InputError(f"{folder} is a grid; name one of its runs: {', '.join(inside)}")
        try:
            header = json.loads(Path(folder, HEADER).read_text(encoding="utf-8"))
            if header["format"] in range(1, FORMAT + 1):
                header = checksums.unseal(header, HEADER, required=header["format"] > 2)
                unchecked = {name: None for name in TABLE_FILES if (folder / name).exists()}
                tables = read_tables(folder, header.get("tables", unchecked))
                if header["format"] == 1:
                    _from_format_1(header, tables)
                if header["format"] <= 2:
                    _from_format_2(header)
                if header["format"] <= 3:
                    _from_format_3(header, tables)
                sections = {name: header[name] for name in SECTIONS}
                return cls(**sections, **{name: tables[name] for name in TABLES}, folder=folder)
        except UNREADABLE as error:
            raise InputError(f"{folder} is not a trajsim run, or is damaged: {error}") from error
        raise InputError(
            f"{folder} has format {header['format']}; this trajsim reads {FORMAT}, so upgrade it"
        )


RunLike = Run | str | Path


def load_runs(given: RunLike | list[Run]) -> list[Run]:
    """A run, or all the runs of a grid."""
    if not isinstance(given, str | Path):
        return given if isinstance(given, list) else [given]
    folder = Path(given).expanduser()
    if not folder.is_dir():
        raise InputError(f"no run at {folder}")
    inside = [] if (folder / HEADER).exists() else run_folders(folder)
    return [Run.load(each) for each in inside or [folder]]


def run_folders(grid: Path) -> list[Path]:
    """The folders in this one that hold a run, finished or not."""
    marks = [*grid.glob(f"*/{HEADER}"), *grid.glob(f"*/{UNFINISHED}")]
    return sorted({mark.parent for mark in marks} - {grid / UNFINISHED})


def write_tables(folder: Path, tables: Tables) -> dict[str, str]:
    """Write a Parquet file for each into a new folder. Returns their checksums by file name."""
    folder.mkdir()
    written = {}
    for name, table in tables.items():
        path, content = folder / f"{name}.parquet", table.to_parquet(compression="zstd")
        path.write_bytes(content)
        written[path.name] = checksums.of_bytes(content)
    return written


def read_tables(folder: Path, files: Mapping[str, str | None]) -> Tables:
    """Read the tables that `files` names, and verify each checksum there that is not None."""
    tables = {}
    for name, expected in files.items():
        path = folder / Path(name).name
        content = path.read_bytes()
        if expected is not None:
            checksums.verify(name, checksums.of_bytes(content), expected)
        tables[path.stem] = pd.read_parquet(io.BytesIO(content))
    return tables


def no_rows() -> pd.DataFrame:
    """An empty table with the columns `episode` and `step`."""
    return pd.DataFrame({"episode": pd.Series(dtype=str), "step": pd.Series(dtype=int)})


def _from_format_1(header: dict[str, Any], tables: Tables) -> None:
    """Upgrade a run of format 1, which had replayed traffic, perfect sensing and no errors."""
    header["files"], tables["detours"] = {}, no_rows()
    tables["episodes"] = tables["episodes"].assign(error="")
    header["summary"] |= {"sensing": {}, "error_rate": 0.0}
    del header["settings"]["planning"]["margins"]  # they now come from calibration


def _from_format_3(header: dict[str, Any], tables: Tables) -> None:
    """Upgrade a run of format 3, whose planner had no parameters, drawings or timing."""
    tables["drawings"], tables["latency"] = no_rows(), no_rows()
    header["summary"] |= {"parameters": {}, "deadline": None}


def _from_format_2(header: dict[str, Any]) -> None:
    """Upgrade a run of format 2, which was scored with no rules of conduct."""
    unknown = dict.fromkeys(("clean_rate", "recorded_clean_rate", "blind_floor"))
    header["summary"] |= {"scoring": 1, **unknown}
    header["summary"]["intervals"]["clean_rate"] = None
