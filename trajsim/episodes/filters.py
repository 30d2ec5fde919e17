"""Tests of candidate episodes against the recorded traffic."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from trajsim._util.trees import take_rows
from trajsim.config.settings import Settings
from trajsim.datatypes.state import FAR
from trajsim.datatypes.timeline import AGE, AGENT, KIND, Timeline
from trajsim.engine import bodies
from trajsim.engine.contact import sweep, swept_gap
from trajsim.episodes.blind_rollouts import FLAT_OUT, JUST_IN_TIME, RECORDED_PACE, BlindRollouts

CELLS_AT_ONCE = 200_000  # candidates × steps × slots, to stay in the cache
BLOCK = 16  # frames that share a bounding box


class Candidates(NamedTuple):
    """C possible episodes: each is a blind rollout placed at a frame of the timeline."""

    rollout: Tensor  # (C,) index into BlindRollouts
    frame: Tensor  # (C,) of the timeline, at step 0
    hidden: Tensor  # (C,) id of the agent taken out
    replaces: Tensor  # (C,) bool


class Judge:
    """Tests candidates against the recorded traffic."""

    def __init__(self, settings: Settings, timeline: Timeline, rollouts: BlindRollouts) -> None:
        self.settings, self.timeline, self.rollouts = settings, timeline, rollouts
        self.reach = settings.robot_reach + max(settings.classes.values())
        if timeline.body is not None:
            self.reach += float(timeline.body[:, :2].norm(dim=1).max())
        self.boxes = _boxes(timeline)

    def passing(self, candidates: Candidates, hard: bool) -> Tensor:
        """The indices of the candidates that make an episode, or a hard one."""
        tests = [lambda some: self.rollouts.feasible[some.rollout], self._starts_clear]
        if hard:
            for speed in (RECORDED_PACE, FLAT_OUT, JUST_IN_TIME):
                tests.append(lambda some, speed=speed: self._blind_collides(some, speed))  # type: ignore[misc]
            tests += [self._replaced_agent_succeeds, self._has_no_surprise]
        index = torch.arange(len(candidates.rollout))
        slots = self.timeline.tags.shape[2]
        size = max(
            1, CELLS_AT_ONCE // (self.rollouts.blind.shape[2] * max(min(slots, 16), slots // 16))
        )
        for test in tests:
            if len(index):
                index = index[
                    torch.cat([test(take_rows(candidates, part)) for part in index.split(size)])
                ]
        return index

    def _starts_clear(self, some: Candidates) -> Tensor:
        start = self.rollouts.recorded[some.rollout, 0]
        heading = self.rollouts.blind_heading[some.rollout, 0, 0]
        return starts_clear(self.settings, self.timeline, some.frame, some.hidden, start, heading)

    def _blind_collides(self, some: Candidates, speed: int) -> Tensor:
        """(C,) whether the blind robot's first contact is after the grace, and with no newcomer."""
        settings, steps = self.settings, self.rollouts.blind_steps[some.rollout, speed]
        drive = some.rollout, speed, slice(int(steps.max()) + 1)
        gap, age = self._gaps(some, self.rollouts.blind[drive], self.rollouts.blind_heading[drive])
        touched = gap < 0
        collides, first = touched.any(2).max(1)
        rows = torch.arange(len(first))
        newcomer = age[rows, first] < settings.steps(settings.contact.newcomer_time)
        in_time = (first >= settings.episodes.grace / settings.dt) & (first < steps)
        return collides & in_time & ~(touched[rows, first] & newcomer).any(1)

    def _replaced_agent_succeeds(self, some: Candidates) -> Tensor:
        path = self.rollouts.recorded[some.rollout]
        heading = torch.zeros_like(path[..., 0])
        if self.timeline.body is not None:
            tags = self.timeline.tags[some.frame]
            slot = ((tags[:, AGENT] == some.hidden[:, None]) & (tags[:, AGE] >= 0)).max(1).indices
            heading = self.timeline.body[self._frames(some, path.shape[1]), 2, slot[:, None]]
        gap, _ = self._gaps(some, path, heading.to(path))
        under_way = torch.arange(gap.shape[1]) < self.rollouts.recorded_steps[some.rollout, None]
        touched = ((gap < 0).any(2) & under_way).any(1)
        return ~some.replaces | (~touched & self.rollouts.recorded_in_bounds[some.rollout])

    def _has_no_surprise(self, some: Candidates) -> Tensor:
        rule = self.settings.episodes.surprise
        if rule is None:
            return torch.ones_like(some.replaces)
        path = self.rollouts.blind[some.rollout, RECORDED_PACE]
        frames = self._frames(some, path.shape[1])
        position, tags = self.timeline.position[frames], self.timeline.tags[frames]
        begins = (tags[:, :, AGE] == 0) & (tags[:, :, AGENT] != some.hidden[:, None, None])
        row, step, slot = begins.nonzero().unbind(1)
        offset = path[row] - position[row, step, :, slot][:, None]
        near = (offset[..., :2].norm(dim=-1) < rule.radius) & (offset[..., 2].abs() < rule.height)
        steps = torch.arange(path.shape[1])
        near &= (steps - step[:, None]).abs() <= self.settings.steps(rule.time)
        near &= steps <= self.rollouts.blind_steps[some.rollout[row], RECORDED_PACE, None]
        return torch.ones_like(some.replaces).index_fill(0, row[near.any(1)], False)

    def _gaps(self, some: Candidates, path: Tensor, heading: Tensor) -> tuple[Tensor, Tensor]:
        frames = self._frames(some, path.shape[1])
        slots = self._near(frames, path)
        return _gaps(self.settings, self.timeline, frames, slots, some.hidden, path, heading)

    def _near(self, frames: Tensor, path: Tensor) -> Tensor:
        """(C, n) slots: all whose box meets the path's in some block, and others as padding."""
        block = frames[:, 1:] // BLOCK
        first, reach = block[:, :1], self.reach
        place, count = (block - first)[..., None].expand(-1, -1, 2), block.shape[1] // BLOCK + 2
        start, end = path[:, :-1, :2], path[:, 1:, :2]
        empty = path.new_full((len(path), count, 2), FAR)
        low = empty.scatter_reduce(1, place, start.minimum(end), "amin") - reach
        high = (-empty).scatter_reduce(1, place, start.maximum(end), "amax") + reach
        blocks = (first + torch.arange(count)).clamp(max=len(self.boxes[0]) - 1)
        near = (self.boxes[0][blocks] <= high[..., None]) & (
            self.boxes[1][blocks] >= low[..., None]
        )
        near = near.all(2).any(1)
        return near.to(torch.uint8).topk(max(int(near.sum(1).max()), 1)).indices

    def _frames(self, some: Candidates, steps: int) -> Tensor:
        return (some.frame[:, None] + torch.arange(steps)).clamp(max=len(self.timeline.tags) - 1)


def _boxes(timeline: Timeline) -> tuple[Tensor, Tensor]:
    """(blocks, 2, S) the least and the greatest x and y of each slot, over the steps that end in
    each block of frames."""
    absent, corners = (timeline.tags[:, AGE] < 0)[:, None], []
    for sign in (1, -1):
        values = (sign * timeline.position[:, :2]).masked_fill_(absent, FAR)
        padded = functional.pad(values, (0, 0, 0, 0, 1, -len(values) % BLOCK), value=FAR)
        corners.append(sign * padded.unfold(0, BLOCK + 1, BLOCK).amin(3))
    return corners[0], corners[1]


def starts_clear(
    settings: Settings,
    timeline: Timeline,
    frame: Tensor,
    hidden: Tensor,
    start: Tensor,
    heading: Tensor,
) -> Tensor:
    """(C,) whether robots at `start` (C, D) are outside everyone's personal space."""
    frames, path, heading = (torch.stack([each, each], 1) for each in (frame, start, heading))
    slots = torch.arange(timeline.tags.shape[2])[None]
    gap, _ = _gaps(settings, timeline, frames, slots, hidden, path, heading)
    return (gap[:, 0] > settings.contact.personal_space).all(1)


def _gaps(
    settings: Settings,
    timeline: Timeline,
    frames: Tensor,
    slots: Tensor,
    hidden: Tensor,
    path: Tensor,
    heading: Tensor,
) -> tuple[Tensor, Tensor]:
    """(C, T, n) the gap and the age of `slots` (C, n), at each step of paths (C, T + 1, D).

    Gaps between boxes are exact only within the personal space.
    """
    rules, index = settings.contact, (frames[..., None], slice(None), slots[:, None])
    position, tags = (table[index].mT for table in (timeline.position, timeline.tags))
    age, agent, kind = (tags[:, 1:, plane] for plane in (AGE, AGENT, KIND))
    offset = position - path[..., None]
    radius = path.new_tensor(list(settings.classes.values()))[kind]
    start, end, ghost = sweep(offset[:, :-1], offset[:, 1:], age, radius)
    ghost |= agent == hidden[:, None, None]
    if timeline.body is None:
        gap = swept_gap(start, end, radius + rules.robot_radius, rules.height)
        return gap.masked_fill(ghost, FAR), age
    body = timeline.body[index].to(path)  # (C, T + 1, n, 3)
    reach = radius.maximum(body[:, 1:, :, :2].norm(dim=-1)) + settings.robot_reach
    gap = swept_gap(start, end, reach, None).masked_fill(ghost, FAR)
    near = row, step, slot = (gap <= rules.personal_space).nonzero(as_tuple=True)
    pair = bodies.Pair.of(
        settings,
        (heading[row, step], heading[row, step + 1]),
        (body[near][..., None], body[row, step + 1, slot, :, None]),
        age[near][:, None],
        radius[near][:, None],
    )
    start, end = ([axis[near][:, None] for axis in each] for each in (start, end))
    return gap.index_put(near, bodies.swept_gap(start, end, pair)[:, 0]), age
