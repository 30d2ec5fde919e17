"""The way round the island: down a cost-to-go field on the layout's grid."""

from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from trajsim.data.paths import respace, round_corners
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Dataset

SPACING = 1.5  # metres between waypoints
COMFORT = 1.5  # metres from an edge at which going nearer starts to cost
# Knight's moves keep straight lines from snapping to multiples of 45 degrees.
_MOVES = [(0, 1), (1, 0), (1, 1), (1, -1), (1, 2), (2, 1), (1, -2), (2, -1)]


def shortest_route(dataset: Dataset, layout: int, start: Array, goal: Array) -> Array | None:
    """(W, 2) waypoints after `start`, the last at `goal`; None if there is no way."""
    assert dataset.grids
    distance, origin, cell = dataset.grids
    ends = np.round((np.array([start, goal]) - origin) / cell).astype(int)[:, ::-1]
    node, target = np.ravel_multi_index(tuple(ends.T), distance.shape[1:], mode="clip")
    if distance[layout].flat[[node, target]].min() < cell:
        return None
    _, onward = dijkstra(_graph(dataset, layout), indices=target, return_predecessors=True)
    if onward[node] < 0:
        return None
    nodes = []
    while (node := onward[node]) != target:
        nodes.append(node)
    between = np.column_stack(np.unravel_index(nodes, distance.shape[1:]))[:, ::-1] * cell + origin
    path = respace(np.vstack([start, between, goal]), cell)
    return respace(round_corners(path, round(SPACING / cell)), SPACING)[1:]


@lru_cache(maxsize=8)
def _graph(dataset: Dataset, layout: int) -> csr_array:
    assert dataset.grids
    distance, cell = dataset.grids.distance[layout], dataset.grids.cell
    clearance = distance.ravel()
    toll = 1 + 4 * np.clip(1 - clearance / COMFORT, 0, 1) ** 2
    nodes = np.flatnonzero(clearance >= cell)
    sources, targets, costs = [], [], []
    for rows, columns in _MOVES:
        beyond = nodes + rows * distance.shape[1] + columns
        free = clearance[beyond] >= cell
        sources.append(nodes[free])
        targets.append(beyond[free])
        costs.append(np.hypot(rows, columns) * (toll[nodes[free]] + toll[beyond[free]]))
    edges = np.concatenate(sources + targets), np.concatenate(targets + sources)
    return csr_array((np.concatenate(costs * 2), edges), shape=(distance.size, distance.size))
