"""Blind rollouts: each leg's route in a layout, and the path of a robot that ignores traffic."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trajsim._util.trees import map_tensors
from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Dataset
from trajsim.datatypes.robot import STOPPED, Robot
from trajsim.datatypes.route import Route, follow, pad_with_last, remaining, route_table
from trajsim.datatypes.state import RUNNING, SUCCESS
from trajsim.datatypes.terrain import Terrain
from trajsim.engine import bodies
from trajsim.engine.route import passed
from trajsim.engine.rules import ending_alone
from trajsim.episodes.suite import time_limit
from trajsim.interfaces.scenario import Leg, Scenario

JUST_IN_TIME, RECORDED_PACE, FLAT_OUT = range(3)
CREEP = 1e-3  # m/s
CRUISE = 0.75  # of its flat-out pace: the most that is asked of a robot not the scenario's own


class BlindRollouts(NamedTuple):
    """The routes and blind paths of P (leg, layout) pairs.

    They are float64, so that rounding on another machine does not change which episodes are found.
    """

    route: Tensor  # (P, W, D + 3), see Route
    recorded: Tensor  # (P, steps, D) the owner's path
    velocity: Tensor  # (P, D) m/s at the start
    recorded_steps: Tensor  # (P,) that the owner took
    duration: Tensor  # (P,) steps, see `duration_of`
    limit: Tensor  # (P,) steps
    blind: Tensor  # (P, 3, steps, D) the blind robot's path at each of the three speeds
    blind_heading: Tensor  # (P, 3, steps) radians
    blind_steps: Tensor  # (P, 3) how long it goes on before it arrives or fails on its own
    recorded_in_bounds: Tensor  # (P,) bool
    feasible: Tensor  # (P,) bool: with no traffic, the blind robot at the recorded pace arrives


def duration_of(settings: Settings, leg: Leg) -> int:
    """The steps that a leg should take: its owner's, or more for a robot that is too slow."""
    steps = leg.rows.stop - leg.rows.start - 1
    if settings.other_robot is None:
        return steps
    moves = np.diff(leg.recording.position[leg.rows, :2], axis=0).astype(np.float64)
    length, robot = np.linalg.norm(moves, axis=1).sum(), settings.robot
    first = min(math.hypot(*_start_velocity(settings, leg)[:2]), robot.max_speed)
    peak = min(math.sqrt(first**2 + 2 * robot.acceleration * length), robot.max_speed)
    flat_out = (length + (peak - first) ** 2 / (2 * robot.acceleration)) / max(peak, CREEP)
    return max(steps, math.ceil(flat_out / CRUISE / settings.dt))


def roll_out_blind(
    scenario: Scenario,
    settings: Settings,
    dataset: Dataset,
    terrain: Terrain,
    wanted: Sequence[tuple[Leg, int]],
) -> BlindRollouts:
    """Route each (leg, layout), and drive a robot along it at three speeds with no traffic."""
    paths, tables, velocities, routed = [], [], [], []
    for leg, layout in wanted:
        paths.append(leg.recording.position[leg.rows].astype(np.float64))
        velocities.append(_start_velocity(settings, leg))
        waypoints = scenario.waypoints(dataset, layout, leg)
        routed.append(waypoints is not None)
        arrival = leg.goal_heading if settings.route.goal_angle else None
        tables.append(
            route_table(paths[-1][0], paths[-1][-1:] if waypoints is None else waypoints, arrival)
        )

    way = Route(torch.from_numpy(pad_with_last(tables)))
    recorded, velocity = (
        torch.from_numpy(pad_with_last(paths)),
        torch.tensor(np.array(velocities)),
    )
    duration = torch.tensor([duration_of(settings, leg) for leg, _ in wanted])
    recorded = recorded[:, torch.arange(int(duration.max()) + 1).clamp(max=recorded.shape[1] - 1)]
    limit = torch.from_numpy(time_limit(settings, duration.numpy()))
    layouts = torch.tensor([layout for _, layout in wanted])
    start = settings.robot.start(recorded[:, 0], velocity, way.goal - recorded[:, 0])
    blind, heading, steps, arrives = _drive_blind(
        settings, terrain, layouts, way, start, duration, limit
    )
    clearance = terrain.clearance(
        layouts, torch.cat([recorded, recorded.unfold(1, 2, 1).mean(-1)], 1)
    )
    outline = bodies.outline_of(settings, recorded)
    room = bodies.clearance(terrain, layouts, blind[:, :1, 0], heading[:, :1, 0], outline)[:, 0]
    feasible = torch.tensor(routed) & arrives[:, RECORDED_PACE] & (room >= 0)
    return BlindRollouts(
        way.table,
        recorded,
        velocity,
        torch.tensor([len(path) - 1 for path in paths]),
        duration,
        limit,
        blind,
        heading,
        steps,
        clearance.amin(1) >= 0,
        feasible,
    )


def _start_velocity(settings: Settings, leg: Leg) -> Array:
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


def _drive_blind(
    settings: Settings,
    terrain: Terrain,
    layouts: Tensor,
    way: Route,
    start: Robot,
    duration: Tensor,
    limit: Tensor,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Paths (P, 3, steps, D), headings, lengths in steps (P, 3), and whether they arrive."""
    dynamics, rules, dt = settings.robot, settings.route, settings.dt
    robot = map_tensors(lambda tensor: torch.stack([tensor] * 3, 1), start)
    waypoint = torch.zeros(robot.heading.shape, dtype=torch.long)
    length = remaining(way.at(waypoint[:, 0]), start.position)
    speeds = [
        length / (limit * dt),
        length / (duration * dt),
        torch.full_like(length, dynamics.max_speed),
    ]
    speed = torch.stack(speeds, 1)
    path, steps, arrives = [robot.position], torch.zeros_like(waypoint), waypoint.bool()
    going, heading, outline = ~arrives, [robot.heading], bodies.outline_of(settings, speed)
    for step in range(1, int(limit.max()) + 1):
        target, before = way.at(waypoint), robot
        action = dynamics.steer(robot, follow(rules, target, robot, speed), dt)
        robot = dynamics.step(robot, action, dt)
        waypoint = waypoint + passed(rules, target, robot.position)
        place = terrain, outline, layouts, way.goal[:, None], target
        ending = ending_alone(rules, *place, before, robot, step >= limit[:, None])
        arrives |= going & (ending == SUCCESS)
        steps += going
        going &= ending == RUNNING
        path.append(robot.position)
        heading.append(robot.heading)
    return torch.stack(path, 2), torch.stack(heading, 2), steps, arrives
