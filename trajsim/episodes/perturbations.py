"""Episodes with small changes. Each has its own copy of the traffic, so the engine is unaware."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from trajsim._util import cache
from trajsim._util.errors import InputError
from trajsim._util.tensor_files import read_tensors, write_tensors
from trajsim._util.validation import Checked, parse
from trajsim.config.settings import Settings
from trajsim.datatypes.layout import Layout
from trajsim.datatypes.recording import Recording
from trajsim.episodes.suite import Suite, time_limit
from trajsim.episodes.tags import UNKNOWN

MARK = "="  # between an id or a name, and the hash of its change


class Perturbation(NamedTuple):
    """A small change to an episode's timing and start."""

    delay: float  # seconds by which the robot sets off later; a whole number of steps
    tempo: float  # the others' speed, times the recorded
    ahead: float  # metres by which the start is moved along the robot's course
    left: float  # and across it
    speed: float  # the robot's at the start, times the recorded


@dataclass(frozen=True)
class Origin(Checked):
    """What a suite file was made from. It holds its own traffic, but takes the maps from `data`."""

    scenario: str
    dt: float
    data: str
    split: str
    maps: str  # fingerprint
    found_with: dict[str, Any]


class PerturbedSuite(NamedTuple):
    """A suite of perturbed episodes with their own traffic: episode i runs on recording i."""

    suite: Suite
    recordings: list[Recording]
    changes: list[Perturbation]
    layouts: Sequence[Layout] = ()  # on open ground, in place of the dataset's

    @classmethod
    def of(
        cls,
        settings: Settings,
        suite: Suite,
        recordings: Sequence[Recording],
        episodes: Sequence[int],
        changes: Sequence[Perturbation],
        layouts: Sequence[Layout] = (),
    ) -> Self:
        """Apply one change to each of these episodes of a suite."""
        base, stride = suite.take(np.array(episodes)), settings.stride
        lead = settings.forecast.observed * stride + settings.steps(settings.contact.newcomer_time)
        spans = time_limit(settings, base.duration) + settings.forecast.future * stride
        marks, copies = [MARK + cache.fingerprint(change)[:8] for change in changes], []
        for row, change in enumerate(changes):
            source = recordings[base.recording[row]]
            since = source.step - (base.start[row] + settings.steps(change.delay))
            near = (since >= -lead * change.tempo) & (since <= spans[row] * change.tempo + 1)
            copy = replace(source, step=since).select(near).resample(settings.dt * change.tempo)
            name = f"{original(source.name)}{MARK}{cache.fingerprint(base.ids[row], change)[:8]}"
            copies.append(replace(copy, name=name, dt=settings.dt, step=copy.step + lead))
        _, _, ahead, left, speed = np.array(changes, np.float32).T
        course = np.arctan2(base.velocity[:, 1], base.velocity[:, 0])
        shift = (ahead + 1j * left) * np.exp(1j * course)
        recorded = base.recorded.copy()
        recorded[:, 0, :2] += np.column_stack([shift.real, shift.imag])
        changed = replace(
            base,
            ids=[id + mark for id, mark in zip(base.ids, marks, strict=True)],
            recording=np.arange(len(base)),
            start=np.full(len(base), lead),
            replaces=np.zeros(len(base), bool),  # the owner's path no longer fits this traffic
            velocity=base.velocity * speed[:, None],
            recorded=recorded,
        )
        return cls(changed, copies, list(changes), layouts)

    def take(self, rows: Sequence[int]) -> Self:
        """The suite of only these episodes, with their recordings."""
        suite = replace(self.suite.take(np.array(rows, int)), recording=np.arange(len(rows)))
        recordings, changes = [self.recordings[i] for i in rows], [self.changes[i] for i in rows]
        return type(self)(suite, recordings, changes, self.layouts)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Concatenate several suites."""
        suite = Suite.join([part.suite for part in parts])
        recordings = [recording for part in parts for recording in part.recordings]
        changes = [change for part in parts for change in part.changes]
        return cls(
            replace(suite, recording=np.arange(len(suite))), recordings, changes, parts[0].layouts
        )

    def save(self, path: Path, origin: Origin) -> None:
        """Write a suite file, with its traffic and its origin."""
        rows = Recording.concatenate(self.recordings)
        arrays = {f"suite/{name}": array for name, array in self.suite.arrays().items()}
        arrays |= {f"traffic/{column}": values for column, values in rows.arrays().items()}
        header = {
            "origin": vars(origin),
            "ids": self.suite.ids,
            "changes": [change._asdict() for change in self.changes],
            "recordings": [[r.name, len(r), r.details()] for r in self.recordings],
            "layouts": [layout.to_text() for layout in self.layouts],
        }
        write_tensors(path, {name: torch.tensor(array) for name, array in arrays.items()}, header)

    @classmethod
    def load(cls, path: Path) -> tuple[Self, Origin]:
        """Read a suite file. Gives the suite and its origin."""
        tensors, header = read_tensors(path, "suite")
        try:
            origin, groups = parse(Origin, header["origin"], path), defaultdict[str, Any](dict)
            for key, tensor in tensors.items():
                group, _, name = key.partition("/")
                groups[group][name] = tensor.numpy()
            parts = [(name, origin.dt, *rest) for name, *rest in header["recordings"]]
            recordings = Recording.unpack(groups["traffic"], parts)
            changes = [Perturbation(**change) for change in header["changes"]]
            groups["suite"].setdefault("tags", np.full((len(changes), 3), UNKNOWN))  # of format 1
            layouts = [Layout.from_text(text) for text in header.get("layouts", ())]
            return cls(
                Suite(header["ids"], **groups["suite"]), recordings, changes, layouts
            ), origin
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is not a trajsim suite, or is damaged") from error


def original(name: str) -> str:
    """The id or recording name that a perturbed one was made from."""
    return name.partition(MARK)[0]
