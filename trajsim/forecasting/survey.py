"""Making a dataset's Atlas, by counting what its `train` split holds. Nothing is learned.

Its tables, for L places, M moments of tracks, and E entrances a place:

    grid       (L, 4) the lattice's left and bottom and its cell, and the typical move
    index      (L, bins, P) the moments nearest to each bin, each of another track; 0 is none
    points     (M, 5, D) a step before each moment, the moment, and each third of the horizon after
    tags       (M, 4) its recording, agent, class and age
    entrances  (L, E, 2, D) where newcomers are when they appear, and a second later
    arrivals   (L, E, 2) the radius of each entrance, and its agents a second
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from trajsim._util import cache
from trajsim.config.settings import Horizon, MapRules
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Dataset
from trajsim.datatypes.recording import Recording
from trajsim.datatypes.site import SHAPE, Atlas, Site, bins_of, flat_bin
from trajsim.datatypes.terrain import Terrain
from trajsim.interfaces.predictor import Predictor, Task

CPU = torch.device("cpu")
PRECEDENTS, ENTRANCES = 8, 16
MOST_ROWS, MOST_ARRIVALS = 150_000, 1500  # that are read at one place, evenly spread
YOUTH = 0.3  # bins² by which a track's first moment is preferred, to serve those that just came
ENTRANCE_RADIUS = 2.0  # cells
NEIGHBOURING = np.indices((3, 3, 3, 3)).reshape(4, -1).T - 1  # bins


class _Moments(NamedTuple):
    points: Array  # (M, 5, D)
    tags: Array  # (M, 4)
    track: Array  # (M,)


def site_for(
    predictor: Predictor | None,
    dataset: Dataset,
    task: Task,
    recordings: Sequence[Recording],
    device: torch.device = CPU,
) -> Site | None:
    """The Site of each of these recordings of the dataset, if the predictor reads it."""
    if predictor is None or not predictor.reads_site:
        return None
    return survey(dataset, task, device).site(recordings)


@lru_cache(maxsize=2)
def survey(dataset: Dataset, task: Task, device: torch.device) -> Atlas:
    """The Atlas of a dataset, on a device. With no `train` split it holds only the maps.

    Each layout is a place. With no layouts all is one place if the task has a fixed map, and
    otherwise each recording's name is one.
    """
    known = [recording for recording in dataset.recordings if recording.split == "train"]
    names = {name: i for i, name in enumerate(dict.fromkeys(r.name for r in dataset.recordings))}
    by_name = not (dataset.layouts or task.symmetry.fixed_map)

    def place_of(recording: Recording) -> int:
        return names[recording.name] if by_name else recording.layout

    def build() -> cache.Entry:
        places = defaultdict(list)
        for recording in known:
            places[place_of(recording)].append(recording)
        count = len(names) if by_name else max(len(dataset.layouts), 1)
        return _tables([places[place] for place in range(count)], names, task), {}

    identity = dataset.fingerprint, task.horizon, by_name
    code = cache.code_stamp(Path(__file__), cache.CORE / "datatypes")
    arrays = cache.cached("atlas", identity, code, build)[0]
    tables = {name: torch.from_numpy(array).to(device) for name, array in sorted(arrays.items())}
    grids = dataset.grids
    terrain = grids and Terrain(grids, MapRules(grids.cell), device)
    return Atlas(tables, list(names), place_of, terrain)


def _tables(places: list[list[Recording]], names: dict[str, int], task: Task) -> dict[str, Array]:
    count, dimensions = len(places), task.dimensions
    grid = np.ones((count, 4), np.float32)
    index = np.zeros((count, math.prod(SHAPE), PRECEDENTS), np.int32)
    entrances = np.zeros((count, ENTRANCES, 2, dimensions), np.float32)
    arrivals = np.zeros((count, ENTRANCES, 2), np.float32)
    points, tags = [np.zeros((1, 5, dimensions))], [np.zeros((1, 4))]
    for place, recordings in enumerate(places):
        if not recordings:
            continue
        moments = _moments(recordings, names, task.horizon)
        grid[place] = _grid(moments.points)
        table, used = _index(grid[place], moments)
        index[place] = np.where(table < 0, 0, table + sum(map(len, points)))
        points.append(moments.points[used])
        tags.append(moments.tags[used])
        reach = ENTRANCE_RADIUS * grid[place, 2]
        for slot, (path, *rest) in enumerate(_entrances(recordings, task.horizon, reach)):
            entrances[place, slot], arrivals[place, slot] = path, rest
    return {
        "grid": grid,
        "index": index,
        "points": np.concatenate(points).astype(np.float32),
        "tags": np.concatenate(tags).astype(np.int32),
        "entrances": entrances,
        "arrivals": arrivals,
    }


def _moments(recordings: Sequence[Recording], names: dict[str, int], horizon: Horizon) -> _Moments:
    """The moments of a place's tracks; of only some of the tracks, if there are very many."""
    rows, stride = Recording.concatenate(recordings), round(horizon.dt / recordings[0].dt)
    source = np.repeat([names[r.name] for r in recordings], [len(r) for r in recordings])
    track = rows.track
    now = np.flatnonzero(track % -(-len(rows) // MOST_ROWS) == 0)
    age = (now - rows.starts[track[now]]) // stride
    offsets = np.array([-1, 0, *(round(horizon.future * n / 3) for n in (1, 2, 3))]) * stride
    points = _onward(rows, now, offsets * ((age > 0)[:, None] | (offsets > 0)))
    tags = np.column_stack([source[now], rows.agent[now], rows.kind[now], age])
    return _Moments(points, tags, track[now])


def _onward(rows: Recording, now: Array, offsets: Array) -> Array:
    """(M, T, D) where the tracks at rows (M,) are, some rows later. One that ends goes straight."""
    last = (rows.starts + rows.lengths - 1)[rows.track[now], None]
    wanted = now[:, None] + offsets
    beyond = (wanted - last).clip(min=0)[..., None] * rows.dt
    return rows.position[np.minimum(wanted, last)] + beyond * rows.velocity[last]


def _grid(points: Array) -> list[float]:
    low, high = np.quantile(points[:, 1, :2], [0.002, 0.998], axis=0)
    typical = max(math.sqrt(np.square(points[:, 1, :2] - points[:, 0, :2]).sum(1).mean()), 1e-3)
    cell = max((high - low).max() / SHAPE[0], typical)
    return [*((low + high - cell * SHAPE[0]) / 2), cell, typical]


def _index(grid: Array, moments: _Moments) -> tuple[Array, Array]:
    """(bins, P) numbers into the moments that are used, or -1; and which those are."""
    before, now = torch.from_numpy(moments.points[:, :2]).float().unbind(1)
    exact = bins_of(torch.from_numpy(grid), now, now - before).numpy()

    def nearest(moment: Array, bins: Array) -> tuple[Array, Array]:
        """Each track's nearest moment to each bin, and that bin; by bin, the nearest first."""
        flat = flat_bin(torch.from_numpy(bins)).numpy()
        apart = np.square(exact[moment] - bins - 0.5).sum(1) + (moments.tags[moment, 3] > 0) * YOUTH
        order = np.argsort(flat * 64.0 + apart, kind="stable")
        moment, flat = moment[order], flat[order]
        pair = flat * (moments.track.max() + 1) + moments.track[moment]
        first = np.sort(np.unique(pair, return_index=True)[1])
        return moment[first], flat[first]

    own = np.floor(exact).astype(np.int64)
    inside = np.flatnonzero(((own[:, :2] >= 0) & (own[:, :2] < SHAPE[:2])).all(1))
    moment, _ = nearest(inside, own[inside])
    near = own[moment, None] + NEIGHBOURING
    on_grid = ((near >= 0) & (near < SHAPE))[..., [0, 1, 3]].all(-1)
    row, column = (on_grid & ((near[..., 3] > 0) == (own[moment, 3, None] > 0))).nonzero()
    moment, flat = nearest(moment[row], near[row, column])
    rank = np.arange(len(flat)) - np.searchsorted(flat, flat)
    kept = rank < PRECEDENTS
    table = np.full((math.prod(SHAPE), PRECEDENTS), -1)
    used, table[flat[kept], rank[kept]] = np.unique(moment[kept], return_inverse=True)
    return table, used


def _entrances(
    recordings: Sequence[Recording], horizon: Horizon, reach: float
) -> list[tuple[Array, float, float]]:
    """The busiest groups of track beginnings: each one's (2, D) points, radius and rate."""
    rows = Recording.concatenate(recordings)
    opening = np.repeat([r.step.min() for r in recordings], [len(r) for r in recordings])
    first = np.flatnonzero(rows.first & (rows.step > opening))
    every = max(-(-len(first) // MOST_ARRIVALS), 1)
    steps = 3 * round(horizon.dt / rows.dt)
    start, later = _onward(rows, first[::every], np.array([0, steps])).swapaxes(0, 1)
    seconds = sum(np.ptp(r.step) + 1 for r in recordings) * rows.dt
    apart = np.linalg.norm(start[:, None, :2] - start[:, :2], axis=-1)
    near = apart <= reach
    found: list[tuple[Array, float, float]] = []
    while near.any() and len(found) < ENTRANCES:
        members = near[near.sum(1).argmax()].copy()
        centre = start[members].mean(0)
        velocity = (later - start)[members].mean(0) / (steps * rows.dt)
        radius = np.linalg.norm((start[members] - centre)[:, :2], axis=1).max()
        rate = members.sum() * every / seconds
        found.append((np.stack([centre, centre + velocity]), max(radius, reach / 2), rate))
        near[:, members] = False
    return found
