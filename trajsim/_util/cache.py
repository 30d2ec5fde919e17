"""A disk cache of arrays that notices changed files, settings and code."""

import contextlib
import hashlib
import json
import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from trajsim._util.files import write_atomically

Entry = tuple[dict[str, np.ndarray], dict[str, Any]]  # arrays, and details that JSON can hold
CORE = Path(__file__).parent.parent


def cache_folder() -> Path:
    """The cache's folder: `TRAJSIM_CACHE` if set, else the user's cache directory."""
    return Path(os.environ.get("TRAJSIM_CACHE") or platformdirs.user_cache_dir("trajsim"))


def fingerprint(*parts: Any) -> str:
    """A short hash of arrays' contents and of other values' reprs."""
    digest = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        digest.update(np.ascontiguousarray(part).data if is_array else repr(part).encode())
    return digest.hexdigest()[:16]


def files_stamp(files: Iterable[Path]) -> str:
    """A hash of these files' paths, sizes and times. Their contents are not read."""
    # The change time also catches an edit that keeps the size and restores the modification time.
    stats = ((str(path), path.stat()) for path in files)
    return fingerprint([(name, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats])


@cache
def code_stamp(*sources: Path) -> str:
    """A hash of these Python files, and of those in these folders."""
    files = [file for s in sources for file in (sorted(s.rglob("*.py")) if s.is_dir() else [s])]
    return fingerprint([file.read_bytes() for file in files])


def cached(name: str, settings: Any, stamp: Any, build: Callable[[], Entry]) -> Entry:
    """Load an entry from the disk cache, or build and store it if it is absent, stale or damaged.

    Args:
        name: The prefix of the entry's file name.
        settings: With `name`, identifies the entry. Hashed by `fingerprint`.
        stamp: The entry is rebuilt in place when this changes.
        build: Computes the entry.

    Returns:
        The arrays by name, and the details as read back from JSON.
    """
    path = cache_folder() / f"{name}-{fingerprint(settings)}.safetensors"
    stamp = fingerprint(stamp)
    with (
        contextlib.suppress(OSError, SafetensorError, KeyError, TypeError, ValueError),
        safe_open(path, "numpy") as file,
    ):
        header = file.metadata()
        if header["stamp"] == stamp:
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            if header["checksum"] == _checksum(arrays, header["details"]):
                return arrays, json.loads(header["details"])
    arrays, details = build()
    arrays = {key: np.ascontiguousarray(array) for key, array in arrays.items()}
    text = json.dumps(details)
    header = {"stamp": stamp, "details": text, "checksum": _checksum(arrays, text)}
    with contextlib.suppress(OSError):  # a read-only or full disk only costs time
        write_atomically(path, save(arrays, header))
    return arrays, json.loads(text)


def _checksum(arrays: dict[str, np.ndarray], details: str) -> str:
    return fingerprint(details, *(arrays[key] for key in sorted(arrays)))
