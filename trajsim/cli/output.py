"""Printing results: one JSON object, or tables for people."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from typing import Any

Result = dict[str, Any]


def report(work: Callable[[], Result], as_json: bool, show: Callable[[Result], None]) -> Result:
    """Run `work`, print its result as JSON or through `show`, and return it."""
    with redirect_stdout(sys.stderr if as_json else sys.stdout):  # users' code may print
        result = work()
    if as_json:
        print(json.dumps(result, allow_nan=False))
    else:
        show(result)
    return result


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table whose first column is aligned left, and the others right."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = [
        Column(title, justify="right" if i else "left", overflow="fold")
        for i, title in enumerate(header)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, highlight=False, emoji=False).print(table)
