"""Repairs that make tracker output fit to drive among. Each adds what it did to a tally."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from trajsim.data.paths import interpolate
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.recording import Recording

Tally = Counter[str]
EASING_PASSES = 200


def drop_rows(recording: Recording, drop: Array, tally: Tally, reason: str) -> Recording:
    """Drop the rows where the mask `drop` is true, and count them under `reason`."""
    tally[reason] += int(drop.sum())
    return recording.select(~drop)


def count_gaps(recording: Recording, tally: Tally) -> None:
    """Count the gaps in agents' tracks. A Recording is already split at them."""
    tally["gaps split"] += len(recording.starts) - len(np.unique(recording.agent))


def trim_frozen(recording: Recording, tally: Tally) -> Recording:
    """Drop tracks that never move, and runs of two or more motionless steps at a track's ends."""
    moved = recording.speed > 0
    frozen = np.ones(len(recording), dtype=bool)
    for rows in recording.tracks():
        moves = np.flatnonzero(moved[rows])
        if len(moves):
            length = rows.stop - rows.start
            begin = moves[0] - 1 if moves[0] > 2 else 0
            end = moves[-1] + 1 if length - 1 - moves[-1] >= 2 else length
            frozen[rows][begin:end] = False
    return drop_rows(recording, frozen, tally, "frozen rows dropped")


def join_pieces(
    recording: Recording, tally: Tally, *, overlap: int, apart: int, within: float
) -> Recording:
    """Join a track's end to another's start, one to one and nearest first.

    They may share up to `overlap` steps or lie up to `apart` steps apart, `within` metres of each
    other. The joined track has the class of most of its rows, and the first piece's id unless
    another track has that already.
    """
    starts, lengths, position = recording.starts, recording.lengths, recording.position
    begin = recording.step[starts]
    end = begin + lengths - 1
    candidates = []
    for a, b in _pairs_beginning_between(
        begin, np.maximum(end - overlap + 1, begin + 1), end + apart
    ):
        if end[b] > end[a]:
            shared = max(end[a] - begin[b] + 1, 1)
            tail = position[starts[a] + lengths[a] - shared :][:shared]
            distance = np.linalg.norm(tail - position[starts[b] :][:shared], axis=1).mean()
            if distance < within:
                candidates.append((distance, a, b))
    following: dict[int, int] = {}
    continued: set[int] = set()
    for _, a, b in sorted(candidates):
        if a not in following and b not in continued:
            following[a] = b
            continued.add(b)
    tally["pieces joined"] += len(following)

    tracks, used, spare = [], set(), itertools.count(recording.agent.max(initial=0) + 1)
    for head in sorted(set(range(len(starts))) - continued):
        chain = [head]
        while chain[-1] in following:
            chain.append(following[chain[-1]])
        rows = np.concatenate([np.arange(lengths[piece]) + starts[piece] for piece in chain])
        agent = recording.agent[rows[0]]
        tracks.append(_merge(recording.take(rows), next(spare) if agent in used else agent))
        used.add(agent)
    return Recording.concatenate(tracks) if tracks else recording


def split_at_jumps(recording: Recording, tally: Tally, *, speed: float | Array) -> Recording:
    """Split tracks at steps faster than `speed`, in m/s: one value, or one for each row."""
    jumps = recording.speed > speed
    tally["jumps split"] += int(jumps.sum())
    return recording.cut(jumps)


def split_at_jolts(recording: Recording, tally: Tally, *, acceleration: float | Array) -> Recording:
    """Split tracks after corners that would need more than `acceleration`: m/s², or one a row.

    Such a corner is a tracker that slips to somebody else.
    """
    velocity = recording.velocity
    change = np.linalg.norm(velocity - np.roll(velocity, 1, 0), axis=1)
    jolts = (change > acceleration * recording.dt) & ~recording.first & ~np.roll(recording.first, 1)
    tally["jolts split"] += int(jolts.sum())
    return recording.cut(jolts)


def split_at_reversals(recording: Recording, tally: Tally, *, speed: float | Array) -> Recording:
    """Split tracks that double back, at over `speed` in the second before and in the one after.

    That is m/s: one value, or one for each row.
    """
    span, position, track = round(1 / recording.dt), recording.position, recording.track
    ways = position - np.roll(position, span, 0), np.roll(position, -span, 0) - position
    lengths = np.linalg.norm(ways, axis=2)
    back = (ways[0] * ways[1]).sum(1) < -0.5 * lengths.prod(0)  # by over 120°
    age = np.arange(len(recording)) - recording.starts[track]
    back &= (age >= span) & (age < recording.lengths[track] - span)
    back &= lengths.min(0) > speed * span * recording.dt
    tally["reversals split"] += int(back.sum())
    return recording.cut(back)


def ease_jolts(recording: Recording, tally: Tally, *, acceleration: float | Array) -> Recording:
    """Round off the corners that would need more than `acceleration`: m/s², or one for each row.

    Such a corner is a tracker catching up. Only the rows round it move, and only a little.
    """
    position = recording.position.astype(np.float64)
    most = np.broadcast_to(acceleration * recording.dt**2, len(recording))
    is_inner = ~recording.first & ~np.roll(recording.first, -1)
    rows = np.flatnonzero(is_inner)
    for _ in range(EASING_PASSES):
        bend = position[rows - 1] - 2 * position[rows] + position[rows + 1]
        size = np.linalg.norm(bend, axis=1)
        if not (over := size > most[rows]).any():
            break
        # Aiming a little under the limit ends this in a few passes.
        rows, excess = rows[over], bend[over] * (1 - 0.9 * most[rows] / size.clip(1e-9))[over, None]
        for offset, share in ((-1, -0.1), (0, 0.2), (1, -0.1)):
            position[rows + offset] += share * excess
        rows = np.unique(rows[:, None] + np.arange(-2, 3)).clip(0, len(recording) - 1)
        rows = rows[is_inner[rows]]
    eased = replace(recording, position=position.astype(np.float32))
    tally["rows eased at jolts"] += int((eased.position != recording.position).any(1).sum())
    return eased


def drop_duplicates(recording: Recording, tally: Tally, *, within: float) -> Recording:
    """Drop the shorter of two tracks that, for half of its length or more, follow one agent."""
    starts, lengths, position = recording.starts, recording.lengths, recording.position
    begin = recording.step[starts]
    end = begin + lengths - 1
    duplicate = np.zeros(len(starts), dtype=bool)
    for a, b in _pairs_beginning_between(begin, begin, end):
        shared = min(end[a], end[b]) - begin[b] + 1
        shorter = min(a, b, key=lambda track: (lengths[track], track))
        if a != b and 2 * shared >= lengths[shorter]:
            of_a = position[starts[a] + begin[b] - begin[a] :][:shared]
            distance = np.linalg.norm(of_a - position[starts[b] :][:shared], axis=1)
            duplicate[shorter] |= distance.min() < within and np.median(distance) < within
    tally["duplicate tracks dropped"] += int(duplicate.sum())
    return recording.select(~duplicate[recording.track])


def keep_speeds(
    recording: Recording, tally: Tally, *, least: float, most: float, window: int
) -> Recording:
    """Keep the rows whose ground speed is from `least` to `most` m/s.

    Speed is taken over `window` steps each way, because timestamps jitter.
    """
    rows, starts, track = np.arange(len(recording)), recording.starts, recording.track
    before = np.maximum(rows - window, starts[track])
    after = np.minimum(rows + window, (starts + recording.lengths - 1)[track])
    moved = np.linalg.norm((recording.position[after] - recording.position[before])[:, :2], axis=1)
    speed = moved / (np.maximum(after - before, 1) * recording.dt)
    unfit = (speed < least) | (speed > most)
    return drop_rows(recording, unfit, tally, "rows too slow or too fast dropped")


def drop_short(recording: Recording, tally: Tally, *, seconds: float) -> Recording:
    """Drop the tracks that last less than `seconds`."""
    short = (recording.lengths - 1) * recording.dt < seconds
    return drop_rows(recording, short[recording.track], tally, "rows of short tracks dropped")


def _pairs_beginning_between(begin: Array, low: Array, high: Array) -> Iterator[tuple[int, int]]:
    """Each pair of tracks (a, b) with low[a] <= begin[b] <= high[a]."""
    order = np.argsort(begin, kind="stable")
    lows, highs = np.searchsorted(begin[order], low), np.searchsorted(begin[order], high, "right")
    for a in range(len(begin)):
        for b in order[lows[a] : highs[a]].tolist():
            yield a, b


def _merge(pieces: Recording, agent: int) -> Recording:
    """One track from pieces: their mean where they overlap, a straight line across a gap."""
    age = pieces.step - pieces.step[0]
    count = np.bincount(age)
    ages, seen = np.arange(len(count)), count > 0
    sums = np.column_stack([np.bincount(age, axis) for axis in pieces.position.T])
    position = interpolate(ages, ages[seen], sums[seen] / count[seen, None])
    return replace(
        pieces.take(np.zeros_like(ages)),
        step=(pieces.step[0] + ages).astype(np.int32),
        agent=np.full(len(ages), agent, dtype=np.int32),
        kind=np.full(len(ages), np.bincount(pieces.kind).argmax(), dtype=np.int8),
        position=position.astype(np.float32),
        first=ages == 0,
    )
