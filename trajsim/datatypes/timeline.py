"""Recordings laid end to end as dense tensors, so that any moment is one lookup."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trajsim._util.errors import InputError
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.recording import MAX_AGENTS, Recording
from trajsim.datatypes.robot import STOPPED

AGE, AGENT, KIND = range(3)  # the planes of `Timeline.tags`
LANES = 16  # slots come in whole vectors, which spares compiled loops their remainders
MAX_CELLS = 400_000_000


class Timeline(NamedTuple):
    """T frames of S slots. A track keeps one slot, which is reused when the track ends.

    So memory follows the most agents present at once, not all the agents ever seen.
    """

    position: Tensor  # (T, D, S) metres; each coordinate is a contiguous plane, for speed
    tags: Tensor  # (T, 3, S) int32: steps since the track began (-1: empty), agent's id, class
    context: Tensor  # (T, C)
    origin: Tensor  # (recordings,) the frame that each recording's step 0 would have
    begin: Tensor  # (recordings,) first frame
    end: Tensor  # (recordings,) last frame
    # (T, 3, S) where any is a box: half the length and half the width, 0 for a disc; the heading
    body: Tensor | None = None

    @classmethod
    def of(
        cls,
        recordings: Sequence[Recording],
        least: int = 0,
        boxes: Sequence[tuple[float, float]] | None = None,
    ) -> "Timeline":
        """Lay recordings end to end. Each keeps its first `least` steps, even empty ones."""
        first_step = np.array([r.step.min() for r in recordings], dtype=np.int64)
        last_step = np.array([r.step.max() for r in recordings])
        if least:
            first_step, last_step = first_step.clip(max=0), last_step.clip(min=least - 1)
        steps = last_step - first_step + 1
        begin = np.cumsum(steps) - steps
        rows = Recording.concatenate(recordings)
        frame = rows.step + np.repeat(begin - first_step, [len(r) for r in recordings])
        starts, lengths = rows.starts, rows.lengths
        slot = np.repeat(_assign_slots(frame[starts], lengths), lengths)
        frames, slots = int(steps.sum()), int(slot.max()) + 1
        if slots > MAX_AGENTS or frames * slots > MAX_CELLS:
            raise InputError(
                f"{frames:,} steps of up to {slots:,} agents is past the limit of {MAX_AGENTS:,} "
                f"agents at once and {MAX_CELLS:,} steps × agents"
            )
        if slots > LANES:
            slots += -slots % LANES

        position = np.zeros((frames, rows.position.shape[1], slots), dtype=np.float32)
        position[frame, :, slot] = rows.position
        tags = np.zeros((frames, 3, slots), dtype=np.int32)
        tags[:, AGE] = -1
        age = np.arange(len(rows)) - np.repeat(starts, lengths)
        for plane, values in ((AGE, age), (AGENT, rows.agent), (KIND, rows.kind)):
            tags[frame, plane, slot] = values
        # A frame with nobody in it keeps the last known context.
        known = np.zeros(frames, dtype=np.int64)
        known[frame] = frame
        context = np.zeros((frames, rows.context.shape[1]), dtype=np.float32)
        context[frame] = rows.context
        context = context[np.maximum.accumulate(known)]
        arrays = (position, tags, context, begin - first_step, begin, begin + steps - 1)
        timeline = cls(*map(torch.from_numpy, arrays))
        if boxes is None:
            return timeline
        body = np.zeros((frames, 3, slots), dtype=np.float32)
        body[frame, :, slot] = _bodies(rows, np.array(boxes))
        return timeline._replace(body=torch.from_numpy(body))

    def recording(self, frame: Tensor) -> Tensor:
        """Which recording each frame is of."""
        return torch.searchsorted(self.end, frame.contiguous())

    def follow(self, frame: Tensor, slot: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
        """Look up the tracks in `slot` (B, N) at `frame` (B,), `offsets` (L,) frames later.

        Gives positions (B, N, L, D), zero where a track is absent, and presence (B, N, L).
        """
        then = (frame[:, None, None] + offsets).clamp(0, len(self.position) - 1)
        slot, age = slot[:, :, None], self.tags[:, AGE]
        age_now = age[frame[:, None, None], slot]
        present = (age[then, slot] == age_now + offsets) & (age_now >= 0) & (age_now >= -offsets)
        return self.position[then, :, slot] * present[..., None], present


def _bodies(rows: Recording, boxes: Array) -> Array:
    """(rows, 3) as in `Timeline.body`, from each class's usual length and width (classes, 2).

    With no recorded heading, an agent faces the way that it last moved, or else will first move.
    """
    index, track = np.arange(len(rows)), rows.track
    moving = rows.speed > STOPPED
    last = np.maximum.accumulate(np.where(moving, index, 0))
    following = np.minimum.accumulate(np.where(moving, index, len(rows) - 1)[::-1])[::-1]
    source = np.where(moving[last] & (track[last] == track), last, following)
    east, north = (rows.velocity[source, :2] * (track[source] == track)[:, None]).T
    usual = np.column_stack([boxes[rows.kind], np.arctan2(north, east)])
    body = usual if rows.body is None else np.where(np.isnan(rows.body), usual, rows.body)
    body[:, :2] *= (usual[:, :2] > 0) / 2
    return body


def _assign_slots(begin: Array, length: Array) -> Array:
    """(tracks,) each track's slot: the lowest that is free when it begins."""
    slots = np.empty(len(begin), dtype=np.int64)
    free: list[int] = []
    taken: list[tuple[int, int]] = []  # (frame at which it is free again, slot)
    order = np.argsort(begin, kind="stable")
    for track, start, steps in np.column_stack([order, begin[order], length[order]]).tolist():
        while taken and taken[0][0] <= start:
            heapq.heappush(free, heapq.heappop(taken)[1])
        slots[track] = slot = heapq.heappop(free) if free else len(taken)
        heapq.heappush(taken, (start + steps, slot))
    return slots
