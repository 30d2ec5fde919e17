"""What `joint` reads: each agent's track in its own frame, and how each pair stands."""

import torch
from torch import Tensor
from torch.nn import functional

from trajsim.predictor import History
from trajsim.tensors import norm, rotate

from .layers import squash


def bridged(history: History) -> Tensor:
    """As `History.filled`, but a gap is crossed in a straight line, so that speeds stay true."""
    count, unseen = history.seen.shape[-1], ~history.seen[..., None, :]
    steps = torch.arange(count, device=unseen.device)
    earlier = steps.masked_fill(unseen | (steps > steps[:, None]), -1).amax(-1)
    later = steps.masked_fill(unseen | (steps < steps[:, None]), count - 1).amin(-1)
    earlier = torch.where(earlier < 0, later, earlier)
    start, end = (
        history.position.gather(2, index[..., None].expand_as(history.position))
        for index in (earlier, later)
    )
    share = (steps - earlier) / (later - earlier).clamp(min=1)
    return torch.where(history.valid[..., None, None], start.lerp(end, share[..., None]), 0)


def facing_of(past: Tensor) -> Tensor:
    """(B, N, 2) unit vectors along recent motion; along x for an agent that has not moved."""
    recent = 0.5 ** torch.arange(past.shape[2] - 1, -1, -1, device=past.device)
    motion = ((past[:, :, -1:, :2] - past[..., :2]) * recent[:, None]).sum(2)
    return functional.normalize(
        motion + functional.pad(norm(motion)[..., None] == 0, (0, 1)), dim=-1
    )


def pairs(offset: Tensor, move: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """(B, N, N, 2 D + 2): where agent j is and how it moves, in agent i's frame."""
    closing = move[:, None] - move[:, :, None]
    distance = norm(offset)[..., None]
    offset, closing = rotate(squash(offset), cos, -sin), rotate(closing, cos, -sin)
    return torch.cat([offset, closing, distance.log1p(), (-distance).exp()], -1)
