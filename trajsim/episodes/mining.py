"""Finding a suite's episodes: those that replace an agent first, then inserted ones."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from trajsim._util import noise
from trajsim._util.trees import to_numpy
from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Dataset
from trajsim.datatypes.recording import Recording
from trajsim.datatypes.route import pad_with_last
from trajsim.datatypes.state import NOBODY
from trajsim.datatypes.terrain import Terrain
from trajsim.datatypes.timeline import Timeline
from trajsim.episodes.blind_rollouts import BlindRollouts, duration_of, roll_out_blind
from trajsim.episodes.filters import Candidates, Judge
from trajsim.episodes.suite import Suite, time_limit
from trajsim.interfaces.scenario import Leg, Scenario

MOST_REPLACED = 30_000  # legs tried at their own time
MOST_INSERTED = 2_000  # (leg, layout) pairs tried at other times
TRIES_AN_EPISODE, ROUNDS = 10, 40  # insertions drawn in a round for each episode wanted


class Found(NamedTuple):
    """A mined episode: a leg, and the recording and step at which it is placed."""

    leg: Leg
    rollout: BlindRollouts  # with no batch axis
    recording: int
    start: int
    replaces: bool


class Miner:
    """Finds the episodes of one split.

    It draws from a seed of its own, on the CPU, so a suite is the same for everyone.
    """

    def __init__(
        self, scenario: Scenario, settings: Settings, dataset: Dataset, split: str, hard: bool
    ) -> None:
        assert dataset.grids
        self.scenario, self.settings, self.dataset = scenario, settings, dataset
        self.hard, self.training, self.recordings = hard, split == "train", dataset.split(split)
        self.timeline = Timeline.of(self.recordings, boxes=settings.class_boxes)
        self.terrain = Terrain(dataset.grids, self.settings.map, torch.device("cpu"), torch.float64)
        self.rng = np.random.default_rng(noise.key_of((self.settings.name, split, hard)))
        self.legs = [leg for each in dataset.recordings for leg in scenario.legs(dataset, each)]
        self.origin = self.timeline.origin.numpy()
        # At a recording's very start everyone counts as a newcomer, so episodes begin later.
        lead = max(self.settings.steps(self.settings.contact.newcomer_time), 1)
        self.earliest = self.timeline.begin.numpy() - self.origin + lead
        self.last = self.timeline.end.numpy() - self.origin

    def mine(self, size: int) -> Suite | None:
        """A suite of up to `size` episodes, spread over the stretches; None if there are none."""
        found = self._spread([], self._replacing(), size) if self.legs else []
        if self.legs and len(found) < size:
            found = self._spread(found, self._inserted(size - len(found), size), size)
        return self._suite([found[i] for i in self.rng.permutation(len(found))]) if found else None

    def _replacing(self) -> list[Found]:
        place = {recording: index for index, recording in enumerate(self.recordings)}
        legs = self._sample([leg for leg in self.legs if leg.recording in place], MOST_REPLACED)
        recording = np.array([place[leg.recording] for leg in legs], dtype=np.int64)
        start = np.array([leg.recording.step[leg.rows.start] for leg in legs], dtype=np.int64)
        fits = np.flatnonzero(self._fits(recording, start, self._limits(legs)))
        if not len(fits):
            return []
        legs = [legs[i] for i in fits]
        rollouts = self._plan([(leg, leg.recording.layout) for leg in legs])
        return self._judge(legs, rollouts, np.arange(len(fits)), recording[fits], start[fits], True)

    def _inserted(self, missing: int, size: int) -> list[Found]:
        layouts = sorted({recording.layout for recording in self.recordings})
        pool = self._sample(self.legs, MOST_INSERTED // len(layouts))
        legs, limits = pool * len(layouts), self._limits(pool)
        rollouts = self._plan([(leg, layout) for layout in layouts for leg in pool])
        first_rollout = np.array(
            [layouts.index(each.layout) * len(pool) for each in self.recordings]
        )
        spans = (self.last - self.earliest - limits.min() + 1).clip(min=0)
        found: dict[tuple[Recording, int, object], Found] = {}
        for _ in range(ROUNDS if spans.any() else 0):
            recording = self.rng.choice(len(spans), TRIES_AN_EPISODE * size, p=spans / spans.sum())
            start = self.earliest[recording] + self.rng.integers(spans[recording])
            leg = self.rng.integers(len(pool), size=len(recording))
            keep = self._fits(recording, start, limits[leg])
            order = np.flatnonzero(keep)[np.argsort(recording[keep], kind="stable")]
            for rows in np.split(order, np.flatnonzero(np.diff(recording[order])) + 1):
                if len(rows):
                    host, offered = (
                        self.recordings[recording[rows[0]]],
                        [pool[i] for i in leg[rows]],
                    )
                    keep[rows] = self.scenario.admits(host, start[rows], offered)
            rollout = first_rollout[recording] + leg
            for one in self._judge(
                legs, rollouts, rollout[keep], recording[keep], start[keep], False
            ):
                # One leg twice in a stretch is nearly one episode twice: fit only for training.
                when = (one.recording, one.start) if self.training else self._stretch(one)
                found.setdefault((one.leg.recording, one.leg.rows.stop, when), one)
            if len(found) >= missing * (1 if self.training else 3):  # spares allow an even choice
                break
        return list(found.values())

    def _judge(
        self,
        legs: list[Leg],
        rollouts: BlindRollouts,
        rollout: Array,
        recording: Array,
        start: Array,
        replaces: bool,
    ) -> list[Found]:
        hidden = [
            self._hidden(legs[t], r)
            for t, r in zip(rollout.tolist(), recording.tolist(), strict=True)
        ]
        candidates = Candidates(
            rollout=torch.from_numpy(rollout),
            frame=torch.from_numpy(self.origin[recording] + start),
            hidden=torch.tensor(hidden, dtype=torch.long),
            replaces=torch.full((len(rollout),), replaces),
        )
        passing = Judge(self.settings, self.timeline, rollouts).passing(candidates, self.hard)
        rows = to_numpy(rollouts)
        return [
            Found(
                legs[rollout[i]],
                BlindRollouts(*(c[rollout[i]] for c in rows)),
                int(recording[i]),
                int(start[i]),
                replaces,
            )
            for i in passing.tolist()
        ]

    def _spread(self, chosen: list[Found], offered: list[Found], size: int) -> list[Found]:
        """Fill up to `size`, always from a stretch that has the fewest so far."""
        count = Counter(map(self._stretch, chosen))
        ranked = defaultdict(list)
        for index in self.rng.permutation(len(offered)):
            stretch = self._stretch(offered[index])
            ranked[count[stretch]].append(offered[index])
            count[stretch] += 1
        return [*chosen, *(one for rank in sorted(ranked) for one in ranked[rank])][:size]

    def _suite(self, found: list[Found]) -> Suite:
        stretches = sorted(set(map(self._stretch, found)))
        number = {stretch: index for index, stretch in enumerate(stretches)}
        rollouts = {
            name: [getattr(one.rollout, name) for one in found] for name in BlindRollouts._fields
        }
        return Suite(
            ids=[self._id(one) for one in found],
            recording=np.array([one.recording for one in found]),
            start=np.array([one.start for one in found]),
            stretch=np.array([number[self._stretch(one)] for one in found]),
            replaces=np.array([one.replaces for one in found]),
            hidden=np.array([self._hidden(one.leg, one.recording) for one in found]),
            kind=np.array([one.leg.recording.kind[one.leg.rows.start] for one in found]),
            duration=np.array(rollouts["duration"]),
            velocity=np.array(rollouts["velocity"], dtype=np.float32),
            route=pad_with_last(rollouts["route"]).astype(np.float32),
            recorded=pad_with_last(rollouts["recorded"]).astype(np.float32),
        )

    def _id(self, one: Found) -> str:
        source, rows = one.leg.recording, one.leg.rows
        elsewhere = "" if one.replaces else f"+{source.name}@{source.step[rows.start]}"
        owner = f"~{source.agent[rows.start]}:{rows.stop - rows.start - 1}"
        return f"{self.recordings[one.recording].name}@{one.start}{elsewhere}{owner}"

    def _stretch(self, one: Found) -> tuple[str, int]:
        recording, seconds = self.recordings[one.recording], self.settings.episodes.stretch
        part = (
            (one.start - self.earliest[one.recording]) // self.settings.steps(seconds)
            if seconds
            else 0
        )
        return recording.group or recording.name, int(part)

    def _hidden(self, leg: Leg, recording: int) -> int:
        present = leg.recording.name == self.recordings[recording].name
        return int(leg.recording.agent[leg.rows.start]) if present else NOBODY

    def _fits(self, recording: Array, start: Array, limit: Array) -> Array:
        """Whether each time limit lies within its recording, so that traffic never just stops."""
        return (start >= self.earliest[recording]) & (start + limit <= self.last[recording])

    def _limits(self, legs: Sequence[Leg]) -> Array:
        return time_limit(
            self.settings, np.array([duration_of(self.settings, leg) for leg in legs])
        )

    def _sample(self, legs: list[Leg], most: int) -> list[Leg]:
        return [legs[i] for i in self.rng.permutation(len(legs))[:most]]

    def _plan(self, wanted: Sequence[tuple[Leg, int]]) -> BlindRollouts:
        return roll_out_blind(self.scenario, self.settings, self.dataset, self.terrain, wanted)
