"""The combinations of a grid of runs, and the folders that they are saved in."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from trajsim._util.errors import InputError
from trajsim._util.files import write_atomically
from trajsim._util.locks import check_unlocked, lock_folder
from trajsim.config import registry
from trajsim.config.options import AgentLike, Options, PredictorLike
from trajsim.evaluation.runs.journal import remove_run, stored_summary
from trajsim.evaluation.runs.run import HEADER, UNFINISHED, UNREADABLE, run_folders

LONGEST_NAME = 120
SUPERSEDED = "superseded.txt"  # while a grid is overwritten: the old cells that it will not replace


@dataclass(frozen=True)
class Cell:
    """One combination of a grid."""

    agent: AgentLike
    predictor: PredictorLike
    traffic: Any = "replay"
    seed: int = 0
    parameters: dict[str, Any] = field(default_factory=dict, hash=False)  # of the agent

    @cached_property
    def name(self) -> str:
        """The name of its folder, such as `mppi_joint_replay_0`."""
        parts = (Path(registry.label(part)).name for part in (self.agent, self.predictor))
        words = [*parts, registry.label(self.traffic), str(self.seed)]
        words += [f"{name}-{value}" for name, value in self.parameters.items()]
        return re.sub(r"[^\w.-]+", "-", "_".join(words))[:LONGEST_NAME]

    def applied_to(self, options: Options) -> Options:
        """The options with this cell's predictor and traffic."""
        return replace(options, predictor=self.predictor, traffic=self.traffic)

    def is_name_of(self, folder: Path) -> bool:
        """Whether a grid could have given this cell that folder."""
        return folder.name.partition("+")[0].lower() == self.name.lower()


@dataclass(frozen=True)
class Destination:
    """Where runs are saved: a single one in `out` itself, or a grid's in a folder each."""

    out: Path
    is_grid: bool

    @contextmanager
    def lock(self, cells: Sequence[Cell]) -> Iterator[list[Path]]:
        """Keep other commands out. Yields each cell's folder."""
        with lock_folder(self.out):
            if not self.is_grid:
                if cells[0].is_name_of(self.out):
                    check_unlocked(self.out.parent)
                yield [self.out]
                return
            folders = self._folders(cells)
            for folder in folders:  # holding them all could use up the files that may be open
                check_unlocked(folder)
            yield folders

    @contextmanager
    def superseding(self, folders: Sequence[Path], overwrite: bool) -> Iterator[None]:
        """Once the new grid is whole, remove the cells that only the overwritten one had.

        They are listed on disk meanwhile, so that a resumed command removes them too.
        """
        note = self.out / SUPERSEDED
        if not self.is_grid or not (overwrite or note.exists()):
            yield
            return
        ours = {folder.name.lower() for folder in folders}  # some file systems ignore case
        stale = [f for f in run_folders(self.out) if f.name.lower() not in ours and _is_cell(f)]
        if not overwrite:
            listed = note.read_text(encoding="utf-8").split()
            stale = [folder for folder in stale if folder.name in listed]
        for folder in stale:
            check_unlocked(folder)
        if stale:
            write_atomically(note, "".join(f"{folder.name}\n" for folder in stale).encode())
        yield
        for folder in stale:
            remove_run(folder)
        note.unlink(missing_ok=True)

    def _folders(self, cells: Sequence[Cell]) -> list[Path]:
        """Cells that would share a name are numbered."""
        if (self.out / HEADER).exists() or (self.out / UNFINISHED).exists():
            raise InputError(
                f"{self.out} already exists and holds a single run; choose another place"
            )
        folders: list[Path] = []
        for cell in cells:
            same = sum(map(cell.is_name_of, folders))
            folders.append(self.out / (f"{cell.name}+{same}" if same else cell.name))
        return folders


def _is_cell(folder: Path) -> bool:
    """Whether a grid made this folder, rather than a user who saved a run under another name."""
    with suppress(*UNREADABLE):
        summary = stored_summary(folder)
        known = {each.name: summary[each.name] for each in fields(Cell) if each.name in summary}
        return Cell(**known).is_name_of(folder)
    return False
