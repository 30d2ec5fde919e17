"""Finding a dataset on disk, and reading it once into the cache."""

import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs

from trajsim._util import cache
from trajsim._util.errors import InputError
from trajsim.data import provenance
from trajsim.datatypes.dataset import Contents, Dataset
from trajsim.datatypes.layout import Grids, Layout, bake
from trajsim.datatypes.recording import Recording


def data_folder() -> Path:
    """The datasets' folder: `TRAJSIM_DATA` if set, else the user's data directory."""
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
    """Load a dataset from the cache, reading it and baking its distance grids if need be.

    Args:
        name: The dataset's name.
        settings: Identifies the cache entry, as in `cache.cached`.
        stamp: The entry is rebuilt when this changes, or the data code does.
        read: Reads or generates the recordings and layouts.
        cell: The grids' cell in metres; None bakes no grids.
        sources: The files to record as its provenance.

    Returns:
        The dataset, less any empty recordings.
    """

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
        arrays = rows.arrays()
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

    stamp = (stamp, cache.code_stamp(cache.CORE / "data", cache.CORE / "datatypes"))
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
        provenance.summarise(details["files"], like),
        details["scenes"],
    )
    vars(dataset)["fingerprint"] = details["fingerprint"]  # spares hashing every row again
    return dataset
