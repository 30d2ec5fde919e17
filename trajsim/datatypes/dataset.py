"""A named set of recordings with their layouts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from trajsim._util import cache
from trajsim._util.errors import InputError, check_choice
from trajsim.datatypes.layout import Grids, Layout
from trajsim.datatypes.recording import SPLITS, Recording


class Contents(NamedTuple):
    """What a data source gives: its recordings, their layouts, and what cleaning did.

    Args:
        recordings: Each already assigned to a split.
        layouts: The maps that `Recording.layout` numbers.
        cleaning: A count for each kind of repair that was made.
        scenes: Where splits can be edited, a fingerprint of each recording's source scene.
    """

    recordings: list[Recording]
    layouts: Sequence[Layout] = ()
    cleaning: dict[str, int] | None = None
    scenes: dict[str, str] | None = None  # as in `Dataset`


@dataclass(frozen=True, eq=False)
class Dataset:
    """Recordings in their splits, with their maps baked into grids."""

    name: str  # `demo`, a dataset's name, or a path
    recordings: list[Recording]
    layouts: Sequence[Layout] = ()
    grids: Grids | None = None
    cleaning: dict[str, int] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each that was read
    provenance: dict[str, Any] = field(default_factory=dict)  # those files in brief, for results
    # Where splits can be edited: by recording, a fingerprint of the scene that it was cut from.
    scenes: dict[str, str] = field(default_factory=dict)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, the same wherever the files lie."""
        parts: list[Any] = [layout.to_text()["free"] for layout in self.layouts]
        for recording in self.recordings:
            parts += [recording.name, recording.dt, recording.details()]
            parts += recording.arrays().values()
        return cache.fingerprint(*parts)

    def split(self, split: str) -> list[Recording]:
        """The recordings of one split. Raises InputError if it has none."""
        check_choice("split", split, SPLITS)
        recordings = [recording for recording in self.recordings if recording.split == split]
        if not recordings:
            others = " or ".join(sorted({recording.split for recording in self.recordings}))
            raise InputError(
                f"{self.name} has no recordings in the {split} split, only in {others}"
            )
        return recordings
