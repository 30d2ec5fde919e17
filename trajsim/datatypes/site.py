"""What a predictor may know of a place: its map, and what was recorded there before."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from trajsim._util.vectors import bearing, norm
from trajsim.datatypes.recording import Recording
from trajsim.datatypes.terrain import Terrain

SHAPE = (40, 40, 8, 3)  # the bins of a place: along x, along y, by course; still, slow or fast
STILL = 0.2  # of a place's typical move: one who is any slower, or has just come, has no course
OPEN = 1e4  # metres of clearance where there is no map


class Precedents(NamedTuple):
    """For each of N agents, P earlier tracks that were near its place, on about its course."""

    valid: Tensor  # (B, N, P) bool
    kind: Tensor  # (B, N, P)
    age: Tensor  # (B, N, P) the predictor's steps for which it had been in view
    position: Tensor  # (B, N, P, D) metres
    move: Tensor  # (B, N, P, D) metres in the predictor's step before
    travelled: Tensor  # (B, N, P, 3, D) metres from there, by each third of the horizon


class Newcomers(NamedTuple):
    """E entrances of each scene: where agents that are not yet in view will appear."""

    position: Tensor  # (B, E, D) metres
    velocity: Tensor  # (B, E, D) m/s as they enter
    radius: Tensor  # (B, E) metres within which they appear
    rate: Tensor  # (B, E) agents a second; 0 for a slot that is not in use


class Atlas:
    """The maps of a dataset's places, and an index of the tracks in its `train` split.

    Args:
        tables: The tensors that `forecasting/survey.py` describes.
        names: Of the recordings that the tracks are from.
        place_of: Gives a recording's place, as an index into the tables.
        terrain: The places' maps, if there are any.
    """

    def __init__(
        self,
        tables: dict[str, Tensor],
        names: Sequence[str],
        place_of: Callable[[Recording], int],
        terrain: Terrain | None,
    ) -> None:
        self.tables, self.terrain, self.place_of = tables, terrain, place_of
        self.sources = {name: number for number, name in enumerate(names)}

    def site(self, recordings: Sequence[Recording]) -> "Site":
        """A Site with a row for each of these recordings, on the CPU."""
        rows = [(self.place_of(r), self.sources.get(r.name, -1)) for r in recordings]
        return Site(self, *torch.tensor(rows).T.contiguous())


class Site(NamedTuple):
    """The places of B scenes. It tells nothing of what the agents in those scenes will do."""

    atlas: Atlas
    place: Tensor  # (B,)
    source: Tensor  # (B,) which of the atlas' recordings the scene is of, or -1
    # If training has moved the scenes: a point p of the map is at `p @ turn + shift` in them.
    turn: Tensor | None = None  # (B, D, D)
    shift: Tensor | None = None  # (B, D)

    def clearance(self, position: Tensor) -> Tensor:
        """Metres from (B, M, D) positions to the bounds; negative outside."""
        if self.atlas.terrain is None:
            return torch.full_like(position[..., 0], OPEN)
        return self.atlas.terrain.clearance(self.place, self._on_map(position))

    def precedents(self, position: Tensor, move: Tensor, ids: Tensor) -> Precedents:
        """The Precedents of agents at `position` (B, N, D), whose last step was `move`.

        The tracks of the scene's own agents, whose `ids` are (B, N), are left out.
        """
        tables, here = self.atlas.tables, self._on_map(position)
        move = here - self._on_map(position - move)
        bins = bins_of(tables["grid"][self.place, None], here, move)
        row = tables["index"][self.place[:, None], flat_bin(bins.floor().long())].long()
        source, agent, kind, age = tables["tags"][row].unbind(-1)
        own = (agent[..., None] == ids[:, None, None]).any(-1)
        own = own & (source == self.source[:, None, None])
        points = self._in_scene(tables["points"][row])
        there = points[..., 1, :]
        travelled = points[..., 2:, :] - there[..., None, :]
        return Precedents((row > 0) & ~own, kind, age, there, there - points[..., 0, :], travelled)

    def newcomers(self) -> Newcomers:
        """Where and how often tracks have begun at each place."""
        tables = self.atlas.tables
        start, later = self._in_scene(tables["entrances"][self.place]).unbind(2)
        return Newcomers(start, later - start, *tables["arrivals"][self.place].unbind(2))

    def _on_map(self, points: Tensor) -> Tensor:
        if self.turn is None or self.shift is None:
            return points
        back = self.turn.mT / self.turn.square().sum(2)[:, None]  # as its rows are orthogonal
        return _times(points - self.shift[:, None], back)

    def _in_scene(self, points: Tensor) -> Tensor:
        if self.turn is None or self.shift is None:
            return points
        return (_times(points.flatten(1, -2), self.turn) + self.shift[:, None]).view_as(points)


def bins_of(grid: Tensor, position: Tensor, move: Tensor) -> Tensor:
    """(..., 4) where agents are along each axis of SHAPE. `grid` is (..., 4), as in the survey."""
    left, bottom, cell, typical = grid.unbind(-1)
    x, y = (position[..., 0] - left) / cell, (position[..., 1] - bottom) / cell
    speed = norm(move) / typical
    course = torch.where(speed < STILL, 0, bearing(move) / math.tau + 1) * SHAPE[2] + 0.5
    pace = torch.where(speed < STILL, 0.5, 1 + (speed - STILL) / (1 - STILL)).clamp(max=2.7)
    return torch.stack([x, y, course, pace], -1)


def flat_bin(bins: Tensor) -> Tensor:
    """(..., 4) whole numbers to one index (...). Courses wrap round; the other axes stop."""
    x, y, course, pace = bins.unbind(-1)
    cell = x.clamp(0, SHAPE[0] - 1) * SHAPE[1] + y.clamp(0, SHAPE[1] - 1)
    return (cell * SHAPE[2] + course % SHAPE[2]) * SHAPE[3] + pace.clamp(0, SHAPE[3] - 1)


def _times(points: Tensor, matrix: Tensor) -> Tensor:
    """(B, M, D) by (B, D, D), in a form that mixed precision does not round."""
    return (points[..., None] * matrix[:, None]).sum(2)
