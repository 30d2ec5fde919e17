"""Finding a suite's episodes: those that replace an agent, and those inserted at other times."""

from collections.abc import Sequence

import numpy as np
import torch

from trajsim._util import noise
from trajsim._util.trees import map_tensors, take_rows, to_numpy
from trajsim.config.options import DEMO
from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Dataset
from trajsim.datatypes.state import NOBODY
from trajsim.datatypes.terrain import Terrain
from trajsim.datatypes.timeline import Timeline
from trajsim.episodes import choosing
from trajsim.episodes.blind_rollouts import Routes
from trajsim.episodes.filters import Candidates, Judge
from trajsim.episodes.suite import Suite
from trajsim.episodes.tags import tags_of
from trajsim.interfaces.scenario import Leg, Scenario

MOST_LEGS = 3000  # tried at other times than their own
TRIES, ROUNDS = 2, 40  # insertions drawn in a round, for each that is wanted
# For each episode that is wanted:
LEGS_INSERTED, LEGS_REPLACED = 6, 10
SPARES = {"train": 1, "hardest": 15, "even": 3, "quick": 8, "thorough": 100}  # found


class Miner:
    """Finds up to `size` episodes in one split.

    It draws from a seed of its own, on the CPU, so a suite is the same for everyone.
    """

    def __init__(
        self, scenario: Scenario, settings: Settings, dataset: Dataset, split: str, size: int
    ) -> None:
        self.scenario, self.settings, self.dataset = scenario, settings, dataset
        self.split, self.size, self.recordings = split, size, dataset.split(split)
        self.timeline = Timeline.of(self.recordings, boxes=settings.class_boxes)
        self.origin = self.timeline.origin.numpy()
        # At a recording's very start everyone counts as a newcomer, so episodes begin later.
        lead = max(settings.steps(settings.contact.newcomer_time), 1)
        self.earliest = self.timeline.begin.numpy() - self.origin + lead
        self.last = self.timeline.end.numpy() - self.origin

    def mine(self, name: str, rough: bool = False) -> Suite | None:
        """The suite `hard`, `hardest` or `all`, spread over the stretches; None with no episode.

        A `rough` one is not mined against tricks, and so is found at once.
        """
        hard, sifted = name != "all", name == "hardest"
        self.rng = np.random.default_rng(noise.key_of((self.settings.name, self.split, hard)))
        own, pool = self._choose_legs()
        if not self.legs:
            return None
        assert self.dataset.grids
        terrain = Terrain(self.dataset.grids, self.settings.map, torch.device("cpu"), torch.float64)
        self.routes = Routes.of(self.scenario, self.settings, self.dataset, self.legs)
        judge = Judge(self.settings, self.timeline, terrain, self.routes, hard)
        # Training wants many episodes more than it wants a low floor.
        against_tricks, thorough = (
            hard and self.split != "train" and not rough,
            self.dataset.name != DEMO,
        )
        care = ("thorough" if thorough else "quick") if against_tricks else "even"
        spares = SPARES[name if sifted else "train" if rough or self.split == "train" else care]
        found = [self._replacing(judge, own)]
        if against_tricks or sifted or len(found[0].leg) < self.size:
            found += self._inserted(judge, pool[judge.manageable.numpy()[pool]], spares * self.size)
        offered: Candidates = map_tensors(lambda *each: torch.cat(each), *found)
        if not len(offered.leg):
            return None
        if against_tricks:
            offer = self._offer(offered)
            chosen = choosing.against_tricks(judge, offer, self.size, self.rng, thorough)
        elif sifted:
            chosen = choosing.hardest(judge, self._offer(offered), self.size, self.rng)
        else:
            chosen = choosing.spread(self._offer(offered), self.size)
        return self._suite(judge, take_rows(chosen, self.rng.permutation(len(chosen.leg))))

    def _choose_legs(self) -> tuple[Array, Array]:
        """Set `legs`, and give the indices of those to try at their own time, and at others."""
        layouts = {recording.layout for recording in self.recordings}
        sources = [each for each in self.dataset.recordings if each.layout in layouts]
        legs = [leg for each in sources for leg in self.scenario.legs(self.dataset, each)]
        order = self.rng.permutation(len(legs))
        own = order[[legs[i].recording.split == self.split for i in order]]
        own = own[: LEGS_REPLACED * min(self.size, 3000)]
        pool = order[: min(LEGS_INSERTED * self.size, MOST_LEGS)]
        used = np.union1d(own, pool)
        self.legs: list[Leg] = [legs[i] for i in used]
        return np.searchsorted(used, own), np.searchsorted(used, pool)

    def _replacing(self, judge: Judge, own: Array) -> Candidates:
        place = {recording: index for index, recording in enumerate(self.recordings)}
        legs = [self.legs[i] for i in own]
        recording = np.array([place[leg.recording] for leg in legs], dtype=np.int64)
        start = np.array([leg.recording.step[leg.rows.start] for leg in legs], dtype=np.int64)
        fits = self._fits(own, recording, start)
        return judge.passing(self._candidates(own[fits], recording[fits], start[fits], True))

    def _inserted(self, judge: Judge, pool: Array, wanted: int) -> list[Candidates]:
        """About `wanted` insertions of legs into recordings of their own layout."""
        layout = self.routes.layout.numpy()
        pool, hosts = pool[layout[pool].argsort(kind="stable")], [r.layout for r in self.recordings]
        first, end = (np.searchsorted(layout[pool], hosts, side) for side in ("left", "right"))
        shortest = self.routes.limit.numpy()[pool].min(initial=2**30)
        spans = (self.last - self.earliest - shortest + 1).clip(min=0) * (end > first)
        found: list[Candidates] = []
        # Every step at which an episode could begin, and the stretch that it lies in.
        hosts_of = np.repeat(np.arange(len(spans)), spans)
        starts = np.arange(len(hosts_of)) - (spans.cumsum() - spans - self.earliest)[hosts_of]
        stretch = self._stretches(hosts_of, starts)
        given = np.zeros(stretch.max(initial=0) + 1)
        possible = int(spans @ (end - first))
        tries = min(TRIES * min(wanted, 50_000), possible)
        for _ in range(min(ROUNDS, 2 * possible // max(tries, 1))):
            # Quiet stretches give few episodes, so they get more tries.
            weight = 1 / (given + wanted / len(given) / 4)[stretch]
            drawn = np.sort(self.rng.choice(len(starts), tries, p=weight / weight.sum()))
            recording, start = hosts_of[drawn], starts[drawn]
            leg = pool[self.rng.integers(first[recording], end[recording])]
            keep = self._fits(leg, recording, start)
            fit = np.flatnonzero(keep)
            for rows in np.split(fit, np.flatnonzero(np.diff(recording[fit])) + 1):
                if len(rows):
                    host, legs = (
                        self.recordings[recording[rows[0]]],
                        [self.legs[i] for i in leg[rows]],
                    )
                    keep[rows] = self.scenario.admits(host, start[rows], legs)
            found.append(
                judge.passing(self._candidates(leg[keep], recording[keep], start[keep], False))
            )
            lie_at = np.searchsorted(self.origin[hosts_of] + starts, found[-1].frame.numpy())
            given += np.bincount(stretch[lie_at], minlength=len(given))
            if given.sum() >= wanted:
                break
        return found

    def _offer(self, found: Candidates) -> choosing.Offer:
        """Each candidate once, in a random order. Of two that are the same, one may replace."""
        leg, recording, start, *_ = to_numpy(found)
        once = np.unique([leg, recording, start], axis=1, return_index=True)[1]
        order = self.rng.permutation(once)
        stretch = self._stretches(recording[order], start[order])
        ends = _numbered([(id(each.recording), each.rows.stop) for each in self.legs])[leg[order]]
        # One leg twice in a stretch is nearly one episode twice: fit only for training.
        twins = order if self.split == "train" else ends * (stretch.max() + 1) + stretch
        return choosing.Offer(take_rows(found, order), stretch, twins)

    def _suite(self, judge: Judge, chosen: Candidates) -> Suite:
        leg, recording, start, _, hidden, replaces = to_numpy(chosen)
        legs, routes = [self.legs[i] for i in leg], to_numpy(take_rows(self.routes, chosen.leg))
        waypoints = int((routes.route[..., -1] > 0).sum(1).max()) + 1
        return Suite(
            ids=list(map(self._id, legs, recording, start, replaces)),
            recording=recording,
            start=start,
            stretch=self._stretches(recording, start),
            replaces=replaces,
            hidden=hidden,
            kind=np.array([each.recording.kind[each.rows.start] for each in legs]),
            duration=routes.duration,
            velocity=routes.velocity.astype(np.float32),
            route=routes.route[:, :waypoints].astype(np.float32),
            recorded=routes.recorded[:, : routes.duration.max() + 1].astype(np.float32),
            tags=tags_of(judge.crowds, judge.paths(chosen)),
        )

    def _id(self, leg: Leg, recording: int, start: int, replaces: bool) -> str:
        source, rows = leg.recording, leg.rows
        elsewhere = "" if replaces else f"+{source.name}@{source.step[rows.start]}"
        owner = f"~{source.agent[rows.start]}:{rows.stop - rows.start - 1}"
        return f"{self.recordings[recording].name}@{start}{elsewhere}{owner}"

    def _stretches(self, recording: Array, start: Array) -> Array:
        """(C,) numbers from 0, which the starts in one stretch share."""
        seconds = self.settings.episodes.stretch
        group = _numbered([each.group or each.name for each in self.recordings])[recording]
        since = start - self.earliest[recording]
        part = since // self.settings.steps(seconds) if seconds else 0 * since
        return np.unique(group * 2**32 + part, return_inverse=True)[1]

    def _candidates(self, leg: Array, recording: Array, start: Array, replaces: bool) -> Candidates:
        """The route's owner is taken out of any part of its own recording."""
        legs, which = np.unique(leg, return_inverse=True)
        owners = [self.legs[i] for i in legs]
        agent = np.array([each.recording.agent[each.rows.start] for each in owners], np.int64)
        names = _numbered([r.name for r in (*self.recordings, *(o.recording for o in owners))])
        is_there = names[len(self.recordings) + which] == names[recording]
        hidden, frame = np.where(is_there, agent[which], NOBODY), self.origin[recording] + start
        columns = leg, recording, start, frame, hidden, np.full(len(leg), replaces)
        return Candidates(*map(torch.from_numpy, columns))

    def _fits(self, leg: Array, recording: Array, start: Array) -> Array:
        """Whether each time limit lies within its recording, so that traffic never just stops."""
        end = start + self.routes.limit.numpy()[leg]
        return (start >= self.earliest[recording]) & (end <= self.last[recording])


def _numbered(keys: Sequence[object]) -> Array:
    """A number for each key, in the order in which they first occur."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)
