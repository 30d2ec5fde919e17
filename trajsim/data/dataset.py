"""A named set of recordings with their layouts, found on disk and cached."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from trajsim.data import cache, provenance
from trajsim.data.layout import Grids, Layout, bake
from trajsim.data.recording import COLUMNS, SPLITS, Recording
from trajsim.errors import InputError, check_choice


class Contents(NamedTuple):
    """What a source gives: its recordings, their layouts, and what cleaning did."""

    recordings: list[Recording]
    layouts: Sequence[Layout] = ()
    cleaning: dict[str, int] | None = None
    scenes: dict[str, str] | None = None  # as in `Dataset`


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str  # `demo`, a dataset's name, or a path
    recordings: list[Recording]
    layouts: Sequence[Layout] = ()
    grids: Grids | None = None
    cleaning: dict[str, int] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each that was read
    like: str | None = None  # the public dataset that those files stand for
    # Where splits can be edited: by recording, a fingerprint of the scene that it was cut from.
    scenes: dict[str, str] = field(default_factory=dict)

    @property
    def provenance(self) -> dict[str, Any]:
        return provenance.summarise(self.files, self.like)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, the same wherever the files lie."""
        parts: list[Any] = [layout.to_text()["free"] for layout in self.layouts]
        for recording in self.recordings:
            parts += [recording.name, recording.dt, recording.details()]
            parts += [getattr(recording, column) for column in COLUMNS]
        return cache.fingerprint(*parts)

    def split(self, split: str) -> list[Recording]:
        check_choice("split", split, SPLITS)
        recordings = [recording for recording in self.recordings if recording.split == split]
        if not recordings:
            others = " or ".join(sorted({recording.split for recording in self.recordings}))
            raise InputError(
                f"{self.name} has no recordings in the {split} split, only in {others}"
            )
        return recordings


def data_folder() -> Path:
    return Path(os.environ.get("TRAJSIM_DATA") or platformdirs.user_data_dir("trajsim"))


def locate(data: str | Path, expected: str) -> Path:
    """The folder or file that a name or a path stands for. `expected` is the usual name."""
    named, given = data_folder() / data, Path(data).expanduser()
    for folder in (named, given) if isinstance(data, str) else (given,):
        if folder.exists():
            return folder.resolve()
    if data == expected:
        raise InputError(
            f"dataset {expected!r} is not at {named}; run `trajsim data fetch {expected}`, or set "
            "TRAJSIM_DATA to the folder that holds it"
        )
    raise InputError(f"no data {str(data)!r}: give {expected!r} or the path of a folder like it")


def cached_dataset(
    name: str,
    settings: Any,
    stamp: Any,
    read: Callable[[], Contents],
    cell: float | None = None,
    sources: provenance.Sources | None = None,
) -> Dataset:
    """Read and bake once. `settings` and `stamp` are as for `cache.cached`."""

    def build() -> cache.Entry:
        recordings, layouts, cleaning, scenes = read()
        recordings = [recording for recording in recordings if len(recording)]
        if not recordings:
            causes = "".join(f"; {what}: {n}" for what, n in (cleaning or {}).items() if n)
            raise InputError(f"{name} holds no usable tracks{causes}")
        (twice, _), count = Counter((r.name, r.split) for r in recordings).most_common(1)[0]
        if count > 1:
            raise InputError(f"{name} holds {count} recordings named {twice}; remove the copies")
        rows = Recording.concatenate(recordings)
        arrays = {column: getattr(rows, column) for column in COLUMNS}
        details: dict[str, Any] = {
            "recordings": [[r.name, r.dt, len(r), r.details()] for r in recordings],
            "layouts": [layout.to_text() for layout in layouts],
            "cleaning": cleaning or {},
            "scenes": scenes or {},
            "files": provenance.file_digests(sources.files, sources.folder) if sources else {},
            "fingerprint": Dataset(name, recordings, layouts).fingerprint,
        }
        if cell:
            arrays["distance"], details["origin"], _ = bake(layouts, cell)
        return arrays, details

    stamp = (stamp, cache.code_stamp(cache.CORE / "data"))
    arrays, details = cache.cached("dataset", (settings, cell), stamp, build)
    recordings = Recording.unpack(arrays, details["recordings"])
    layouts = [Layout.from_text(text) for text in details["layouts"]]
    grids = Grids(arrays["distance"], tuple(details["origin"]), cell) if cell else None
    like = sources.like if sources else None
    dataset = Dataset(
        name,
        recordings,
        layouts,
        grids,
        details["cleaning"],
        details["files"],
        like,
        details["scenes"],
    )
    vars(dataset)["fingerprint"] = details["fingerprint"]  # spares hashing every row again
    return dataset
