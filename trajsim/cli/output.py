"""Printing results: one JSON object, or tables for people."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from typing import Any

Result = dict[str, Any]


def report(work: Callable[[], Result], as_json: bool, show: Callable[[Result], None]) -> None:
    with redirect_stdout(sys.stderr if as_json else sys.stdout):  # users' code may print
        result = work()
    if as_json:
        print(json.dumps(result, allow_nan=False))
    else:
        show(result)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = [Column(title, justify="right" if i else "left") for i, title in enumerate(header)]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False).print(table)


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return (
        f"{value:.0f}"
        if abs(value) >= 100
        else f"{value:.2f}"
        if abs(value) >= 2
        else f"{value:.3f}"
    )


def percent(value: float | None) -> str:
    return "-" if value is None else f"{100 * value:.1f}%"


def interval(ends: Sequence[float] | None, style: Callable[[float], str] = number) -> str:
    return " to ".join(map(style, ends)) if ends else "-"


def source(result: Result) -> str:
    """The data that a result came from, and a warning if it knew the future."""
    data = "generated demo traffic" if result["data"] == "demo" else result["data"]
    warning = (
        "\nThis run looks ahead: it was given the recorded future." if result["looks_ahead"] else ""
    )
    if result.get("data_files", {}).get("published") is False:
        warning += "\nThese are other files than the published figures use, so do not compare them."
    return f"Data: {data}, {result['split']} split{warning}"
