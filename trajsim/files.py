"""Writing files so that an interruption leaves nothing that looks complete."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trajsim.errors import InputError

PARTIAL = ".partial-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write a file or a folder, which moves to `path` only if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=PARTIAL) as folder:
        partial = Path(folder, path.name)
        try:
            yield partial
        except OSError as error:
            if error.errno == errno.ENOSPC:  # a failed write does not say which file it was for
                raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
            raise
        partial.replace(path)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def check_vacant(folder: str | Path) -> Path:
    """Make sure, before any work is done, that a new folder can be written here."""
    folder = Path(folder).expanduser().resolve()
    if folder.exists() and (not folder.is_dir() or any(_lasting(folder))):
        raise InputError(f"{folder} already exists; choose another place, or remove it")
    tempfile.TemporaryFile(dir=next(parent for parent in folder.parents if parent.exists())).close()
    return folder


def check_new_file(path: str | Path, overwrite: bool) -> Path:
    path = Path(path).expanduser()
    if path.is_dir() or (path.exists() and not overwrite):
        remedy = "" if path.is_dir() else ", or add --overwrite"
        raise InputError(f"{path} already exists; choose another name{remedy}")
    return path if path.exists() else check_vacant(path)


def _lasting(folder: Path) -> Iterator[Path]:
    """Its contents, without what a killed process was in the middle of writing."""
    return (path for path in folder.iterdir() if not path.name.startswith(PARTIAL))
