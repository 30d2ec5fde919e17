"""Checksums, by which a damaged file is refused rather than read as other values."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trajsim._util.files import write_atomically

CHECKSUM = "checksum"  # the key under which a JSON object holds its own


class ChecksumError(ValueError):
    """Data that does not match its checksum."""


def of_bytes(content: bytes) -> str:
    """The SHA-256 of some bytes, in hex."""
    return hashlib.sha256(content).hexdigest()


def of_arrays(arrays: Mapping[str, np.ndarray]) -> str:
    """The SHA-256 of the arrays' names, types, shapes and values."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.ravel().data)
    return digest.hexdigest()


def verify(what: object, found: str, expected: object) -> None:
    """Raise ChecksumError, naming `what`, if the two checksums differ."""
    if found != expected:
        raise ChecksumError(f"{what} does not match its checksum")


def seal(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A JSON object with a checksum of its values added. Spacing and order do not count."""
    plain = json.loads(json.dumps(fields))
    return plain | {CHECKSUM: _of_json(plain)}


def unseal(fields: Mapping[str, Any], what: object, required: bool = True) -> dict[str, Any]:
    """Verify and remove what `seal` added. Files of earlier releases have no checksum."""
    plain = dict(fields)
    if required or CHECKSUM in plain:
        expected = plain.pop(CHECKSUM, None)
        verify(what, _of_json(plain), expected)
    return plain


def write_sealed(path: Path, fields: Mapping[str, Any]) -> None:
    """Write a JSON object atomically, with a checksum of its values."""
    write_atomically(path, json.dumps(seal(fields)).encode())


def read_sealed(path: Path) -> dict[str, Any]:
    """Read a file that `write_sealed` wrote. Raises ValueError if it is damaged."""
    return unseal(json.loads(path.read_bytes()), path.name)


def _of_json(plain: dict[str, Any]) -> str:
    return of_bytes(json.dumps(plain, sort_keys=True).encode())
