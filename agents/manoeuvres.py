"""The plans that `mppi` searches among.

A plan is not a list of controls. It is three phases of the route follower: two of a given length,
each with an offset in course and climb, then the follower alone. Each has a speed, and a haste with
which the robot takes it up. So few numbers are searched well by a few hundred samples, and every
plan ends on the way to the goal.
"""

import math
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from trajsim._util import noise
from trajsim._util.vectors import bearing, norm, vector, wrap
from trajsim.config.settings import Settings
from trajsim.datatypes.robot import Command, Robot
from trajsim.engine import route

# A plan is (3 phases, 5): seconds, then speed, haste, course and climb, each from -1 to 1.
SECONDS, SPEED, HASTE, COURSE, CLIMB = range(5)
GENTLEST = 0.4  # of a horizon: the time constant of a phase with the least haste
IN_THE_GATE = 0.9  # of a gate's size: the farthest from its centre that a plan aims
ROLLING = 0.3  # of top speed: any slower, a turn jolts less, and is eased less
REFINED = 0.4  # share of samples that are small changes to the last best plan


class Temper(NamedTuple):
    """How warily the planner behaves."""

    collision: float  # its cost, in horizons of travel time
    discount: float  # risks at the horizon count exp(-discount) times as much as those now
    growth: float  # of a margin, with the radius of the forecast's region
    max_course: float  # radians off the route
    vague: float = 1.5  # the power by which a wider margin thins the risk at any one place


def temper_of(settings: Settings) -> Temper:
    """A robot at under half the traffic's speed cannot flee: it must give way early, and far."""
    fastest = max(settings.agility(name).max_speed for name in settings.classes)
    if fastest <= 2 * settings.robot.max_speed:
        return Temper(60.0, 3.0, 1.1, 1.4)
    # In the air there is room to do so much earlier; in a crowd that would leave no way through.
    flying = settings.robot.dimensions == 3
    return Temper(140.0, 1.6, 0.8, 2.2) if flying else Temper(90.0, 2.5, 1.1, 2.2)


def flat_out(like: Tensor) -> Tensor:
    """(B, 3, 5) the plan that only follows the route at top speed, for each row of `like` (B,)."""
    plan = like.new_zeros(len(like), 3, 5)
    plan[:, :, SPEED] = plan[:, :, HASTE] = 1
    return plan


def basic_moves(flying: bool) -> list[tuple[float, float, float]]:
    """A few speeds, courses and climbs that span what a robot can do. The first is flat out."""
    if flying:
        return list(product((1, -1), (0, 0.2, -0.2, 0.55, -0.55), (0, 0.35, -0.35)))
    return list(product((1, 0.35, -0.3, -1), (0, 0.15, -0.15, 0.4, -0.4, 0.8, -0.8), [0]))


def smooth_haste(flying: bool) -> float:
    """The haste with which a robot can change between the `basic_moves` in comfort."""
    return 0.0 if flying else 0.3


def sample(best: Tensor, key: Tensor, count: int, horizon: float) -> Tensor:
    """(B, 3, 5, M): the last best plan, small changes to it, new ones, and the follower."""
    draw = 2 * noise.uniform(noise.mix(key, noise.PLANNER), 3, 5, count) - 1
    size = torch.linspace(0, 1, count, device=key.device)
    fresh = draw.clone()
    fresh[:, :, SECONDS] = (draw[:, :, SECONDS] + 1) * (0.3 * horizon)
    fresh[:, :, SPEED] = 1 - (draw[:, :, SPEED] + 1).square() / 2  # most are fast
    fresh[:, :2, COURSE:] = draw[:, :2, COURSE:] * ((size - REFINED) / (1 - REFINED)).clamp(min=0)
    change = draw * (size / REFINED * 0.35)
    change[:, :, SECONDS] *= 0.5 * horizon
    plans = torch.where(size < REFINED, best[..., None] + change, fresh)
    plans[..., -1] = flat_out(best[:, 0, 0])
    plans[:, :, SECONDS].clamp_(min=0)
    plans[:, :, SPEED:].clamp_(-1, 1)
    return plans


def action(
    settings: Settings, plans: Tensor, target: route.Waypoint, robot: Robot, seconds: Tensor
) -> Tensor:
    """The actions of plans (B, 3, 5) or (B, 3, 5, M), this many seconds into them."""
    dynamics = settings.robot
    first, second, last = plans.unbind(1)
    in_first = seconds < first[:, SECONDS]
    in_either = seconds < first[:, SECONDS] + second[:, SECONDS]
    phase = torch.where(in_first[:, None], first, second)
    share = (torch.where(in_either, phase[:, SPEED], last[:, SPEED]) + 1) / 2
    speed = dynamics.min_speed + share * (dynamics.max_speed - dynamics.min_speed)
    command = route.follow(settings.route, _aside(settings, target, last), robot, speed)
    course = command.course + phase[:, COURSE] * in_either * temper_of(settings).max_course
    climb = command.climb + phase[:, CLIMB] * in_either * (2 * getattr(dynamics, "climb", 0.0))
    haste = torch.where(in_either, phase[:, HASTE], last[:, HASTE])
    eased = _eased(settings, robot, Command(course, command.speed, climb), haste)
    return dynamics.steer(robot, eased, settings.dt)


def _aside(settings: Settings, target: route.Waypoint, last: Tensor) -> route.Waypoint:
    """The point of a gate to aim at, which the last phase's course and climb give."""
    rules = settings.route
    if rules.waypoint_height is None:
        return target
    (east, north), is_gate = target.direction.unbind(-1), target.to_goal > 0
    left = last[:, COURSE] * is_gate * (IN_THE_GATE * rules.waypoint_radius)
    up = last[:, CLIMB] * is_gate * (IN_THE_GATE * rules.waypoint_height)
    return target._replace(position=target.position + vector([-north * left, east * left, up]))


def _eased(settings: Settings, robot: Robot, command: Command, haste: Tensor) -> Command:
    """The command that goes only part of the way there in a step: all of it at a haste of 1."""
    least = min(settings.dt / (GENTLEST * settings.planning.horizon), 1.0)
    share = ((1 - haste) * (math.log(least) / 2)).exp()
    speed = norm(robot.velocity)
    rolling = (speed / (ROLLING * settings.robot.max_speed)).clamp(max=1)
    error = wrap(command.course - bearing(robot.velocity))
    climb = robot.velocity[..., 2] if settings.robot.dimensions == 3 else command.climb
    return Command(
        command.course - error * (1 - share) * rolling,
        torch.lerp(speed, command.speed, share),
        torch.lerp(climb, command.climb, share),
    )


def shifted(plan: Tensor, dt: float) -> Tensor:
    """The same (B, 3, 5) plan one step later. When its first phase is over, the second moves up."""
    plan = plan.clone()
    plan[:, 0, SECONDS] -= dt
    following = torch.stack([plan[:, 1], plan[:, 2] * 0, plan[:, 2]], 1)
    following[:, 0, SECONDS] += plan[:, 0, SECONDS]
    following[:, 1, SPEED:COURSE] = plan[:, 2, SPEED:COURSE]
    return torch.where(plan[:, :1, SECONDS, None] <= 0, following, plan)
