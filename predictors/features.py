"""What `joint` reads: each agent's track in its own frame, and how each pair stands."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from trajsim._util.vectors import norm, rotate
from trajsim.datatypes.forecast import History, next_known

from .layers import squash


class Pose(NamedTuple):
    """Each agent's own frame."""

    now: Tensor  # (B, N, D) metres
    facing: Tensor  # (B, N, 2) unit vectors
    move: Tensor  # (B, N, D) its last displacement, in typical steps
    pace: Tensor  # (B, N) typical steps: the length in which its own track is measured
    unit: Tensor  # (D,) metres in a typical step

    @staticmethod
    def pace_of(move: Tensor) -> Tensor:
        """A move's length, which levels off near rest. A car in its pace looks like a bicycle."""
        return (move[..., :2].square().sum(-1) + 0.25).sqrt()


def interpolated(values: Tensor, known: Tensor) -> Tensor:
    """(B, N, T, D) with straight lines between the steps that are known; both ends are held."""
    count = known.shape[-1]
    steps, later = torch.arange(count, device=known.device), next_known(known)
    earlier = count - 1 - next_known(known.flip(-1)).flip(-1)
    earlier, later = (
        torch.where(earlier < 0, later, earlier),
        torch.where(later < count, later, earlier),
    )
    ends = torch.cat([earlier, later], -1).clamp(0, count - 1)
    start, end = values.gather(2, ends[..., None].expand(-1, -1, -1, values.shape[-1])).chunk(2, 2)
    share = (steps - earlier) / (later - earlier).clamp(min=1)
    return start.lerp(end, share[..., None])


def bridged(history: History) -> Tensor:
    """Positions like `History.filled`, but with gaps interpolated, so that speeds stay true."""
    filled = interpolated(history.position, history.seen)
    return torch.where(history.valid[..., None, None], filled, 0)


def facing_of(past: Tensor) -> Tensor:
    """(B, N, 2) unit vectors along recent motion; along x for an agent that has not moved."""
    recent = 0.5 ** torch.arange(past.shape[2] - 1, -1, -1, device=past.device)
    motion = ((past[:, :, -1:, :2] - past[..., :2]) * recent[:, None]).sum(2)
    return functional.normalize(
        motion + functional.pad(norm(motion)[..., None] == 0, (0, 1)), dim=-1
    )


def pairs(position: Tensor, move: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """(B, N, N, 2 D + 2): where agent j is and how it moves, in agent i's frame."""
    offset, closing = (each[:, None] - each[:, :, None] for each in (position, move))
    distance = norm(offset)[..., None]
    offset, closing = rotate(squash(offset), cos, -sin), rotate(closing, cos, -sin)
    return torch.cat([offset, closing, distance.log1p(), (-distance).exp()], -1)
