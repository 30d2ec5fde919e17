"""A tracker's recent reports, at whatever times they came, resampled to a predictor's step."""

from collections.abc import Hashable, Sequence

import numpy as np

from trajsim.config.settings import Horizon
from trajsim.datatypes.arrays import Array

ROUNDING = 1e-6  # seconds


class LiveTracks:
    """A table with a row for each report, and a column for each agent that is not yet forgotten.

    Args:
        forget: Seconds after which an agent that is no longer reported is dropped.
    """

    def __init__(self, horizon: Horizon, dimensions: int, forget: float) -> None:
        self.dt, self.forget = horizon.dt, forget
        self.offsets = np.arange(1 - horizon.observed, 1) * horizon.dt
        self.ids: list[Hashable] = []
        self.kind: Array = np.zeros(0, np.int64)  # (N,)
        self.last_seen: Array = np.zeros(0)  # (N,) seconds
        self.time = np.zeros(0)  # (T,) seconds
        self.position = np.zeros((0, 0, dimensions))  # (T, N, D) metres; NaN where not reported

    def add(self, time: float, ids: Sequence[Hashable], position: Array, kind: Array) -> None:
        """Take in a report of (n,) agents, which is no earlier than the last."""
        column = {id: number for number, id in enumerate(self.ids)}
        columns = [column.setdefault(id, len(column)) for id in ids]
        rows, known = len(self.time), len(self.ids)
        is_later = not rows or time > self.time[-1] + ROUNDING
        table = np.full((rows + is_later, len(column), self.position.shape[2]), np.nan)
        table[:rows, :known], table[-1, columns] = self.position, position
        times = np.append(self.time, time) if is_later else self.time
        kinds, last_seen = (np.resize(each, len(column)) for each in (self.kind, self.last_seen))
        kinds[columns], last_seen[columns] = kind, time

        stays = np.flatnonzero(time - last_seen <= self.forget + ROUNDING)
        first = np.searchsorted(times, time + self.offsets[0] - self.forget - ROUNDING)
        everyone = list(column)
        self.ids, self.kind = [everyone[each] for each in stays], kinds[stays]
        self.last_seen, self.time = last_seen[stays], times[first:]
        self.position = table[first:, stays]

    def history(self, offsets: Array | None = None) -> tuple[Array, Array]:
        """Positions (N, H, D) up to the last report's time, and which are known (N, H).

        Gaps are crossed in a straight line, and an agent that is missing goes on as it was going.
        `offsets` (H,) are the seconds from that time, by default the predictor's steps.
        """
        reported, row = ~np.isnan(self.position[..., 0]), np.arange(len(self.time))[:, None]
        before = np.maximum.accumulate(np.where(reported, row, -1))
        after = np.minimum.accumulate(np.where(reported, row, len(row))[::-1])[::-1]
        agent, began = np.arange(len(self.ids)), self.time[after[0]]

        def at(time: Array) -> Array:
            """(H, N) seconds within the tracks, to (H, N, D)."""
            low = before[np.searchsorted(self.time, time + ROUNDING) - 1, agent]
            high = after[np.searchsorted(self.time, time - ROUNDING), agent]
            share = (time - self.time[low]) / (self.time[high] - self.time[low]).clip(min=ROUNDING)
            start, end = self.position[low, agent], self.position[high, agent]
            return start + (end - start) * share[..., None]

        wanted = (self.time[-1] + (self.offsets if offsets is None else offsets))[:, None]
        # Half a step of track gives a velocity. Any less would be mostly noise.
        span = np.minimum(self.last_seen - began, self.dt)
        moves = span >= self.dt / 2 - ROUNDING
        within = wanted.clip(began, self.last_seen)
        points = at(np.vstack([within, self.last_seen - span, self.last_seen]))
        velocity = (points[-1] - points[-2]) * (moves / span.clip(min=ROUNDING))[:, None]
        position = points[:-2] + velocity * (wanted - within)[..., None]
        seen = (wanted >= began - ROUNDING) & moves
        seen[-2], seen[-1] = moves, True
        return position.swapaxes(0, 1), seen.T
