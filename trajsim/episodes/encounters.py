"""Who a path comes near, when it is placed among the recorded traffic."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from trajsim._util.trees import map_tensors, take_rows
from trajsim.config.settings import Settings
from trajsim.datatypes.state import FAR
from trajsim.datatypes.timeline import AGE, KIND, Timeline
from trajsim.engine import bodies
from trajsim.engine.contact import swept_gap

BLOCK = 8  # frames that share a bounding box
CELLS_AT_ONCE = 500_000  # paths × blocks × slots, to stay in the cache
NEVER = 2**30  # a step


class Paths(NamedTuple):
    """C paths of the robot, each placed at a frame of the timeline."""

    position: Tensor  # (C, T + 1, D) metres
    heading: Tensor  # (C, T + 1) radians
    steps: Tensor  # (C,) of those T that count
    frame: Tensor  # (C,) at step 0
    hidden: Tensor  # (C,) id of the agent that is taken out


class Encounters(NamedTuple):
    """N moments at which a path is near someone."""

    path: Tensor  # (N,) index into Paths
    step: Tensor  # (N,) it is the one from `step` to `step + 1`
    slot: Tensor  # (N,)
    age: Tensor  # (N,) the other's, at the end of the step
    gap: Tensor  # (N,) metres


class Crowds:
    """The recorded traffic, with bounding boxes by which most of it is passed over."""

    def __init__(self, settings: Settings, timeline: Timeline) -> None:
        self.settings, self.timeline = settings, timeline
        self.radii, self.slots = (
            torch.tensor(list(settings.classes.values())),
            timeline.tags.shape[2],
        )
        # By frame and slot at once, so that each lookup is one row.
        self.position, self.tags = (table.mT.flatten(0, 1) for table in timeline[:2])
        size = self.radii[timeline.tags[:, KIND]]
        absent = (timeline.tags[:, AGE] < 0) | (size == 0)
        if timeline.body is not None:
            size = size.maximum(timeline.body[:, :2].norm(dim=1))
        ground = timeline.position[:, :2]
        edges = (torch.cat([ground, -ground], 1) - size[:, None]).masked_fill_(absent[:, None], FAR)
        edges = functional.pad(edges, (0, 0, 0, 0, 0, BLOCK + 1 - len(edges) % BLOCK), value=FAR)
        # (blocks, 4, S) the least x, y, -x and -y, over the steps that begin in each block
        self.boxes = edges.unfold(0, BLOCK + 1, BLOCK).amin(3)

    def encounters(self, paths: Paths, within: float) -> Encounters:
        """Every step of these paths that has a gap under `within` metres, with each other agent."""
        size = max(CELLS_AT_ONCE * BLOCK // (paths.heading.shape[1] * self.slots), 1)
        parts = []
        for first in range(0, max(len(paths.steps), 1), size):
            found = self._encounters(take_rows(paths, slice(first, first + size)), within)
            parts.append(found._replace(path=found.path + first))
        return map_tensors(lambda *each: torch.cat(each), *parts)

    def first_contact(self, paths: Paths) -> Tensor:
        """(C,) the first step of each path that is sure to be a collision, or NEVER.

        Nobody counts who has been excused as a newcomer, even after they have been clear.
        """
        rules, slots = self.settings.contact, self.slots
        path, step, slot, age, gap = self.encounters(paths, rules.personal_space)
        pairs, pair = (path * slots + slot).unique(return_inverse=True)
        is_new = age < self.settings.steps(rules.newcomer_time)
        excused_from = _least(step.masked_fill(~is_new, NEVER), pair, len(pairs))
        counts = (gap < 0) & (step < excused_from[pair])
        return _least(step[counts], path[counts], len(paths.steps))

    def starts_clear(self, start: Tensor, heading: Tensor, frame: Tensor, hidden: Tensor) -> Tensor:
        """(C,) whether robots that stand at `start` (C, D) for a step keep their personal space."""
        start, heading = (torch.stack([each, each], 1) for each in (start, heading))
        paths = Paths(start, heading, torch.ones_like(frame), (frame - 1).clamp(min=0), hidden)
        near = self.encounters(paths, self.settings.contact.personal_space)
        return torch.ones(len(frame), dtype=torch.bool).index_fill(0, near.path, False)

    def _encounters(self, paths: Paths, within: float) -> Encounters:
        timeline, rules = self.timeline, self.settings.contact
        paths = paths._replace(position=paths.position.float(), heading=paths.heading.float())
        path, step, slot = self._maybe_near(paths, within + self.settings.robot_reach)
        frame = (paths.frame.index_select(0, path) + step).clamp(max=len(timeline.tags) - 2)
        ours, theirs = path * paths.heading.shape[1] + step, frame * self.slots + slot
        age, agent, kind = self.tags.index_select(0, theirs + self.slots).unbind(1)
        before, after = (
            self.position.index_select(0, theirs + ahead * self.slots)
            - paths.position.flatten(0, 1).index_select(0, ours + ahead)
            for ahead in (0, 1)
        )
        before, radius = (
            torch.where(age[:, None] > 0, before, after),
            self.radii.index_select(0, kind),
        )
        start, end = before.T.contiguous().unbind(), after.T.contiguous().unbind()
        if timeline.body is None:
            gap = swept_gap(start, end, radius + rules.robot_radius, rules.height)
        else:
            body = [timeline.body[frame + ahead, :, slot] for ahead in (0, 1)]
            reach = radius.maximum(body[1][:, :2].norm(dim=1)) + self.settings.robot_reach
            gap = swept_gap(start, end, reach, None)
            near = (gap < within).nonzero()[:, 0]
            headings = [paths.heading[path[near], step[near] + ahead] for ahead in (0, 1)]
            pair = bodies.Pair.of(
                self.settings,
                (headings[0], headings[1]),
                (body[0][near, :, None], body[1][near, :, None]),
                age[near, None],
                radius[near, None],
            )
            near_start, near_end = ([axis[near, None] for axis in each] for each in (start, end))
            gap[near] = bodies.swept_gap(near_start, near_end, pair)[:, 0]
        near = ((gap < within) & (age >= 0) & (radius > 0)).nonzero()[:, 0]
        near = near[agent[near] != paths.hidden[path[near]]]
        return take_rows(Encounters(path, step, slot, age, gap), near)

    def _maybe_near(self, paths: Paths, reach: float) -> tuple[Tensor, Tensor, Tensor]:
        """The path, step and slot (N,) of each step in a block where two bounding boxes meet."""
        blocks = torch.arange(paths.heading.shape[1] // BLOCK + 2)
        begins = blocks * BLOCK - (paths.frame % BLOCK)[:, None]  # (C, blocks) steps of the path
        steps = (begins[:, :1] + torch.arange(len(blocks) * BLOCK + 1)).clamp(min=0)
        steps = steps.minimum(paths.steps[:, None])
        ground = paths.position.permute(2, 0, 1)[:2].gather(2, steps.expand(2, -1, -1))
        farthest = functional.max_pool1d(torch.cat([ground, -ground]), BLOCK + 1, BLOCK) + reach
        used = (begins < paths.steps[:, None]).flatten().nonzero()[:, 0]
        block = ((paths.frame // BLOCK)[:, None] + blocks).flatten()[used]
        boxes = self.boxes.index_select(0, block.clamp(max=len(self.boxes) - 1))
        apart = boxes.sub_(farthest.flatten(1).T[used, :, None]).amax(1)
        row, slot = (apart <= 0).nonzero().unbind(1)
        path, step = (
            used[row] // len(blocks),
            begins.flatten()[used[row], None] + torch.arange(BLOCK),
        )
        counts = ((step >= 0) & (step < paths.steps[path, None])).flatten().nonzero()[:, 0]
        row = counts // BLOCK
        return path.index_select(0, row), step.take(counts), slot.index_select(0, row)


def _least(values: Tensor, group: Tensor, groups: int) -> Tensor:
    return values.new_full((groups,), NEVER).scatter_reduce(0, group, values, "amin")
