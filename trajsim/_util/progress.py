"""A progress bar on stderr, so that stdout holds only results."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

SILENCE = 10.0  # seconds, at most, between lines in a log file


@contextmanager
def progress_bar(
    what: str, total: int | None, enabled: bool = True
) -> Iterator[Callable[..., None]]:
    """Show a progress bar, and yield `show(done, note=None)` to update it.

    In a log file, where bars do not move, notes are printed as lines.
    """
    console = Console(stderr=True, quiet=not enabled, markup=False, highlight=False)
    columns = (
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[note]}"),
    )
    moving = enabled and console.is_terminal
    with Progress(*columns, console=console, transient=True, disable=not moving) as bar:
        task = bar.add_task(what, total=total, note="")

        spoke = time.monotonic()

        def show(done: int, note: str | None = None) -> None:
            nonlocal spoke
            bar.update(task, completed=done)
            if note is not None:
                bar.update(task, note=note)
            if not moving and (note is not None or time.monotonic() - spoke > SILENCE):
                count = "" if total is None else f"{done}/{total} "
                console.print(f"{what}: {count}{note or ''}".rstrip(), soft_wrap=True)
                spoke = time.monotonic()

        yield show
