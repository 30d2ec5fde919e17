"""Writing files so that an interruption leaves nothing that looks complete."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trajsim._util.errors import InputError, check_unused
from trajsim._util.locks import FOLDER_LOCK, PARTIAL, lock_file, lock_folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or folder, and move it to `path` if all goes well.

    A file replaces any that is there. A folder takes the place only of an empty one.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=PARTIAL) as folder:
        partial = Path(folder, path.name)
        try:
            yield partial
        except OSError as error:
            if error.errno == errno.ENOSPC:  # a failed write does not say which file it was for
                raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
            raise
        if partial.is_dir():
            _move_folder(partial, path)
        else:
            partial.replace(path)


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that it appears whole or not at all, replacing any that is there."""
    with replacing(path) as partial:
        partial.write_bytes(content)


def check_vacant(folder: str | Path) -> Path:
    """Make sure, before any work is done, that a new folder can be written here."""
    folder = Path(folder).expanduser().resolve()
    if folder.exists() and (not folder.is_dir() or not is_empty(folder)):
        raise _taken(folder)
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    tempfile.TemporaryFile(dir=nearest).close()
    return folder


@contextmanager
def new_file(path: str | Path | None, overwrite: bool) -> Iterator[Path | None]:
    """Lock an output file's name for the block, and yield its path; or None if `path` is None.

    Raises InputError if the file exists, unless `overwrite` is set.
    """
    if path is None:
        check_unused({"overwrite": overwrite}, "with no file to write")
        yield None
        return
    path = Path(path).expanduser()
    with lock_file(path):
        if path.is_dir() or (path.exists() and not overwrite):
            remedy = "" if path.is_dir() else ", or add --overwrite"
            raise InputError(f"{path} already exists; choose another name{remedy}")
        yield path


def is_empty(folder: Path) -> bool:
    """Whether a folder is empty, not counting a lock or a killed process's partial writes."""
    return all(path.name.startswith(PARTIAL) for path in folder.iterdir())


def _move_folder(source: Path, target: Path) -> None:
    try:
        if target.exists():
            with lock_folder(target):
                check_vacant(target)
                for leftover in set(target.glob(f"{PARTIAL}*")) - {target / FOLDER_LOCK}:
                    (shutil.rmtree if leftover.is_dir() else os.unlink)(leftover)
            target.rmdir()  # Windows moves nothing onto a folder, even an empty one
        source.replace(target)
    except OSError as error:
        if error.errno in (errno.ENOTEMPTY, errno.EEXIST):  # another command came first
            raise _taken(target) from None
        raise


def _taken(folder: Path) -> InputError:
    return InputError(f"{folder} already exists; choose another place, or remove it")
