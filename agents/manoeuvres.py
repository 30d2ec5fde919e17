"""The plans that `mppi` searches among.

A plan is not a list of controls. It is three phases of the route follower: two of a given length,
each with a speed and an offset in course and climb, then the follower alone at a third speed. So
few numbers are searched well by a few hundred samples, and every plan ends on the way to the goal.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from trajsim._util import noise
from trajsim.config.settings import Settings
from trajsim.datatypes.robot import Command, Robot
from trajsim.engine import route

# A plan is (3 phases, 4): seconds, then speed, course and climb, each from -1 to 1.
SECONDS, SPEED, COURSE, CLIMB = range(4)
REFINED = 0.4  # share of samples that are small changes to the last best plan


class Temper(NamedTuple):
    """How warily the planner behaves."""

    intrusion: float  # the cost of a whole intrusion, in horizons of travel time
    discount: float  # risks at the horizon count exp(-discount) times as much as those now
    max_course: float  # radians off the route


def temper_of(settings: Settings) -> Temper:
    """A robot at under half the traffic's speed cannot flee: it must give way early, and far."""
    fastest = max(settings.agility(name).max_speed for name in settings.classes)
    is_outpaced = fastest > 2 * settings.robot.max_speed
    return Temper(200.0, 1.5, 2.2) if is_outpaced else Temper(70.0, 3.0, 1.4)


def flat_out(like: Tensor) -> Tensor:
    """(B, 3, 4) the plan that only follows the route at top speed, for each row of `like` (B,)."""
    plan = like.new_zeros(len(like), 3, 4)
    plan[:, :, SPEED] = 1
    return plan


def sample(best: Tensor, key: Tensor, count: int, horizon: float) -> Tensor:
    """(B, 3, 4, M): the last best plan, small changes to it, new ones, and the follower."""
    draw = 2 * noise.uniform(noise.mix(key, noise.PLANNER), 3, 4, count) - 1
    size = torch.linspace(0, 1, count, device=key.device)
    fresh = draw.clone()
    fresh[:, :, SECONDS] = (draw[:, :, SECONDS] + 1) * (0.3 * horizon)
    fresh[:, :, SPEED] = 1 - (draw[:, :, SPEED] + 1).square() / 2  # most are fast
    fresh[:, :, COURSE:] = draw[:, :, COURSE:] * ((size - REFINED) / (1 - REFINED)).clamp(min=0)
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
    """The actions of plans (B, 3, 4) or (B, 3, 4, M), this many seconds into them."""
    dynamics = settings.robot
    first, second, last = plans.unbind(1)
    in_first = seconds < first[:, SECONDS]
    in_either = seconds < first[:, SECONDS] + second[:, SECONDS]
    phase = torch.where(in_first[:, None], first, second)
    share = (torch.where(in_either, phase[:, SPEED], last[:, SPEED]) + 1) / 2
    speed = dynamics.min_speed + share * (dynamics.max_speed - dynamics.min_speed)
    command = route.follow(settings.route, target, robot, speed)
    course = command.course + phase[:, COURSE] * in_either * temper_of(settings).max_course
    climb = command.climb + phase[:, CLIMB] * in_either * (2 * getattr(dynamics, "climb", 0.0))
    return dynamics.steer(robot, Command(course, speed, climb), settings.dt)


def shifted(plan: Tensor, dt: float) -> Tensor:
    """The same (B, 3, 4) plan one step later. When its first phase is over, the second moves up."""
    plan = plan.clone()
    plan[:, 0, SECONDS] -= dt
    following = torch.stack([plan[:, 1], plan[:, 2] * 0, plan[:, 2]], 1)
    following[:, 0, SECONDS] += plan[:, 0, SECONDS]
    following[:, 1, SPEED] = plan[:, 2, SPEED]
    return torch.where(plan[:, :1, SECONDS, None] <= 0, following, plan)
