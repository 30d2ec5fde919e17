"""Each leg's route, and the paths along it of robots that ignore traffic."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trajsim._util.trees import map_tensors, take_rows
from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Dataset
from trajsim.datatypes.robot import STOPPED, Robot
from trajsim.datatypes.route import Route, pad_with_last, remaining, route_table
from trajsim.datatypes.state import RUNNING, SUCCESS
from trajsim.datatypes.terrain import Terrain
from trajsim.engine import bodies, conduct
from trajsim.engine.route import passed
from trajsim.engine.rules import ending_alone
from trajsim.episodes.suite import time_limit
from trajsim.episodes.tricks import Progress, Tricks
from trajsim.interfaces.scenario import Leg, Scenario

CREEP = 1e-3  # m/s
CRUISE = 0.9  # of its flat-out pace: the most that is asked of a robot


class Routes(NamedTuple):
    """The routes of P legs.

    They are float64, so that rounding on another machine does not change which episodes are found.
    """

    route: Tensor  # (P, W, D + 3), see Route
    routed: Tensor  # (P,) bool: false where the scenario has no route for the leg
    layout: Tensor  # (P,)
    recorded: Tensor  # (P, steps, D) the owner's path
    velocity: Tensor  # (P, D) m/s at the start
    recorded_steps: Tensor  # (P,) that the owner took
    duration: Tensor  # (P,) steps, see `duration_of`
    limit: Tensor  # (P,) steps

    @classmethod
    def of(
        cls, scenario: Scenario, settings: Settings, dataset: Dataset, legs: Sequence[Leg]
    ) -> "Routes":
        """Route each leg in its own layout."""
        paths, tables, routed = [], [], []
        for leg in legs:
            paths.append(path := leg.recording.position[leg.rows].astype(np.float64))
            waypoints = scenario.waypoints(dataset, leg.recording.layout, leg)
            routed.append(waypoints is not None)
            arrival = leg.goal_heading if settings.route.goal_angle else None
            tables.append(
                route_table(path[0], path[-1:] if waypoints is None else waypoints, arrival)
            )
        duration = np.array([duration_of(settings, leg) for leg in legs])
        recorded = pad_with_last(paths)
        columns = (
            pad_with_last(tables),
            np.array(routed),
            np.array([leg.recording.layout for leg in legs]),
            recorded[:, np.arange(duration.max() + 1).clip(max=recorded.shape[1] - 1)],
            np.array([start_velocity(settings, leg) for leg in legs]),
            np.array([len(path) - 1 for path in paths]),
            duration,
            time_limit(settings, duration),
        )
        return cls(*map(torch.from_numpy, columns))


class BlindRollouts(NamedTuple):
    """The paths of M tricks along each of P routes, with no traffic."""

    position: Tensor  # (P, M, T + 1, D) metres
    heading: Tensor  # (P, M, T + 1) radians
    steps: Tensor  # (P, M) how long it goes on before it arrives or fails on its own
    arrives: Tensor  # (P, M) bool

    @classmethod
    def of(
        cls, settings: Settings, terrain: Terrain, routes: Routes, tricks: Tricks
    ) -> "BlindRollouts":
        """Drive every trick along every route."""
        dynamics, rules, dt, way = settings.robot, settings.route, settings.dt, Route(routes.route)
        origin, limit = routes.recorded[:, 0], routes.limit[:, None]
        start = dynamics.start(origin, routes.velocity, way.goal - origin)
        robot = map_tensors(lambda tensor: torch.stack([tensor] * len(tricks.first), 1), start)
        waypoint = torch.zeros(robot.heading.shape, dtype=torch.long)
        length = remaining(way.at(waypoint[:, 0]), origin)[:, None]
        pace = length / (routes.duration[:, None] * dt)
        outline = bodies.outline_of(settings, origin)
        path, steps, arrives = [robot], torch.zeros_like(waypoint), waypoint.bool()
        going = ~arrives
        while going.any():
            target, before, step = way.at(waypoint), robot, len(path)
            clock = length.new_tensor((step - 1) * dt), limit.to(length) * dt
            now = Progress(routes.layout, target, robot, length, pace, *clock)
            robot = dynamics.step(robot, tricks.act(settings, terrain, now), dt)
            waypoint = waypoint + passed(rules, target, robot.position)
            place = terrain, outline, routes.layout, way.goal[:, None], target
            ending = ending_alone(rules, *place, before, robot, step >= limit)
            arrives |= going & (ending == SUCCESS)
            steps += going
            going &= ending == RUNNING
            path.append(robot)
        position = torch.stack([each.position for each in path], 2)
        return cls(position, torch.stack([each.heading for each in path], 2), steps, arrives)


def manageable(
    settings: Settings, terrain: Terrain, routes: Routes, blind: BlindRollouts
) -> Tensor:
    """(P,) whether the first trick starts in bounds and arrives, by a way that breaks no rule."""
    position, heading, steps, arrives = take_rows(blind, (slice(None), 0))
    outline = bodies.outline_of(settings, position)
    room = bodies.clearance(terrain, routes.layout, position[:, :1], heading[:, :1], outline)
    poses = (Robot(p, p, h) for p, h in zip(position.unbind(1), heading.unbind(1), strict=True))
    lapses = torch.stack([conduct.lapse(settings, *pair) for pair in pairwise(poses)], 1)
    total = (lapses * (torch.arange(lapses.shape[1]) < steps[:, None])[..., None]).cumsum(1)
    worst = (total - total.cummin(1).values.clamp(max=0)).amax(1)
    is_lawful = (worst <= worst.new_tensor(conduct.limits_of(settings)[-2:])).all(1)
    return routes.routed & arrives & (room[:, 0] >= 0) & is_lawful


def duration_of(settings: Settings, leg: Leg) -> int:
    """The steps that a leg should take: its owner's, or more for a robot that is too slow."""
    moves = np.diff(leg.recording.position[leg.rows, :2], axis=0).astype(np.float64)
    length, robot = np.linalg.norm(moves, axis=1).sum(), settings.robot
    first = min(math.hypot(*start_velocity(settings, leg)[:2]), robot.max_speed)
    flat_out = float(robot.least_time(*torch.tensor([length, first], dtype=torch.float64)))
    return max(len(moves), math.ceil(flat_out / CRUISE / settings.dt))


def start_velocity(settings: Settings, leg: Leg) -> Array:
    """(D,) m/s, the owner's. It also says which way to face, so for a box it is never 0."""
    recording, first = leg.recording, leg.rows.start
    path = recording.position[leg.rows].astype(np.float64)
    velocity: Array = (path[0] - recording.position[first - settings.stride]) / settings.forecast.dt
    if not settings.robot.length:
        return velocity
    speed, moved = float(np.linalg.norm(velocity)), path - path[0]
    if recording.body is not None and not np.isnan(heading := recording.body[first, 2]):
        way = np.array([math.cos(heading), math.sin(heading)])
    elif speed > STOPPED:
        way = velocity
    else:
        way = moved[(np.linalg.norm(moved, axis=1) > settings.robot.length / 4).argmax() or -1]
    return way * (max(speed, CREEP) / np.linalg.norm(way).clip(min=1e-9))
