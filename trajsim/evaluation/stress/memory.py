"""What a stress search has run so far, kept on disk so that it can be resumed."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from trajsim._util import cache
from trajsim._util.checksums import read_sealed, write_sealed
from trajsim._util.errors import InputError
from trajsim._util.files import replacing
from trajsim.evaluation.runs.journal import CHECKSUMS, PLAN
from trajsim.evaluation.runs.run import UNFINISHED, UNREADABLE, read_tables, write_tables

COLUMNS = ["outcome", "closest_approach", "time", "time_limit", "error"]  # that a search reads


def folder_beside(out: Path) -> Path:
    """Where the memory of a search for this suite file is kept."""
    return out.with_name(f"{out.name}.{UNFINISHED}")


class Memory:
    """The outcomes of a search's rounds. The search is seeded, so resuming replays it from them."""

    def __init__(self, out: Path, plan: dict[str, Any], resume: bool, overwrite: bool) -> None:
        self.folder, self.plan, self.is_open = folder_beside(out), plan, False
        if not self.folder.exists():
            return
        if not (self.folder / PLAN).exists() or not (resume or overwrite):
            raise InputError(
                f"{self.folder} holds an unfinished search; add --resume or --overwrite"
            )
        if resume:
            try:
                stored, self.is_open = read_sealed(self.folder / PLAN), True
            except UNREADABLE as error:
                raise InputError(f"{self.folder} is damaged; add --overwrite") from error
            for key in (key for key in plan if stored.get(key) != plan[key]):
                raise InputError(f"{out} was begun with another {key}, so it cannot be resumed")

    def recalled(self, key: object, run: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """The table of episodes that was kept under this key; or else `run`'s, which is kept."""
        place = self.folder / cache.fingerprint(key)
        with suppress(*UNREADABLE):
            if self.is_open:
                return read_tables(place, read_sealed(place / CHECKSUMS))["episodes"]
        table = run()[COLUMNS]
        if not self.is_open:
            self.erase()
            with replacing(self.folder) as partial:
                write_sealed(partial / PLAN, self.plan)
            self.is_open = True
        shutil.rmtree(place, ignore_errors=True)
        with replacing(place) as partial:
            write_sealed(partial / CHECKSUMS, write_tables(partial, {"episodes": table}))
        return table

    def erase(self) -> None:
        """Delete it, once the search is over."""
        shutil.rmtree(self.folder, ignore_errors=True)
