"""Keeping agents that have left their paths clear of the others, and on the map.

Only what a detour has made worse is mended, so nobody is moved where there is no detour. Lengths
are in metres and times in steps.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from trajsim._util.vectors import vector
from trajsim.interfaces.traffic import Traffic
from trajsim.traffic.fitted import closest_approach, length

WATCHED = 4  # the agents farthest from their recordings; all pairs would cost too much
AHEAD = 0.3  # planning horizons
MARGIN, SLACK = 0.3, 0.02  # personal spaces: the gap to keep, and the loss that is let pass
URGE = 2.0  # times the change of move that would just be in time
Pair = Sequence[Tensor]  # along x and y


class Walk(NamedTuple):
    """The agents after a step, with a tensor (B, S) for each coordinate."""

    position: list[Tensor]
    move: list[Tensor]  # as recorded at that point of the path
    radius: Tensor  # 0 for an empty slot, and for what cannot be hit


def keep_clear(traffic: Traffic, walk: Walk, change: Pair, wish: Pair) -> Pair:
    """Each agent's `wish` for a change of move, mended; `change` is the one that it makes now."""
    settings, (x, y, *z) = traffic.settings, walk.position
    ahead, space = AHEAD * settings.planning.horizon / settings.dt, settings.contact.personal_space
    recorded = traffic.recorded().unbind(2)
    off = x - recorded[0], y - recorded[1]
    astray = length(off[0] + ahead * change[0], off[1] + ahead * change[1]) + length(*off)
    watched = _greatest(torch.where((astray > SLACK * space) & (walk.radius > 0), astray, 0))

    def of_watched(*values: Tensor) -> Sequence[Tensor]:
        """(B, S) each, to (B, WATCHED) each."""
        return (torch.stack(values, 1)[:, :, None] * watched[:, None]).sum(3).unbind(1)

    everyone = x, y, *walk.move[:2], *off, *change, *z
    own_radius, *own = of_watched(walk.radius, *everyone)
    apart = [theirs[:, None] - ours[..., None] for theirs, ours in zip(everyone, own, strict=True)]
    x, y, dx, dy, off_x, off_y, more_x, more_y, *z = apart  # (B, WATCHED, S) each
    when, *miss = closest_approach(x, y, dx + more_x, dy + more_y, ahead)
    usual = length(*closest_approach(x - off_x, y - off_y, dx, dy, ahead)[1:])
    radii, distance = (own_radius[..., None], walk.radius[:, None]), length(*miss)
    lost = (radii[0] + radii[1] + MARGIN * space).minimum(usual) - distance - SLACK * space
    counts = torch.minimum(*radii) > 0
    if settings.contact.height is not None:
        counts = counts & (z[0].abs() < settings.contact.height)
    # The two of a pair each do half.
    size = torch.where(counts, lost.clamp(min=0), 0) * (URGE / 2) / (distance * when.clamp(min=2))
    shoves = (size * each for each in miss)
    x, y = (
        wanted + (shove - shove.sum(2, keepdim=True) * watched).sum(1)
        for wanted, shove in zip(wish, shoves, strict=True)
    )
    if z:
        return x, y
    inward = _within_bounds(traffic, own[:6], of_watched(x, y), ahead / 2)
    return x + (inward[0][..., None] * watched).sum(1), y + (inward[1][..., None] * watched).sum(1)


def _within_bounds(traffic: Traffic, own: Sequence[Tensor], wish: Pair, ahead: float) -> Pair:
    """(B, WATCHED) the least to add to each wish, to keep in bounds as well as its path does."""
    x, y, dx, dy, off_x, off_y = own
    cell, space = traffic.settings.map.cell, traffic.settings.contact.personal_space
    x, y = x + ahead * dx, y + ahead * dy
    probes = torch.cat([x - off_x, x, x + cell, x], 1), torch.cat([y - off_y, y, y, y + cell], 1)
    usual, room, east, north = traffic.clearance(vector(probes)).chunk(4, 1)
    slope = length(east - room, north - room).clamp(min=cell / 4)
    inward_x, inward_y = (east - room) / slope, (north - room) / slope
    least = (usual.clamp(max=MARGIN * space) - room - SLACK * space) / ahead
    short = (least - wish[0] * inward_x - wish[1] * inward_y).clamp(min=0)
    return short * inward_x, short * inward_y


def _greatest(score: Tensor) -> Tensor:
    """(B, WATCHED, S) one-hot at the greatest scores (B, S) that are over zero."""
    # The slot breaks ties, as between two who have made way alike.
    score = score * (1 + 1e-5 * torch.arange(score.shape[1], device=score.device))
    found = [score.amax(1, keepdim=True)]
    for _ in range(WATCHED - 1):
        found.append(torch.where(score < found[-1], score, 0).amax(1, keepdim=True))
    return torch.where(score[:, None] == torch.stack(found, 1), score[:, None].sign(), 0)
