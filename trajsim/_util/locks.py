"""Locks that let one command at a time write to an output. A second is refused at once.

The locks are the operating system's, so they end with their process, however it ends.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from trajsim._util.errors import InputError

PARTIAL = ".partial-"  # begins the name of all that lasts only while a command writes
FOLDER_LOCK = f"{PARTIAL}lock"


def lock_folder(folder: str | Path) -> AbstractContextManager[None]:
    """Hold a folder that is filled over time. The lock is inside: its parent may be read-only."""
    folder = Path(folder).expanduser().resolve()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} already exists and is a file; choose another place")
    return _locked(folder, folder / FOLDER_LOCK)


def lock_file(path: str | Path) -> AbstractContextManager[None]:
    """Hold the name of a file that is written when the work is done."""
    path = Path(path).expanduser().resolve()
    return _locked(path, path.with_name(f"{PARTIAL}{path.name}.lock"))


def check_unlocked(folder: Path) -> None:
    """Refuse a folder that another command holds."""
    if (folder / FOLDER_LOCK).exists():
        with lock_folder(folder):
            pass


def locks_out_folder[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Decorate a function so that it holds the folder in its argument `out` while it runs."""

    @functools.wraps(function)
    def locked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with lock_folder(inspect.signature(function).bind(*args, **kwargs).arguments["out"]):
            return function(*args, **kwargs)

    return locked


@contextmanager
def _locked(output: Path, lock: Path) -> Iterator[None]:
    busy = InputError(f"another command is writing to {output}; wait for it, or choose another")
    with ExitStack() as stack:
        for folder in reversed(lock.parents):
            if not folder.exists():
                folder.mkdir(exist_ok=True)
                stack.callback(remove_if_empty, folder)
        try:
            stack.enter_context(FileLock(lock, timeout=0))
        except Timeout:
            raise busy from None
        if not lock.exists():  # its last holder removed it just as this one opened it
            raise busy
        stack.callback(_remove_lock, lock)
        yield


def remove_if_empty(folder: Path) -> None:
    """Remove a folder if it is empty, ignoring any failure."""
    with suppress(OSError):
        folder.rmdir()


def _remove_lock(lock: Path) -> None:
    with suppress(OSError):  # Windows refuses while it is open; there filelock removes it
        lock.unlink()
