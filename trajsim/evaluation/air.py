"""What is logged only of aircraft."""

from typing import NamedTuple

import torch
from torch import Tensor

from trajsim.data.timeline import AGE, KIND
from trajsim.engine import contact, route
from trajsim.engine.engine import Engine
from trajsim.engine.state import State

NEAR_MISS = (152.4, 30.48)  # metres across and in height: 500 ft and 100 ft


class Conflict(NamedTuple):
    """A loss of separation ends an episode. The robot flies on to see how near it gets."""

    steps: Tensor  # (B,) without separation
    near_miss: Tensor  # (B,) bool

    def watch(
        self, engine: Engine, before: State, after: State, lost: Tensor
    ) -> tuple["Conflict", Tensor]:
        """Add a step in which the rows `lost` (B,) had no separation. Also gives who flies on."""
        old, new = (s.trail[:, -1] - s.robot.position[..., None] for s in (before, after))
        radius = engine.radii[after.tags[:, KIND]]
        start, end, ghost = contact.sweep(old, new, after.tags[:, AGE], radius)
        near = ((contact.swept_gap(start, end, *NEAR_MISS) < 0) & ~ghost).any(1)
        episodes, episode = engine.episodes, after.episode
        way = route.Route(episodes.route[episode])
        landed = route.arrived(
            engine.settings.route, way.goal, way.at(before.waypoint), before.robot, after.robot
        )
        clearance = engine.terrain.clearance(
            episodes.layout[episode], after.robot.position[:, None]
        )
        flies_on = lost & ~landed & (clearance[:, 0] >= 0) & (after.step < episodes.limit[episode])
        return Conflict(self.steps + lost, torch.logical_or(self.near_miss, near & lost)), flies_on
