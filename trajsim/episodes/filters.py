"""Tests of candidate episodes against the recorded traffic."""

from typing import NamedTuple

import torch
from torch import Tensor

from trajsim.data.timeline import AGE, AGENT, KIND, Timeline
from trajsim.engine.contact import FAR, sweep, swept_gap
from trajsim.episodes.trips import FLAT_OUT, JUST_IN_TIME, RECORDED_PACE, Trips
from trajsim.settings import Settings
from trajsim.tensors import take_rows

CELLS_AT_ONCE = 200_000  # candidates × steps × slots, to stay in the cache


class Candidates(NamedTuple):
    trip: Tensor  # (C,) index into Trips
    frame: Tensor  # (C,) of the timeline, at step 0
    hidden: Tensor  # (C,) id of the agent taken out
    replaces: Tensor  # (C,) bool


class Judge:
    def __init__(self, settings: Settings, timeline: Timeline, trips: Trips) -> None:
        self.settings, self.timeline, self.trips = settings, timeline, trips
        self.radii = torch.tensor(list(settings.classes.values()), dtype=torch.float64)

    def passing(self, candidates: Candidates, hard: bool) -> Tensor:
        """The indices of the candidates that make an episode, or a hard one."""
        tests = [lambda some: self.trips.feasible[some.trip], self._starts_clear]
        if hard:
            for speed in (RECORDED_PACE, FLAT_OUT, JUST_IN_TIME):
                tests.append(lambda some, speed=speed: self._blind_collides(some, speed))  # type: ignore[misc]
            tests += [self._replaced_agent_succeeds, self._has_no_surprise]
        index = torch.arange(len(candidates.trip))
        size = max(1, CELLS_AT_ONCE // (self.trips.blind.shape[2] * self.timeline.tags.shape[2]))
        for test in tests:
            if len(index):
                index = index[
                    torch.cat([test(take_rows(candidates, part)) for part in index.split(size)])
                ]
        return index

    def _starts_clear(self, some: Candidates) -> Tensor:
        start = self.trips.recorded[some.trip, 0]
        return starts_clear(self.settings, self.timeline, some.frame, some.hidden, start)

    def _blind_collides(self, some: Candidates, speed: int) -> Tensor:
        """Its first contact comes after the grace period, with an agent that it could have seen."""
        settings, steps = self.settings, self.trips.blind_steps[some.trip, speed]
        gap, age = self._gaps(some, self.trips.blind[some.trip, speed, : int(steps.max()) + 1])
        touched = gap < 0
        collides, first = touched.any(2).max(1)
        rows = torch.arange(len(first))
        newcomer = age[rows, first] < settings.steps(settings.contact.newcomer_time)
        in_time = (first >= settings.episodes.grace / settings.dt) & (first < steps)
        return collides & in_time & ~(touched[rows, first] & newcomer).any(1)

    def _replaced_agent_succeeds(self, some: Candidates) -> Tensor:
        gap, _ = self._gaps(some, self.trips.recorded[some.trip])
        under_way = torch.arange(gap.shape[1]) < self.trips.duration[some.trip, None]
        touched = ((gap < 0).any(2) & under_way).any(1)
        return ~some.replaces | (~touched & self.trips.recorded_in_bounds[some.trip])

    def _has_no_surprise(self, some: Candidates) -> Tensor:
        rule = self.settings.episodes.surprise
        if rule is None:
            return torch.ones_like(some.replaces)
        path = self.trips.blind[some.trip, RECORDED_PACE]
        position, tags = self._traffic(some, path.shape[1])
        begins = (tags[:, :, AGE] == 0) & (tags[:, :, AGENT] != some.hidden[:, None, None])
        row, step, slot = begins.nonzero().unbind(1)
        offset = path[row] - position[row, step, :, slot][:, None]
        near = (offset[..., :2].norm(dim=-1) < rule.radius) & (offset[..., 2].abs() < rule.height)
        steps = torch.arange(path.shape[1])
        near &= (steps - step[:, None]).abs() <= self.settings.steps(rule.time)
        near &= steps <= self.trips.blind_steps[some.trip[row], RECORDED_PACE, None]
        return torch.ones_like(some.replaces).index_fill(0, row[near.any(1)], False)

    def _gaps(self, some: Candidates, path: Tensor) -> tuple[Tensor, Tensor]:
        """Along (C, T + 1, D) paths: each step's gap to each slot, and its age. (C, T, S) both."""
        rules = self.settings.contact
        position, tags = self._traffic(some, path.shape[1])
        age, agent, kind = (tags[:, 1:, plane] for plane in (AGE, AGENT, KIND))
        offset, radius = position - path[..., None], self.radii[kind]
        start, end, ghost = sweep(offset[:, :-1], offset[:, 1:], age, radius)
        gap = swept_gap(start, end, radius + rules.robot_radius, rules.height)
        ghost |= agent == some.hidden[:, None, None]
        return gap.masked_fill(ghost, FAR), age

    def _traffic(self, some: Candidates, steps: int) -> tuple[Tensor, Tensor]:
        frames = (some.frame[:, None] + torch.arange(steps)).clamp(max=len(self.timeline.tags) - 1)
        return self.timeline.position[frames], self.timeline.tags[frames]


def starts_clear(
    settings: Settings, timeline: Timeline, frame: Tensor, hidden: Tensor, start: Tensor
) -> Tensor:
    """(C,) whether robots at `start` (C, D) are outside everyone's personal space."""
    rules, (age, agent, kind) = settings.contact, timeline.tags[frame].unbind(1)
    offset = timeline.position[frame] - start[..., None]
    radius = start.new_tensor(list(settings.classes.values()))[kind]
    before, after, ghost = sweep(offset, offset, age, radius)
    gap = swept_gap(before, after, radius + rules.robot_radius, rules.height)
    return (ghost | (agent == hidden[:, None]) | (gap > rules.personal_space)).all(1)
