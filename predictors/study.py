"""Training and scoring every row of the papers' tables on one budget. It resumes where it stopped."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trajsim.errors import InputError, check_choice, check_count
from trajsim.evaluation.open_loop import forecast
from trajsim.files import write_atomically
from trajsim.tensor_files import RESUME_FILE

from .training import train

DOMAINS = ("trajair", "trajnet-sdd", "nba-plays")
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


# fmt: off
_SAMPLED = Row("Sampled constant velocity", "constant-velocity-sampled", learns=False)
_JOINT = Row("`joint`", "joint")
TABLES = {
    "ablation": Table("Ablation (the thesis' Table 5.1)", DOMAINS, (
        Row("1 VRNN", "vrnn", ("0.660 / 1.433", "0.605 / 1.181", "9.18 / 14.38"), None, True),
        Row("2 + short patterns", "patternn", ("0.634 / 1.424", "0.573 / 1.140", "9.06 / 14.14"), "short"),
        Row("3 + short, MLP", "social-patternn-mlp", ("0.613 / 1.394", "0.566 / 1.126", "8.82 / 12.73"), "short"),
        Row("4 + short, attention", "social-patternn", ("0.569 / 1.290", "0.578 / 1.153", "8.54 / 12.72"), "short"),
        Row("5 + long patterns", "patternn", ("0.590 / 1.331", "0.587 / 1.177", "8.88 / 14.11"), None, True),
        Row("6 + long, MLP", "social-patternn-mlp", ("0.548 / 1.179", "0.552 / 1.099", "8.31 / 12.60"), None, True),
        Row("7 + long, attention", "social-patternn", ("0.562 / 1.295", "0.565 / 1.118", "8.13 / 12.34"), None, True),
        _SAMPLED,
    )),
    "baselines": Table("Against other models (the thesis' Table 5.2)", DOMAINS, (
        Row("A-VRNN", "a-vrnn", ("0.64 / 1.31", "0.56 / 1.14", "8.88 / 14.06")),
        Row("DAG-Net", "dag-net", ("0.78 / 1.53", "0.53 / 1.04", "8.55 / 12.37")),
        Row("TrajAirNet", "trajairnet", ("0.77 / 1.50", "0.92 / 1.68", "9.91 / 15.27")),
        Row("S-PEC", "s-pec", ("0.96 / 2.05", "0.70 / 1.11", "11.03 / 12.54")),
        Row("Social-PatteRNN, MLP", "social-patternn-mlp", ("0.55 / 1.18", "0.55 / 1.10", "8.47 / 12.40"), None, True),
        Row("Social-PatteRNN, attention", "social-patternn", ("0.56 / 1.30", "0.57 / 1.12", "8.10 / 12.05"), None, True),
        _JOINT,
        _SAMPLED,
        Row("Stationary", "stationary", learns=False),
    )),
    "classes": Table("By class (Raju and Chang's table)", ("sdd-roundabout",), (
        Row("Linear", "linear", ("204 / 302", "574 / 773", "745 / 644", "159 / 109"), learns=False),
        Row("Naive GRU", "naive-gru", ("61 / 83", "82 / 88", "110 / 180", "170 / 254")),
        Row("Pooling GRU", "pooling-gru", ("51 / 66", "53 / 66", "123 / 185", "204 / 246")),
        _JOINT,
        _SAMPLED,
    )),
}
# fmt: on


def cells(table: Table, seeds: int) -> Iterator[Cell]:
    for seed in range(seeds):
        for benchmark in table.benchmarks:
            repeats = benchmark == REPEATED_ON
            yield from (Cell(r, benchmark, seed) for r in table.rows if not seed or (repeats and r.repeated))


def result(cell: Cell, out: Path) -> dict[str, Any] | None:
    path = cell.folder(out) / "result.json"
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else None


def complete(
    names: Sequence[str], out: Path, minutes: float, seeds: int, device: str | None = None
) -> Iterator[Cell]:
    """Do what is missing from these tables in `out`, yielding each cell as it is finished."""
    check_count("seeds", seeds, most=100)
    for name in names:
        check_choice("table", name, TABLES)
    wanted = [cell for name in names for cell in cells(TABLES[name], seeds)]
    for cell in wanted:
        if (done := result(cell, out)) and done["minutes"] != minutes:
            raise InputError(f"{out} holds rows trained for {done['minutes']} minutes, not {minutes}")
    for cell in sorted(wanted, key=lambda cell: cell.seed):
        if result(cell, out):
            continue
        row, folder, training = cell.row, cell.folder(out), None
        if row.learns:
            training = train(
                *(row.model, cell.benchmark, folder),
                settings={"minutes": minutes, **({"pattern": row.pattern} if row.pattern else {})},
                seed=cell.seed,
                device=device,
                resume=(folder / RESUME_FILE).exists(),
            )
        predictor = folder if row.learns else row.model
        score = forecast(cell.benchmark, predictor=predictor, device=device, progress=True)
        record = {"minutes": minutes, "training": training, "score": score}
        write_atomically(folder / "result.json", json.dumps(record, indent=2).encode())
        yield cell
