"""The two inner loops of planning: where plans lead, and how near that is to another agent.

The M plans come last in every tensor, so that they fill the processor's vectors.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from trajsim.config.settings import Settings, bound
from trajsim.datatypes.robot import Robot
from trajsim.datatypes.route import Route
from trajsim.datatypes.state import FAR
from trajsim.datatypes.terrain import Terrain
from trajsim.engine import bodies, conduct, route
from trajsim.engine.contact import swept_gap

from . import manoeuvres

BRISK = 0.9  # of the limit on passing: any faster, a pass needs a personal space more of room
FINE = 4  # segments of one step, and then as many of two; the rest have three
RUDE = 0.06  # what a fast pass counts for, beside a collision


class Given(NamedTuple):
    """The inputs of a rollout that stay the same through the whole horizon."""

    terrain: Terrain
    layout: Tensor  # (B,)
    route: Route
    plans: Tensor  # (B, 3, 5, M)
    outline: Tensor | None  # (B, P, 2) of a robot that is a box, the same in every row


class PlanEnds(NamedTuple):
    """The state that each plan has reached."""

    position: Tensor  # (B, D, M) metres
    velocity: Tensor  # (B, D, M) m/s
    heading: Tensor  # (B, M)
    extra: Tensor | None  # (B, E, M)
    waypoint: Tensor  # (B, M)
    going: Tensor  # (B, M) 1 until it is at the goal, then 0
    steps: Tensor  # (B, M) spent so far
    outside: Tensor  # (B, M) the worst breach of the bounds
    lapses: Tensor  # (B, 2, M) the wrong-way angle and the climb that are not made good
    worst: Tensor  # (B, 2, M) the most that those have been


class Boxes(NamedTuple):
    """The bodies in P Encounters."""

    ours: Tensor  # (P, 2, T, M) the cosine and sine of the robot's heading
    theirs: Tensor  # (P, 2, K, T) and of the other's
    half_size: Tensor  # (P, 2) metres, of the other


class Encounters(NamedTuple):
    """P pairs of an episode's plans and one of its other agents."""

    path: Tensor  # (P, D, T + 1, M) metres
    steps: Tensor  # (P, M) until the plan is at the goal
    futures: Tensor  # (P, D, K, T + 1) metres
    weight: Tensor  # (P, K)
    reach: Tensor  # (P,) metres: the sum of the radii
    danger: Tensor  # (P, K, T) the logarithm of the risk of a plan that just touches this future
    falloff: Tensor  # (P, K, T) by which that falls with each metre of gap
    boxes: Boxes | None


def advance(
    settings: Settings, given: Given, seconds: Tensor, discount: Tensor, ends: PlanEnds
) -> PlanEnds:
    """One step of every plan, from `seconds` into it."""
    before = Robot(ends.position.mT, ends.velocity.mT, ends.heading, _swapped(ends.extra))
    target, height = given.route.at(ends.waypoint), settings.contact.height
    action = manoeuvres.action(settings, given.plans, target, before, seconds)
    robot = settings.robot.step(before, action, settings.dt)
    leeway = height / 15 if height else settings.map.cell
    outline = None if given.outline is None else given.outline[0]
    room = bodies.clearance(given.terrain, given.layout, robot.position, robot.heading, outline)
    breach = (1 - room / leeway).clamp(min=0)
    breach = breach.square().minimum(breach) * discount * ends.going
    there = route.arrived(settings.route, given.route.goal[:, None], target, before, robot)
    lapse = conduct.lapse(settings, before, robot).mT * ends.going[:, None]
    lapses = (ends.lapses + lapse).clamp(min=0)
    return PlanEnds(
        robot.position.mT,
        robot.velocity.mT,
        robot.heading,
        _swapped(robot.extra),
        waypoint=ends.waypoint + route.passed(settings.route, target, robot.position),
        going=ends.going.masked_fill(there, 0),
        steps=ends.steps + ends.going,
        outside=torch.maximum(ends.outside, breach),
        lapses=lapses,
        worst=torch.maximum(ends.worst, lapses),
    )


def _swapped(extra: Tensor | None) -> Tensor | None:
    return None if extra is None else extra.mT


def knots(count: int, like: Tensor) -> Tensor:
    """(count,) the steps between which a plan is taken as straight: further apart, further on."""
    index = torch.arange(count, device=like.device, dtype=like.dtype)
    return index + (index - FINE).clamp(min=0) + (index - 2 * FINE).clamp(min=0)


def risk(settings: Settings, pairs: Encounters) -> Tensor:
    """(P, M) the risk at the worst moment of each plan, averaged over the futures."""
    touch, brush = _log_risks(settings, pairs)
    # Past the point of touching it goes on growing, so that a graze is better than a crash.
    worst = functional.softplus(touch.amax(2))
    if brush is not None:
        worst = worst + RUDE * brush.amax(2).sigmoid()
    return (worst * pairs.weight[..., None]).sum(1)


def risks_by_time(settings: Settings, pairs: Encounters) -> Tensor:
    """(P, 4, M) the risk in the first two segments, the next three and the rest; of a fast pass."""
    touch, brush = _log_risks(settings, pairs)
    worst = [functional.softplus(part.amax(2)) for part in touch.tensor_split([2, 5], 2)]
    worst.append(0 * worst[0] if brush is None else brush.amax(2).sigmoid())
    return torch.stack([(each * pairs.weight[..., None]).sum(1) for each in worst], 1)


def _log_risks(settings: Settings, pairs: Encounters) -> tuple[Tensor, Tensor | None]:
    """(P, K, T, M) the logarithms of the risks of a collision and, if it is a rule, a fast pass."""
    offset = pairs.futures[..., None] - pairs.path[:, :, None]  # (P, D, K, T + 1, M)
    start, end = offset[..., :-1, :].unbind(1), offset[..., 1:, :].unbind(1)
    if pairs.boxes is None:
        gap = swept_gap(start, end, pairs.reach[:, None, None, None], settings.contact.height)
    else:
        robot, (ours, theirs, half_size) = settings.robot, pairs.boxes
        own = bodies.Box(
            (robot.length or 0) / 2, (robot.width or 0) / 2, *ours[:, :, None].unbind(1)
        )
        other = bodies.Box(
            *half_size[..., None, None, None].unbind(1), *theirs[..., None].unbind(1)
        )
        gap = bodies.separation(start, end, own, other) - (
            0 if robot.length else settings.robot_reach
        )
    step = knots(gap.shape[2] + 1, gap)[:, None]
    gap = torch.where(step[:-1] < pairs.steps[:, None, None], gap, FAR)

    def log_risk(gap: Tensor) -> Tensor:
        return pairs.danger[..., None] - gap * pairs.falloff[..., None]

    if (fastest := bound(settings.conduct.passing_speed) * settings.dt) == math.inf:
        return log_risk(gap), None
    moved = (end[0] - start[0]).square() + (end[1] - start[1]).square()
    is_fast = moved > (BRISK * fastest * step.diff(dim=0)) ** 2
    return log_risk(gap), log_risk(torch.where(is_fast, gap - settings.contact.personal_space, FAR))
