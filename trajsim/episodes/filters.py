"""Tests of candidate episodes against the recorded traffic."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from trajsim._util.trees import take_rows
from trajsim.config.settings import Settings
from trajsim.datatypes.terrain import Terrain
from trajsim.datatypes.timeline import AGE, AGENT, Timeline
from trajsim.episodes import tricks
from trajsim.episodes.blind_rollouts import BlindRollouts, Routes, manageable
from trajsim.episodes.encounters import NEVER, Crowds, Paths

AT_ONCE = 4096  # paths
ROLLOUTS_AT_ONCE = 8192


class Candidates(NamedTuple):
    """C possible episodes: each is a route, placed at a step of a recording."""

    leg: Tensor  # (C,) index into Routes
    recording: Tensor  # (C,)
    start: Tensor  # (C,) the recording's step
    frame: Tensor  # (C,) the same, on the timeline
    hidden: Tensor  # (C,) id of the agent taken out
    replaces: Tensor  # (C,) bool


class Judge:
    """Tests candidates against the recorded traffic."""

    def __init__(
        self, settings: Settings, timeline: Timeline, terrain: Terrain, routes: Routes, hard: bool
    ) -> None:
        self.settings, self.timeline, self.terrain = settings, timeline, terrain
        self.routes, self.hard, self.crowds = routes, hard, Crowds(settings, timeline)
        self.family = tricks.Tricks.of(tricks.family(settings), routes.route)
        plain = take_rows(self.family, slice(tricks.PLAIN if hard else 1))
        self.blind = BlindRollouts.of(settings, terrain, routes, plain)
        self.manageable = manageable(settings, terrain, routes, self.blind)

    def passing(self, candidates: Candidates) -> Candidates:
        """Those that make an episode, or a hard one."""
        tests = [lambda some: self.manageable[some.leg], self._starts_clear]
        if self.hard:
            tests += [partial(self._collides, trick) for trick in range(tricks.PLAIN)]
            tests += [self._replaced_agent_succeeds, self._has_no_surprise]
        for test in tests:
            if len(candidates.leg):
                parts = torch.arange(len(candidates.leg)).split(AT_ONCE)
                verdicts = [test(take_rows(candidates, part)) for part in parts]
                candidates = take_rows(candidates, torch.cat(verdicts))
        return candidates

    def successes(self, candidates: Candidates, tried: tricks.Tricks) -> Tensor:
        """(C, M) bool: which of these tricks succeed in each."""
        succeeds = torch.zeros(len(candidates.leg), len(tried.first), dtype=torch.bool)
        legs, size = candidates.leg.unique(), ROLLOUTS_AT_ONCE // len(tried.first)
        for some in legs[self.routes.limit[legs].argsort(stable=True)].split(size):
            routes = take_rows(self.routes, some)
            blind = BlindRollouts.of(self.settings, self.terrain, routes, tried)
            row, route = (candidates.leg[:, None] == some).nonzero().unbind(1)
            for pairs in blind.arrives[route].nonzero().split(AT_ONCE):
                which, trick = pairs.unbind(1)
                paths = _placed(blind, (route[which], trick), take_rows(candidates, row[which]))
                succeeds[row[which], trick] = self.crowds.first_contact(paths) == NEVER
        return succeeds

    def paths(self, some: Candidates, trick: int = 0) -> Paths:
        """The paths of one of the plain tricks; by default, of the one at the recorded pace."""
        return _placed(self.blind, (some.leg, trick), some)

    def _starts_clear(self, some: Candidates) -> Tensor:
        pose = self.blind.position[some.leg, 0, 0], self.blind.heading[some.leg, 0, 0]
        return self.crowds.starts_clear(*pose, some.frame, some.hidden)

    def _collides(self, trick: int, some: Candidates) -> Tensor:
        first = self.crowds.first_contact(self.paths(some, trick))
        return (first < NEVER) & (first >= self.settings.episodes.grace / self.settings.dt)

    def _replaced_agent_succeeds(self, some: Candidates) -> Tensor:
        if not some.replaces.any():
            return ~some.replaces
        routes, timeline = take_rows(self.routes, some.leg), self.timeline
        path = routes.recorded
        heading = torch.zeros_like(path[..., 0])
        if timeline.body is not None:
            tags = timeline.tags[some.frame]
            slot = ((tags[:, AGENT] == some.hidden[:, None]) & (tags[:, AGE] >= 0)).max(1).indices
            heading = timeline.body[self._frames(some, path.shape[1]), 2, slot[:, None]].to(path)
        paths = Paths(path, heading, routes.recorded_steps, some.frame, some.hidden)
        points = torch.cat([path, path.unfold(1, 2, 1).mean(-1)], 1)
        fine = self.terrain.clearance(routes.layout, points).amin(1) >= 0
        return ~some.replaces | fine.index_fill(0, self.crowds.encounters(paths, 0).path, False)

    def _has_no_surprise(self, some: Candidates) -> Tensor:
        rule = self.settings.episodes.surprise
        if rule is None:
            return torch.ones_like(some.replaces)
        paths = self.paths(some)
        steps = torch.arange(paths.heading.shape[1])
        frames = self._frames(some, len(steps))
        tags = self.timeline.tags[frames]
        begins = (tags[:, :, AGE] == 0) & (tags[:, :, AGENT] != some.hidden[:, None, None])
        row, step, slot = begins.nonzero().unbind(1)
        offset = paths.position[row] - self.timeline.position[frames[row, step], :, slot][:, None]
        near = (offset[..., :2].norm(dim=-1) < rule.radius) & (offset[..., 2].abs() < rule.height)
        near &= (steps - step[:, None]).abs() <= self.settings.steps(rule.time)
        near &= steps <= paths.steps[row, None]
        return torch.ones_like(some.replaces).index_fill(0, row[near.any(1)], False)

    def _frames(self, some: Candidates, steps: int) -> Tensor:
        return (some.frame[:, None] + torch.arange(steps)).clamp(max=len(self.timeline.tags) - 1)


def _placed(blind: BlindRollouts, which: tuple[Tensor, Tensor | int], some: Candidates) -> Paths:
    steps = blind.steps[which]
    used = (*which, slice(int(steps.max()) + 1 if len(steps) else 1))
    return Paths(blind.position[used], blind.heading[used], steps, some.frame, some.hidden)
