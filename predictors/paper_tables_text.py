"""The papers' tables as Markdown and CSV."""

from collections.abc import Sequence
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import pandas as pd

from trajsim.data.readers.sdd import CLASSES
from trajsim.evaluation.open_loop import LENGTHS, OTHERS
from trajsim.evaluation.wording import markdown
from trajsim.files import write_atomically

from .paper_tables import TABLES, Cell, Row, Table, cells, result

Records = dict[Cell, dict[str, Any]]
PAPER_CLASSES = CLASSES[:4]


def write(names: Sequence[str], out: Path, seeds: int) -> str:
    """Write `tables.md` and `tables.csv` from the cells that are done, and return the Markdown."""
    sections, lines = [], []
    for name in names:
        table = TABLES[name]
        records = {cell: record for cell in cells(table, seeds) if (record := result(cell, out))}
        body = _by_class(table, records) if name == "classes" else _by_benchmark(table, records)
        sections.append(f"### {table.title}\n\n{body}")
        lines += [line for cell, record in records.items() for line in _lines(name, cell, record)]
    text = "\n\n".join(sections) + "\n"
    write_atomically(out / "tables.md", text.encode())
    write_atomically(out / "tables.csv", pd.DataFrame(lines).to_csv(index=False).encode())
    return text


def _by_benchmark(table: Table, records: Records) -> str:
    def ours(row: Row, benchmark: str) -> str:
        scores = [r["score"] for cell, r in records.items() if cell[:2] == (row, benchmark)]
        if not scores:
            return ""
        ade, fde = ([score[f"scene_min_{error}"] for score in scores] for error in ("ade", "fde"))
        digits = 2 if scores[0]["unit"] == "ft" else 3
        spread = f" (±{stdev(ade):.{digits}f})" if len(scores) > 1 else ""
        return f"{mean(ade):.{digits}f} / {mean(fde):.{digits}f}{spread}"

    units = {cell.benchmark: f", {record['score']['unit']}" for cell, record in records.items()}
    header = [
        title for name in table.benchmarks for title in (f"`{name}`{units.get(name, '')}", "thesis")
    ]
    rows = [
        [
            row.title,
            *(
                text
                for i, name in enumerate(table.benchmarks)
                for text in (ours(row, name), _paper(row, i))
            ),
        ]
        for row in table.rows
    ]
    return markdown(["Scene ADE / FDE", *header], rows)


def _by_class(table: Table, records: Records) -> str:
    rows = []
    for cell, record in records.items():
        classes = [record["score"]["by_class"].get(name) for name in PAPER_CLASSES]
        for title, way in (("scene best, m", "scene_min"), ("most likely, m", "most_likely")):
            texts = (c and f"{c[way + '_ade']:.2f} / {c[way + '_fde']:.2f}" for c in classes)
            rows.append([cell.row.title if way == "scene_min" else "", title, *texts])
        pixels = (c and c["pixels"] for c in classes)
        rows.append(
            [
                "",
                "most likely, px",
                *(p and f"{p['most_likely_ade']:.0f} / {p['most_likely_fde']:.0f}" for p in pixels),
            ]
        )
        if cell.row.paper:
            rows.append(["", "paper, px", *cell.row.paper])
    return markdown(["ADE / FDE", "", *(name.capitalize() for name in PAPER_CLASSES)], rows)


def _lines(table: str, cell: Cell, record: dict[str, Any]) -> list[dict[str, Any]]:
    """One for the whole benchmark, one for its crowded windows, and one for each class."""
    score, training = record["score"], record["training"] or {}
    shared = {"table": table, "row": cell.row.title, "benchmark": cell.benchmark, "seed": cell.seed}
    shared |= {"minutes": record["minutes"], "steps": training.get("step"), "unit": score["unit"]}
    lines = []
    for name, part in {"all": score, "4+ agents": score["crowded"], **score["by_class"]}.items():
        low, high = part.get("intervals", {}).get("scene_min_ade") or (None, None)
        values = {key: part.get(key) for key in ("tracks", *LENGTHS, *OTHERS)}
        lines.append(
            {**shared, "part": name, **values, "scene_min_ade_low": low, "scene_min_ade_high": high}
        )
    return lines


def _paper(row: Row, index: int) -> str:
    return row.paper[index] if row.paper else ""
