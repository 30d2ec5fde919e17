"""Training and scoring every row of the papers' tables on one budget. It can be resumed."""

import json
import tomllib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from trajsim._util import checksums
from trajsim._util.devices import device_here
from trajsim._util.errors import InputError, check_choice, check_count
from trajsim._util.tensor_files import RESUME_FILE
from trajsim._util.validation import parse
from trajsim._util.workers import task_map
from trajsim.forecasting.open_loop import forecast

from ..recipes import recipe
from ..training import train

REPEATED_ON = "trajnet-sdd"  # the benchmark on which rows marked `repeated` get several seeds
LOCAL = ("out", "files", "predictor")  # paths on this machine, which a result leaves out


class Row(NamedTuple):
    """One model in a table."""

    title: str
    model: str
    paper: tuple[str, ...] = ()  # its ADE / FDE for each benchmark, or for each class
    variant: str | None = None
    repeated: bool = False
    learns: bool = True

    @property
    def name(self) -> str:
        """The model and its variant as one name, the same in every table that has this row."""
        return "-".join(filter(None, [self.model, self.variant]))


class Table(NamedTuple):
    """One of the papers' tables."""

    title: str
    benchmarks: tuple[str, ...]
    rows: tuple[Row, ...]


class Finding(NamedTuple):
    """A paper's claim that the first row of each pair has a lower error than the second."""

    claim: str
    pairs: tuple[tuple[str, str], ...]
    benchmarks: tuple[str, ...]
    classes: tuple[str, ...] = ()  # each is judged alone; with none, all tracks together
    metric: str = "scene_min_ade"


class Cell(NamedTuple):
    """One training and its score."""

    row: Row
    benchmark: str
    seed: int

    def folder(self, out: Path) -> Path:
        """Where its weights and its `result.json` go."""
        return out / self.benchmark / f"{self.row.name}.{self.seed}"


class Budget(NamedTuple):
    """What each row is trained for: so many updates, or so many minutes of processor time."""

    steps: int | None
    minutes: float | None

    @classmethod
    def of(cls, steps: int | None = None, minutes: float | None = None) -> "Budget":
        """The budget of a user's options. With neither, it is the papers' recipe's updates."""
        if steps is not None and minutes is not None:
            raise InputError("give steps or minutes, not both")
        return cls(recipe("papers")["steps"] if steps is minutes is None else steps, minutes)

    def __str__(self) -> str:
        return f"{self.minutes} minutes" if self.steps is None else f"{self.steps:,} updates"


class _Definitions(NamedTuple):
    variants: dict[str, dict[str, Any]]
    tables: dict[str, Table]
    findings: tuple[Finding, ...]


Records = dict[Cell, dict[str, Any]]  # each finished cell's `result.json`

_FILE = Path(__file__).with_suffix(".toml")
VARIANTS, TABLES, FINDINGS = parse(
    _Definitions, tomllib.loads(_FILE.read_text(encoding="utf-8")), _FILE
)


def cells(table: Table, seeds: int) -> Iterator[Cell]:
    """Every training that a table needs."""
    for seed in range(seeds):
        for benchmark in table.benchmarks:
            repeats = benchmark == REPEATED_ON
            yield from (
                Cell(r, benchmark, seed) for r in table.rows if not seed or (repeats and r.repeated)
            )


def finished(table: Table, out: Path, seeds: int) -> Records:
    """The results that `out` holds for a table."""
    paths = {cell: cell.folder(out) / "result.json" for cell in cells(table, seeds)}
    return {cell: _read(path) for cell, path in paths.items() if path.exists()}


def complete(
    names: Sequence[str],
    out: Path,
    budget: Budget,
    seeds: int,
    device: str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
) -> Iterator[Cell]:
    """Do what is missing from these tables in `out`, yielding each cell as it is finished."""
    check_count("seeds", seeds, most=100)
    # By folder: tables share some rows, and two workers must not train into one.
    missing: dict[Path, Cell] = {}
    for name in names:
        check_choice("table", name, TABLES)
        done = finished(TABLES[name], out, seeds)
        for record in done.values():
            if (spent := Budget(*map(record.get, Budget._fields))) != budget:
                raise InputError(f"{out} holds rows trained for {spent}, not {budget}")
        missing |= {c.folder(out): c for c in cells(TABLES[name], seeds) if c not in done}
    todo = sorted(missing.values(), key=lambda cell: cell.seed)
    with task_map(workers, cluster) as run_all:
        for number, _ in run_all(partial(fill, out.resolve(), budget, device), todo):
            yield todo[number]


def fill(out: Path, budget: Budget, device: str | None, cell: Cell) -> None:
    """Train one cell, or finish its training, and write its `result.json`."""
    row, folder, training, device = cell.row, cell.folder(out), {}, str(device_here(device))
    if row.learns:
        settings = recipe("papers") | VARIANTS.get(row.variant or "", {})
        settings |= {name: value for name, value in budget._asdict().items() if value is not None}
        training = train(
            row.model,
            cell.benchmark,
            folder,
            settings=settings,
            seed=cell.seed,
            device=device,
            resume=(folder / RESUME_FILE).exists(),
        )
    predictor = folder if row.learns else row.model
    score = forecast(cell.benchmark, predictor=predictor, device=device, progress=True)
    record = budget._asdict() | {
        title: {name: value for name, value in part.items() if name not in LOCAL} or None
        for title, part in (("training", training), ("score", score))
    }
    checksums.write_sealed(folder / "result.json", record)


def _read(path: Path) -> dict[str, Any]:
    try:
        return checksums.unseal(json.loads(path.read_bytes()), path, required=False)
    except ValueError as error:
        raise InputError(f"{path} is damaged; delete it, and its row is done again") from error
