"""What is logged only of aircraft."""

from typing import NamedTuple

import torch
from torch import Tensor

from trajsim.datatypes.state import State
from trajsim.datatypes.timeline import AGE, KIND
from trajsim.engine import contact
from trajsim.engine.engine import Engine

NEAR_MISS = (152.4, 30.48)  # metres across and in height: 500 ft and 100 ft


class Conflict(NamedTuple):
    """Each aircraft's loss of separation.

    The loss ends the episode, but the robot flies on to see how near it gets.
    """

    steps: Tensor  # (B,) without separation
    near_miss: Tensor  # (B,) bool

    def including(self, engine: Engine, before: State, after: State, lost: Tensor) -> "Conflict":
        """The totals after one more step, in which the rows `lost` (B,) had no separation."""
        old, new = (s.trail[:, -1] - s.robot.position[..., None] for s in (before, after))
        radius = engine.radii[after.tags[:, KIND]]
        start, end, ghost = contact.sweep(old, new, after.tags[:, AGE], radius)
        near = ((contact.swept_gap(start, end, *NEAR_MISS) < 0) & ~ghost).any(1)
        return Conflict(self.steps + lost, torch.logical_or(self.near_miss, near & lost))
