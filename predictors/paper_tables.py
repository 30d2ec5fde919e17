"""Training and scoring every row of the papers' tables on one budget. It can be resumed."""

import json
import tomllib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from trajsim.checked import parse
from trajsim.errors import InputError, check_choice, check_count
from trajsim.evaluation.open_loop import forecast
from trajsim.files import write_atomically
from trajsim.tensor_files import RESUME_FILE
from trajsim.workers import device_here, task_map

from .training import train

REPEATED_ON = "trajnet-sdd"  # the benchmark on which rows marked `repeated` get several seeds


class Row(NamedTuple):
    title: str
    model: str
    paper: tuple[str, ...] = ()  # its ADE / FDE for each benchmark, or for each class
    pattern: str | None = None
    repeated: bool = False
    learns: bool = True


class Table(NamedTuple):
    title: str
    benchmarks: tuple[str, ...]
    rows: tuple[Row, ...]


class Cell(NamedTuple):
    """One training and its score."""

    row: Row
    benchmark: str
    seed: int

    def folder(self, out: Path) -> Path:
        name = "-".join(filter(None, [self.row.model, self.row.pattern]))
        return out / self.benchmark / f"{name}.{self.seed}"


_FILE = Path(__file__).with_suffix(".toml")
TABLES = parse(dict[str, Table], tomllib.loads(_FILE.read_text(encoding="utf-8")), _FILE)


def cells(table: Table, seeds: int) -> Iterator[Cell]:
    for seed in range(seeds):
        for benchmark in table.benchmarks:
            repeats = benchmark == REPEATED_ON
            yield from (
                Cell(r, benchmark, seed) for r in table.rows if not seed or (repeats and r.repeated)
            )


def result(cell: Cell, out: Path) -> dict[str, Any] | None:
    path = cell.folder(out) / "result.json"
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else None


def complete(
    names: Sequence[str],
    out: Path,
    minutes: float,
    seeds: int,
    device: str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
) -> Iterator[Cell]:
    """Do what is missing from these tables in `out`, yielding each cell as it is finished."""
    check_count("seeds", seeds, most=100)
    for name in names:
        check_choice("table", name, TABLES)
    wanted = [cell for name in names for cell in cells(TABLES[name], seeds)]
    for cell in wanted:
        if (done := result(cell, out)) and done["minutes"] != minutes:
            raise InputError(
                f"{out} holds rows trained for {done['minutes']} minutes, not {minutes}"
            )
    # Tables share some rows, and two workers must not train into one folder.
    missing = {cell.folder(out): cell for cell in wanted if not result(cell, out)}
    todo = sorted(missing.values(), key=lambda cell: cell.seed)
    with task_map(workers, cluster) as run_all:
        for number, _ in run_all(partial(_fill, out.resolve(), minutes, device), todo):
            yield todo[number]


def _fill(out: Path, minutes: float, device: str | None, cell: Cell) -> None:
    row, folder, training, device = cell.row, cell.folder(out), None, str(device_here(device))
    if row.learns:
        training = train(
            row.model,
            cell.benchmark,
            folder,
            settings={"minutes": minutes, **({"pattern": row.pattern} if row.pattern else {})},
            seed=cell.seed,
            device=device,
            resume=(folder / RESUME_FILE).exists(),
        )
    predictor = folder if row.learns else row.model
    score = forecast(cell.benchmark, predictor=predictor, device=device, progress=True)
    record = {"minutes": minutes, "training": training, "score": score}
    write_atomically(folder / "result.json", json.dumps(record, indent=2).encode())
