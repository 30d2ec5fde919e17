"""A planner's tools for a route: following it, passing its waypoints and arriving."""

import math

from torch import Tensor

from trajsim._util.vectors import bearing, norm, wrap
from trajsim.config.settings import RouteRules, bound
from trajsim.datatypes.robot import Robot
from trajsim.datatypes.route import Waypoint, follow, remaining
from trajsim.engine.contact import swept_gap

__all__ = ["arrived", "follow", "passed", "remaining"]


def passed(rules: RouteRules, target: Waypoint, position: Tensor) -> Tensor:
    """Whether the next waypoint takes over. A gate must be flown through; others, neared."""
    offset = target.position - position
    if rules.waypoint_height is None:
        ahead = (
            offset[..., 0] * target.direction[..., 0] + offset[..., 1] * target.direction[..., 1]
        )
        near = ahead < rules.waypoint_radius
    else:
        near = (norm(offset) < rules.waypoint_radius) & (
            offset[..., 2].abs() < rules.waypoint_height
        )
    return near & (target.to_goal > 0)


def arrived(
    rules: RouteRules, goal: Tensor, target: Waypoint, before: Robot, after: Robot
) -> Tensor:
    """Whether this step touches the goal, past every gate, on its heading and slowly enough."""
    start, end = (goal - before.position).unbind(-1), (goal - after.position).unbind(-1)
    there = swept_gap(start, end, rules.goal_radius, rules.goal_height) < 0
    if rules.waypoint_height is not None:
        there = there & (target.to_goal == 0)
    if rules.goal_angle is not None:
        error = wrap(after.heading - bearing(target.direction))
        there = there & (error.abs() < math.radians(rules.goal_angle))
    if (fastest := bound(rules.goal_speed)) < math.inf:
        there = there & (norm(after.velocity) <= fastest)
    return there
