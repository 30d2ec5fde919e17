"""Writing files so that an interruption leaves nothing that looks complete."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write a file or a folder, which moves to `path` only if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        partial = Path(folder, path.name)
        try:
            yield partial
        except OSError as error:
            if error.errno == errno.ENOSPC:  # a failed write does not say which file it was for
                raise OSError(error.errno, os.strerror(error.errno), str(path)) from None
            raise
        partial.replace(path)


def is_vacant(folder: Path) -> bool:
    """Whether a folder can be put here with nothing lost."""
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)
