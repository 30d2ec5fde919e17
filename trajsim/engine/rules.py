"""The rules that end an episode. The engine and the mining of episodes both use these."""

import torch
from torch import Tensor

from trajsim._util.vectors import wrap
from trajsim.config.settings import RouteRules
from trajsim.datatypes.robot import Robot
from trajsim.datatypes.route import Waypoint
from trajsim.datatypes.state import COLLISION, OUT_OF_BOUNDS, SUCCESS, TIMEOUT
from trajsim.datatypes.terrain import Terrain
from trajsim.engine import bodies
from trajsim.engine.route import arrived


def ending_alone(
    rules: RouteRules,
    terrain: Terrain,
    outline: Tensor | None,
    layout: Tensor,
    goal: Tensor,
    target: Waypoint,
    before: Robot,
    after: Robot,
    out_of_time: Tensor,
) -> Tensor:
    """How a step ends if the robot touches nobody, for robots (B,) or (B, M) in layouts (B,).

    Leaving the bounds, halfway through the step or at its end, overrides arriving, and arriving
    overrides running out of time. Gives an index into OUTCOMES for each robot.
    """
    path = torch.stack([torch.lerp(before.position, after.position, 0.5), after.position], 1)
    heading = after.heading
    if outline is not None:
        heading = torch.stack([before.heading + wrap(heading - before.heading) / 2, heading], 1)
    clearance = bodies.clearance(terrain, layout, path, heading, outline)
    there = arrived(rules, goal, target, before, after)
    outcome = torch.where(there, SUCCESS, out_of_time * TIMEOUT)
    return outcome.masked_fill(clearance.amin(1) < 0, OUT_OF_BOUNDS)


def with_contact(ending: Tensor, gap: Tensor) -> Tensor:
    """The outcome of a step, given its least gap to anyone. A collision overrides all else."""
    return ending.masked_fill(gap < 0, COLLISION)
