"""Compiled libraries on disk. Each is checked before it is loaded, and the folder is bounded."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from trajsim._util.cache import cache_folder
from trajsim._util.files import write_atomically

MOST_BYTES = 512 * 2**20


def find(name: str) -> Path | None:
    """The intact library of this name, if there is one. A damaged one is removed."""
    for path in _folder().glob(f"{name}-*.pt2"):
        with suppress(OSError):  # another process may have removed it
            if path == _path(name, path.read_bytes()):
                with suppress(OSError):  # a read-only cache still serves
                    os.utime(path)
                return path
            path.unlink()
    return None


def store(name: str, library: bytes) -> None:
    """Add a library, and remove the least recently used ones that no longer fit."""
    with suppress(OSError):  # a read-only or full disk only costs time
        write_atomically(_path(name, library), library)
    files = []
    for path in _folder().glob("*.pt2"):
        with suppress(OSError):
            files.append((path.stat(), path))
    total = 0
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
        total += status.st_size
        if total > MOST_BYTES:
            with suppress(OSError):
                path.unlink()


def _folder() -> Path:
    return cache_folder() / "compiled"


def _path(name: str, library: bytes) -> Path:
    """A library's file. The checksum is part of its name, so that one rename stores both."""
    return _folder() / f"{name}-{hashlib.sha256(library).hexdigest()[:16]}.pt2"
