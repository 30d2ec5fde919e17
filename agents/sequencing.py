"""Sequencing an approach: an aircraft cannot land before a slower one that is ahead of it."""

import torch
from torch import Tensor

from trajsim._util.vectors import norm
from trajsim.datatypes.observation import Observation
from trajsim.datatypes.route import remaining

from .foresight import PlanEnds
from .lookahead import Outlook

ALIGNED = 0.85  # the cosine between its course and the route's, from which another is flying it
IN_TRAIL = 1.2  # separations that are kept behind it


def held_up(
    seen: Observation, outlook: Outlook, end: PlanEnds, span: Tensor, rest: Tensor
) -> Tensor:
    """(B, M) the seconds by which each plan will have to wait for others, once it has ended.

    The forecast ends before the approach does. Whoever is then on the route ahead of the robot is
    taken to fly the rest of it at their last speed.

    Args:
        seen: The present.
        outlook: The others, up to the end of the plans.
        end: Where the plans end.
        span: The seconds of the outlook's last segment.
        rest: (B, M) the least seconds from there to the goal.
    """
    rules, way = seen.settings.route, seen.route.waypoints
    before, last = outlook.futures[..., -2:].permute(4, 0, 1, 3, 2).flatten(2, 3)  # (B, N K, D)
    speed = (norm(last - before) / span).clamp(min=1.0)
    course = (last - before)[..., :2] / (speed * span)[..., None]
    offset = way.position[:, None] - last[:, :, None]  # (B, N K, W, D)
    along = (offset[..., :2] * way.direction[:, None]).sum(-1)
    across = (norm(offset).square() - along.square()).clamp(min=0).sqrt()
    on_leg = (along > 0) & (across < 2 * rules.waypoint_radius)
    on_leg &= (course[:, :, None] * way.direction[:, None]).sum(-1) > ALIGNED
    on_leg &= offset[..., 2].abs() < 2 * (seen.settings.contact.height or 0)
    theirs = torch.where(on_leg, along + way.to_goal[:, None], torch.inf).amin(-1)  # metres to go
    ours = remaining(seen.route.at(end.waypoint), end.position.mT)
    reach = outlook.reach[..., None].expand_as(outlook.weight).flatten(1)
    wait = ((theirs + IN_TRAIL * reach) / speed)[..., None] - rest[:, None]
    wait = torch.where(theirs[..., None] < ours[:, None], wait.clamp(min=0), 0)
    weight = outlook.weight * (seen.others.radius[..., None] > 0)
    return (wait.unflatten(1, weight.shape[1:]) * weight[..., None]).sum(2).amax(1) * end.going
