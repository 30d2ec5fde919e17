"""Who the robot can see from where it is: its field of view, and occlusion."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from trajsim._util.trees import take_rows
from trajsim.config.settings import Settings
from trajsim.datatypes.layout import Layout
from trajsim.sensors import rays

ROWS_AT_ONCE = 8  # in eager code on the CPU, to stay in the cache


class Viewpoint(NamedTuple):
    """Where B robots look from, and what may stand in the way."""

    position: Tensor  # (B, D) metres
    heading: Tensor  # (B,) radians
    layout: Tensor  # (B,)
    others: Tensor  # (B, D, S) metres
    radius: Tensor  # (B, S) metres, of each agent's class; 0 for an empty slot
    body: Tensor | None  # (B, 3, S) as in Timeline

    def measure(self, function: Callable[["Viewpoint"], Tensor]) -> Tensor:
        """A function of this, taken a few rows at a time where that is faster."""
        if torch.compiler.is_compiling() or not self.layout.is_cpu:
            return function(self)
        firsts = range(0, max(len(self.layout), 1), ROWS_AT_ONCE)
        return torch.cat([function(take_rows(self, slice(i, i + ROWS_AT_ONCE))) for i in firsts])


class Sight:
    """An agent is seen if its centre is: in view, and with nothing in between."""

    def __init__(self, settings: Settings, layouts: Sequence[Layout], device: torch.device) -> None:
        self.rules = settings.sensing
        obstacles = [layout.features.get("obstacles") for layout in layouts]
        blocks = self.rules.occlusion and any(each and each.area for each in obstacles)
        self.walls = rays.walls_of(obstacles, settings.map.cell, device) if blocks else None

    def sees(self, view: Viewpoint) -> Tensor:
        """(B, S) whether each slot is in sight."""
        return view.measure(self._sees) if self.rules.occlusion else self._sees(view)

    def _sees(self, view: Viewpoint) -> Tensor:
        rules, offset = self.rules, view.others - view.position[..., None]
        x, y = offset[:, 0], offset[:, 1]
        distance = (x * x + y * y).sqrt().clamp(min=1e-6)
        seen = torch.ones_like(x, dtype=torch.bool)
        if rules.field_of_view is not None and rules.field_of_view < 360:
            ahead = x * view.heading.cos()[:, None] + y * view.heading.sin()[:, None]
            seen = seen & (ahead >= distance * math.cos(math.radians(rules.field_of_view) / 2))
        if not rules.occlusion:
            return seen
        ways = torch.stack([x / distance, y / distance], 1)
        met = rays.to_bodies(ways, offset, view.radius, view.body)
        # Only what the ray meets before the agent's own body hides it, and not one round the robot.
        own = met.diagonal(dim1=1, dim2=2).minimum(distance)
        seen = seen & ~((met > 0) & (met < own[:, None])).any(1)
        if self.walls is not None:
            seen = seen & (rays.to_walls(ways, view.position, self.walls[view.layout]) >= own)
        return seen
