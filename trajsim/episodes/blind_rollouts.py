"""Blind rollouts: each leg's route in a layout, and the path of a robot that ignores traffic."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trajsim._util.trees import map_tensors
from trajsim.config.settings import Settings
from trajsim.datatypes.dataset import Dataset
from trajsim.datatypes.robot import Robot
from trajsim.datatypes.route import Route, follow, pad_with_last, remaining, route_table
from trajsim.datatypes.state import RUNNING, SUCCESS
from trajsim.datatypes.terrain import Terrain
from trajsim.engine.route import passed
from trajsim.engine.rules import ending_alone
from trajsim.episodes.suite import time_limit
from trajsim.interfaces.scenario import Leg, Scenario

JUST_IN_TIME, RECORDED_PACE, FLAT_OUT = range(3)


class BlindRollouts(NamedTuple):
    """The routes and blind paths of P (leg, layout) pairs.

    They are float64, so that rounding on another machine does not change which episodes are found.
    """

    route: Tensor  # (P, W, D + 3), see Route
    recorded: Tensor  # (P, steps, D) the owner's path
    velocity: Tensor  # (P, D) m/s at the start
    duration: Tensor  # (P,) steps
    limit: Tensor  # (P,) steps
    blind: Tensor  # (P, 3, steps, D) the blind robot's path at each of the three speeds
    blind_steps: Tensor  # (P, 3) how long it goes on before it arrives or fails on its own
    recorded_in_bounds: Tensor  # (P,) bool
    feasible: Tensor  # (P,) bool: with no traffic, the blind robot at the recorded pace arrives


def roll_out_blind(
    scenario: Scenario, dataset: Dataset, terrain: Terrain, wanted: Sequence[tuple[Leg, int]]
) -> BlindRollouts:
    """Route each (leg, layout), and drive a robot along it at three speeds with no traffic."""
    settings = scenario.settings
    paths, tables, velocities, routed = [], [], [], []
    for leg, layout in wanted:
        position, first = leg.recording.position, leg.rows.start
        paths.append(position[leg.rows].astype(np.float64))
        moved = paths[-1][0] - position[first - settings.stride]
        velocities.append(moved / settings.forecast.dt)
        waypoints = scenario.waypoints(dataset, layout, leg)
        routed.append(waypoints is not None)
        heading = leg.goal_heading if settings.route.goal_angle else None
        tables.append(
            route_table(paths[-1][0], paths[-1][-1:] if waypoints is None else waypoints, heading)
        )

    way = Route(torch.from_numpy(pad_with_last(tables)))
    recorded, velocity = (
        torch.from_numpy(pad_with_last(paths)),
        torch.tensor(np.array(velocities)),
    )
    duration = torch.tensor([len(path) - 1 for path in paths])
    limit = torch.from_numpy(time_limit(settings, duration.numpy()))
    layouts = torch.tensor([layout for _, layout in wanted])
    start = settings.robot.start(recorded[:, 0], velocity, way.goal - recorded[:, 0])
    blind, steps, arrives = _drive_blind(settings, terrain, layouts, way, start, duration, limit)
    clearance = terrain.clearance(
        layouts, torch.cat([recorded, recorded.unfold(1, 2, 1).mean(-1)], 1)
    )
    feasible = torch.tensor(routed) & arrives[:, RECORDED_PACE] & (clearance[:, 0] >= 0)
    return BlindRollouts(
        way.table,
        recorded,
        velocity,
        duration,
        limit,
        blind,
        steps,
        clearance.amin(1) >= 0,
        feasible,
    )


def _drive_blind(
    settings: Settings,
    terrain: Terrain,
    layouts: Tensor,
    way: Route,
    start: Robot,
    duration: Tensor,
    limit: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Paths (P, 3, steps, D), their lengths in steps (P, 3), and whether they end at the goal."""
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
    going = ~arrives
    for step in range(1, int(limit.max()) + 1):
        target, before = way.at(waypoint), robot
        action = dynamics.steer(robot, follow(rules, target, robot, speed), dt)
        robot = dynamics.step(robot, action, dt)
        waypoint = waypoint + passed(rules, target, robot.position)
        place = terrain, layouts, way.goal[:, None], target
        ending = ending_alone(rules, *place, before, robot, step >= limit[:, None])
        arrives |= going & (ending == SUCCESS)
        steps += going
        going &= ending == RUNNING
        path.append(robot.position)
    return torch.stack(path, 2), steps, arrives
