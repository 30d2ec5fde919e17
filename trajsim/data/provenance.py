"""Exactly which files a result came from."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trajsim.data.catalogue import CATALOGUE


class Sources(NamedTuple):
    """The files that a dataset is read from, and the folder that their names are relative to."""

    files: Sequence[Path]
    folder: Path
    like: str | None = None  # the public dataset that they stand for


def file_digests(files: Sequence[Path], folder: Path | None = None) -> dict[str, str]:
    """Each file's SHA-256, by its path within the folder, or else by its name."""
    digests = {}
    for path in files:
        name = path.relative_to(folder if folder and folder != path else path.parent).as_posix()
        with path.open("rb") as file:
            digests[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return dict(sorted(digests.items()))


def summarise(digests: dict[str, str], like: str | None) -> dict[str, Any]:
    """The files' count and joint SHA-256, and `published`: whether the docs' figures used them.

    `published` is None unless `like` names a dataset in the catalogue.
    """
    digest = hashlib.sha256(json.dumps(digests, sort_keys=True).encode()).hexdigest()
    published = digest.startswith(CATALOGUE[like].published) if like in CATALOGUE else None
    return {"count": len(digests), "sha256": digest, "published": published}
