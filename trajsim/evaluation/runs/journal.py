"""A run's folder while it is being made: each batch is kept as soon as it is finished."""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from trajsim._util.checksums import read_sealed, write_sealed
from trajsim._util.errors import InputError
from trajsim._util.files import check_vacant, replacing
from trajsim._util.locks import remove_if_empty
from trajsim.evaluation.runs.run import (
    HEADER,
    TABLE_FILES,
    UNFINISHED,
    UNREADABLE,
    Run,
    Tables,
    read_tables,
    write_tables,
)

PLAN = "plan.json"
CHECKSUMS = "tables.json"  # of a batch's files


class Journal:
    """Saves a run's batches as they finish, so that it can be resumed.

    Opening one changes nothing on disk. An old run stays whole until its successor is.
    """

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
        """Save one finished batch. The first also replaces any unfinished run with this plan."""
        if not self.parts:
            shutil.rmtree(self.unfinished, ignore_errors=True)
            with replacing(self.unfinished) as partial:
                write_sealed(partial / PLAN, self.plan)
        batch = self.unfinished / str(number)
        shutil.rmtree(batch, ignore_errors=True)  # it is there only if it was damaged
        with replacing(batch) as partial:
            write_sealed(partial / CHECKSUMS, write_tables(partial, tables))
        self.parts[number] = tables

    def finish(self, run: Run) -> None:
        """Move the whole run into the folder, and delete its batches.

        The header goes first and comes last, so that no mixture ever looks like a run.
        """
        shutil.rmtree(whole := self.unfinished / "whole", ignore_errors=True)
        run.save(whole)
        (self.folder / HEADER).unlink(missing_ok=True)
        for name in (*TABLE_FILES, HEADER):
            (whole / name).replace(self.folder / name)
        shutil.rmtree(self.unfinished)

    def _take_up(self) -> None:
        try:
            stored = read_sealed(self.unfinished / PLAN)
        except UNREADABLE as error:
            raise InputError(
                f"{self.unfinished} is damaged; add --overwrite to begin again"
            ) from error
        self._check_same(stored)
        for batch in self.unfinished.iterdir():
            if batch.name.isdecimal():
                with suppress(*UNREADABLE):  # a damaged batch is run again
                    self.parts[int(batch.name)] = read_tables(batch, read_sealed(batch / CHECKSUMS))

    def _check_same(self, stored: dict[str, Any]) -> None:
        for section in ("summary", "settings"):
            for key, ours in self.plan[section].items():
                if (theirs := stored[section].get(key)) != ours and key != "in_grid":
                    what = f"{key} {theirs}, not {ours}"
                    if key == "sources":
                        role = next(k for k in ours if (theirs or {}).get(k, "") != ours[k])
                        what = f"other code or weights ({role})"
                    raise InputError(f"{self.folder} was run with {what}, so it cannot be resumed")


def stored_summary(folder: Path) -> dict[str, Any]:
    """What the run in this folder, finished or not, was run with. It is not verified."""
    path = folder / HEADER if (folder / HEADER).exists() else folder / UNFINISHED / PLAN
    return json.loads(path.read_bytes())["summary"]


def remove_run(folder: Path) -> None:
    """Delete a run, finished or not, but none of the user's files beside it."""
    for name in (HEADER, *TABLE_FILES):
        (folder / name).unlink(missing_ok=True)
    shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
    remove_if_empty(folder)
