"""A suite: a fixed list of episodes, cached with the data that it was mined from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from trajsim._util import cache, noise
from trajsim._util.errors import InputError, check_count
from trajsim.config.options import Chosen
from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.recording import Recording
from trajsim.datatypes.route import Route, pad_with_last, remaining
from trajsim.datatypes.state import Episodes
from trajsim.datatypes.timeline import Timeline


@dataclass(frozen=True, eq=False)
class Suite:
    """A fixed list of E episodes, as NumPy columns."""

    # `recording@step`, then the route: `~agent` or `+recording@step~agent`, `:steps`
    ids: list[str]
    recording: Array  # (E,) index into the split's recordings
    start: Array  # (E,) the recording's step at which the episode begins
    stretch: Array  # (E,) episodes with the same number are correlated
    replaces: Array  # (E,) bool: the robot takes over an agent at its own time; else inserted
    hidden: Array  # (E,) id of the route's owner if it is in this recording, else NOBODY
    kind: Array  # (E,) the owner's class
    duration: Array  # (E,) steps that the owner took, or that a slower robot needs
    velocity: Array  # (E, D) m/s, the owner's at the start
    route: Array  # (E, W, D + 3), see Route
    recorded: Array  # (E, steps, D) the owner's path
    tags: Array  # (E, 3), see `tags.tags_of`

    def __len__(self) -> int:
        return len(self.ids)

    def arrays(self) -> dict[str, Array]:
        """Every column but `ids`, by name."""
        return {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the episodes' ids, in order."""
        return cache.fingerprint(self.ids)

    def take(self, index: Array) -> Self:
        """The suite of the episodes at these indices."""
        arrays = {name: array[index] for name, array in self.arrays().items()}
        return type(self)([self.ids[i] for i in index], **arrays)

    def index(self, episode: str | int) -> int:
        """An episode's place in the suite, from its id or its place."""
        if isinstance(episode, str) and episode in self._place:
            return self._place[episode]
        if isinstance(episode, int | np.integer) and 0 <= episode < len(self):
            return int(episode)
        raise InputError(
            f"no episode {episode!r} in this suite; give an id, or 0 to {len(self) - 1}"
        )

    def places(self, chosen: Chosen) -> Array:
        """The places of all the episodes, of the first so many, or of those in a list."""
        if isinstance(chosen, str):
            raise InputError(f"episodes is a count or a list, such as [{chosen!r}]")
        if not isinstance(chosen, Iterable):
            check_count("episodes", len(self) if chosen is None else chosen)
            return np.arange(len(self))[:chosen]
        if not (places := [*map(self.index, chosen)]):
            raise InputError("the list of episodes is empty")
        return np.array(places)

    @cached_property
    def _place(self) -> dict[str, int]:
        return {id: place for place, id in reversed(list(enumerate(self.ids)))}

    @classmethod
    def join(cls, suites: Sequence[Self]) -> Self:
        """Concatenate suites of the same recordings, padding their routes and paths."""
        arrays: dict[str, Any] = {}
        for name, example in suites[0].arrays().items():
            parts = [getattr(suite, name) for suite in suites]
            ragged = example.ndim == 3
            arrays[name] = (
                pad_with_last([row for part in parts for row in part])
                if ragged
                else np.concatenate(parts)
            )
        return cls([id for suite in suites for id in suite.ids], **arrays)

    def tensors(
        self, settings: Settings, recordings: Sequence[Recording], timeline: Timeline
    ) -> Episodes:
        """The Episodes that the engine reads, on the timeline of these recordings."""
        column = {name: torch.tensor(array) for name, array in self.arrays().items()}
        route, position = Route(column["route"]), column["recorded"][:, 0]
        length = remaining(route.at(torch.zeros(len(self), dtype=torch.long)), position)
        layouts = torch.tensor([recording.layout for recording in recordings])
        return Episodes(
            frame=timeline.origin[column["recording"]] + column["start"],
            limit=torch.from_numpy(time_limit(settings, self.duration)),
            layout=layouts[column["recording"]],
            hidden=column["hidden"].int(),
            kind=column["kind"].long(),
            key=torch.tensor([noise.key_of(id) for id in self.ids]),
            start=settings.robot.start(position, column["velocity"], route.goal - position),
            route=route.table,
            length=length,
            pace=length / (column["duration"] * settings.dt),
            recorded=column["recorded"],
        )


def time_limit(settings: Settings, duration: Array) -> Array:
    """Steps allowed for routes that their owners took this many steps for."""
    return np.floor(duration * settings.episodes.time_limit + 1e-6).astype(np.int64)
