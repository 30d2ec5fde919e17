"""The papers' tables and findings as Markdown and CSV."""

from collections.abc import Sequence
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import pandas as pd

from trajsim._util.files import write_atomically
from trajsim.data.readers.sdd import CLASSES
from trajsim.evaluation.formatting import WAYS, interval, markdown, number, percent
from trajsim.forecasting.open_loop import LENGTHS, OTHERS

from . import curves, findings
from .tables import FINDINGS, TABLES, Cell, Records, Row, Table, finished

PAPER_CLASSES = CLASSES[:4]


def write(names: Sequence[str], out: Path, seeds: int) -> str:
    """Write `tables.md`, `tables.csv` and `curves.png` from the cells that are done.

    Returns the Markdown.
    """
    sections, lines = [], []
    everything: Records = {}
    for name in names:
        table = TABLES[name]
        everything |= (records := finished(table, out, seeds))
        parts = [_by_model(table, benchmark, records) for benchmark in table.benchmarks]
        parts += [_by_class(records)] if name == "classes" else []
        sections += [f"## {table.title}", *filter(None, parts)]
        lines += [line for cell, record in records.items() for line in _lines(name, cell, record)]
    if verdicts := _verdicts(everything):
        sections += ["## Findings", verdicts]
    if picture := curves.draw(everything):
        write_atomically(out / "curves.png", picture)
        sections += ["## Learning curves", "![Validation error against updates](curves.png)"]
    text = "\n\n".join(["# The papers' tables", *sections]) + "\n"
    write_atomically(out / "tables.md", text.encode())
    write_atomically(out / "tables.csv", pd.DataFrame(lines).to_csv(index=False).encode())
    return text


def _by_model(table: Table, benchmark: str, records: Records) -> str | None:
    """Every metric of every row on one benchmark; a row that is not finished is left blank."""
    scores = {cell: each["score"] for cell, each in records.items() if cell.benchmark == benchmark}
    if not scores:
        return None
    unit = next(iter(scores.values()))["unit"]
    digits = 2 if unit == "ft" else 3
    published = len(table.benchmarks) > 1  # or else the paper's figures are by class

    def texts(row: Row) -> list[str]:
        seeds = pd.DataFrame([score for cell, score in scores.items() if cell.row == row])
        if seeds.empty:
            return [""] * (len(WAYS) + 2)
        errors = [
            " / ".join(f"{mean(seeds[f'{way}_{error}']):.{digits}f}" for error in ("ade", "fde"))
            for way in WAYS
        ]
        if len(seeds) > 1:
            errors[0] += f" (±{stdev(seeds['scene_min_ade']):.{digits}f})"
        surprise = None if seeds["nll"].isna().any() else mean(seeds["nll"])
        return [*errors, percent(mean(seeds["miss_rate"])), number(surprise)]

    def paper(row: Row) -> str:
        return row.paper[table.benchmarks.index(benchmark)] if row.paper else ""

    header = [f"`{benchmark}`, ADE / FDE in {unit}", *WAYS.values(), "Miss rate", "NLL"]
    rows = [[row.title, *texts(row), *([paper(row)] if published else [])] for row in table.rows]
    return markdown(header + ["Scene, in the thesis"] * published, rows)


def _by_class(records: Records) -> str:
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


def _verdicts(records: Records) -> str | None:
    signed = "{:+.1%}".format
    rows = [
        [
            "" if place else finding.claim,
            f"`{each.first}` against `{each.second}`",
            f"`{each.where}`",
            f"{signed(each.change)} ({interval(each.interval, signed)})",
            each.verdict,
        ]
        for finding in FINDINGS
        for place, each in enumerate(findings.judge(finding, records))
    ]
    header = ["The papers find", "Rows", "On", "Change in ADE, 95%", "Verdict"]
    return markdown(header, rows) if rows else None


def _lines(table: str, cell: Cell, record: dict[str, Any]) -> list[dict[str, Any]]:
    """A cell's CSV rows: the whole benchmark, its crowded windows, and each class."""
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
