"""Routes, and how to follow them. M robots may share one, as a planner's rollouts do."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from trajsim._util.vectors import bearing, norm
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.robot import Command, Robot

if TYPE_CHECKING:
    from trajsim.config.settings import RouteRules

LINE_UP = 0.45  # share of the distance to the goal at which to aim, back along its heading
# Where the goal has a speed limit: the share of it to arrive at, and the m/s more that are allowed
# for each metre still to go.
TOUCHDOWN, SLOWING = 0.97, 0.01


class Waypoint(NamedTuple):
    """A point of a route, with any leading axes."""

    position: Tensor  # (..., D) metres
    direction: Tensor  # (..., 2) unit vector of arrival; for a goal with a heading, that heading
    to_goal: Tensor  # (...) metres along the route from here; 0 marks the goal


class Route(NamedTuple):
    """The waypoints of B routes, padded to one length."""

    table: Tensor  # (B, W, D + 3): each Waypoint's fields in a row; the goal repeats to fill W

    def at(self, index: Tensor) -> Waypoint:
        """The waypoints numbered (B,) or (B, M)."""
        rows = torch.arange(index.shape[0], device=index.device).view(-1, *[1] * (index.ndim - 1))
        return _unpack(self.table[rows, index])

    @property
    def waypoints(self) -> Waypoint:
        """All the waypoints, with leading axes (B, W)."""
        return _unpack(self.table)

    @property
    def goal(self) -> Tensor:
        """(B, D) metres: each route's last waypoint."""
        return self.table[:, -1, :-3]


def route_table(start: Array, waypoints: Array, goal_heading: float | None) -> Array:
    """(W, D + 3) rows of `Route.table`."""
    legs = np.diff(np.vstack([start, waypoints])[:, :2], axis=0)
    lengths = np.linalg.norm(legs, axis=1).clip(min=1e-6)
    direction = legs / lengths[:, None]
    if goal_heading is not None:
        direction[-1] = math.cos(goal_heading), math.sin(goal_heading)
    to_goal = np.append(lengths[:0:-1].cumsum()[::-1], [0.0])
    return np.column_stack([waypoints, direction, to_goal])


def pad_with_last(arrays: Sequence[Array]) -> Array:
    """Stack arrays of different lengths, repeating each one's last row."""
    index = np.arange(max(map(len, arrays)))
    return np.stack([array[np.minimum(index, len(array) - 1)] for array in arrays])


def remaining(target: Waypoint, position: Tensor) -> Tensor:
    """Metres to the goal by way of the target."""
    return norm(target.position - position) + target.to_goal


def follow(rules: "RouteRules", target: Waypoint, robot: Robot, speed: Tensor) -> Command:
    """The Command that heads for the target at this speed, and arrives at its height.

    It slows down in time for a goal that has a speed limit.
    """
    offset = target.position - robot.position
    distance = norm(offset)
    if isinstance(rules.goal_speed, float):
        to_go = (distance + target.to_goal - 2 * rules.goal_radius).clamp(min=0)
        speed = speed.minimum(TOUCHDOWN * rules.goal_speed + SLOWING * to_go)
    aim = offset[..., :2]
    if rules.goal_angle is not None:
        aim = aim - target.direction * (LINE_UP * distance * (target.to_goal == 0))[..., None]
    if offset.shape[-1] == 2:
        return Command(bearing(aim), speed, torch.zeros_like(distance))
    reach = torch.where(target.to_goal == 0, rules.goal_radius, rules.waypoint_radius)
    ground_speed = norm(robot.velocity).clamp(min=1e-3)
    seconds = ((distance - reach) / ground_speed).clamp(min=5.0)
    return Command(bearing(aim), speed, offset[..., 2] / seconds)


def _unpack(rows: Tensor) -> Waypoint:
    return Waypoint(rows[..., :-3], rows[..., -3:-1], rows[..., -1])
