"""A run's folder while it is being made: each batch is kept as soon as it is finished."""

import json
import shutil
from pathlib import Path
from typing import Any

import pyarrow

from trajsim.errors import InputError
from trajsim.evaluation.run import (
    HEADER,
    TABLES,
    UNFINISHED,
    Run,
    Tables,
    read_tables,
    write_tables,
)
from trajsim.files import check_vacant, replacing, write_atomically

PLAN = "plan.json"


class Journal:
    """Opening one changes nothing on disk. An old run stays whole until its successor is."""

    def __init__(self, folder: Path, plan: dict[str, Any], resume: bool, overwrite: bool) -> None:
        self.folder, self.unfinished, self.plan = folder, folder / UNFINISHED, plan
        self.parts: dict[int, Tables] = {}
        self.finished: Run | None = None
        begun, done = (self.unfinished / PLAN).exists(), (folder / HEADER).exists()
        if not (begun or done):
            check_vacant(folder)
        elif resume and begun:
            self._take_up()
        elif resume:
            self.finished = Run.load(folder)
            self._check_same(
                {name: getattr(self.finished, name) for name in ("summary", "settings")}
            )
        elif not overwrite:
            state, remedy = ("an unfinished", "--resume or ") if begun else ("a", "")
            raise InputError(
                f"{folder} already exists and holds {state} run; choose another place, or add "
                f"{remedy}--overwrite"
            )

    def add(self, number: int, tables: Tables) -> None:
        if not self.parts:
            shutil.rmtree(self.unfinished, ignore_errors=True)
            with replacing(self.unfinished) as partial:
                write_atomically(partial / PLAN, json.dumps(self.plan).encode())
        with replacing(self.unfinished / str(number)) as partial:
            write_tables(partial, tables)
        self.parts[number] = tables

    def finish(self, run: Run) -> None:
        """The header goes first and comes last, so that no mixture ever looks like a run."""
        shutil.rmtree(whole := self.unfinished / "whole", ignore_errors=True)
        run.save(whole)
        (self.folder / HEADER).unlink(missing_ok=True)
        for name in (*(f"{table}.parquet" for table in TABLES), HEADER):
            (whole / name).replace(self.folder / name)
        shutil.rmtree(self.unfinished)

    def _take_up(self) -> None:
        try:
            stored = json.loads((self.unfinished / PLAN).read_text(encoding="utf-8"))
            batches = [path for path in self.unfinished.iterdir() if path.name.isdecimal()]
            self.parts = {int(path.name): read_tables(path) for path in batches}
        except (OSError, ValueError, pyarrow.ArrowException) as error:
            raise InputError(
                f"{self.unfinished} is damaged; add --overwrite to begin again"
            ) from error
        self._check_same(stored)

    def _check_same(self, stored: dict[str, Any]) -> None:
        for section in ("summary", "settings"):
            for key, ours in self.plan[section].items():
                if (theirs := stored[section].get(key)) != ours:
                    what = f"{key} {theirs}, not {ours}"
                    if key == "sources":
                        role = next(k for k in ours if (theirs or {}).get(k, "") != ours[k])
                        what = f"other code or weights ({role})"
                    raise InputError(f"{self.folder} was run with {what}, so it cannot be resumed")
