"""Rolling many plans a step on through the robot's dynamics, against every forecast future."""

from typing import NamedTuple

import torch
from torch import Tensor

from trajsim.engine import route
from trajsim.engine.contact import swept_gap
from trajsim.engine.dynamics import Robot
from trajsim.engine.terrain import Terrain
from trajsim.settings import Settings

from . import manoeuvres


class Given(NamedTuple):
    """What holds through the whole horizon."""

    terrain: Terrain
    layout: Tensor  # (B,)
    route: route.Route
    plans: Tensor  # (B, 3, 4, M)
    reach: Tensor  # (B, N) metres: the robot's radius plus each other's


class Ahead(NamedTuple):
    """One step of the horizon."""

    seconds: Tensor  # () at its start
    discount: Tensor  # ()
    start: Tensor  # (B, D, K, N) the others, in metres
    end: Tensor
    margin: Tensor  # (B, K, N) metres: the gap to keep
    steepness: Tensor  # (B, K, N) intrusion for each metre by which it is not kept


class Progress(NamedTuple):
    robot: Robot  # (B, M, ...)
    waypoint: Tensor  # (B, M)
    going: Tensor  # (B, M) bool: not yet at the goal
    seconds: Tensor  # (B, M) spent so far
    outside: Tensor  # (B, M) the worst breach of the bounds
    risk: Tensor  # (B, K, M) the worst intrusion in each future


def advance(settings: Settings, given: Given, ahead: Ahead, progress: Progress) -> Progress:
    before, going, height = progress.robot, progress.going, settings.contact.height
    target = given.route.at(progress.waypoint)
    action = manoeuvres.action(settings, given.plans, target, before, ahead.seconds)
    robot = settings.robot.step(before, action, settings.dt)

    def offset(others: Tensor, position: Tensor) -> list[Tensor]:
        """(B, K, N, M) for each coordinate: plans come last, so that they fill the vectors."""
        planes = position.transpose(1, 2).contiguous()
        return list((others[..., None] - planes[:, :, None, None]).unbind(1))

    start, end = offset(ahead.start, before.position), offset(ahead.end, robot.position)
    gap = swept_gap(start, end, given.reach[:, None, :, None], height)
    intrusion = ((ahead.margin[..., None] - gap) * ahead.steepness[..., None]).amax(2).clamp(min=0)
    leeway = height / 15 if height else settings.map.cell
    breach = (1 - given.terrain.clearance(given.layout, robot.position) / leeway).clamp(min=0)
    there = route.arrived(settings.route, given.route.goal[:, None], target, before, robot)
    discount = ahead.discount * going
    return Progress(
        robot=robot,
        waypoint=progress.waypoint + route.passed(settings.route, target, robot.position),
        going=going & ~there,
        seconds=progress.seconds + going * settings.dt,
        outside=torch.maximum(progress.outside, breach.square().minimum(breach) * discount),
        risk=torch.maximum(progress.risk, intrusion.square() * discount[:, None]),
    )
