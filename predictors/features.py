"""What `joint` reads: each agent's track in its own frame, and how each pair stands."""

import torch
from torch import Tensor
from torch.nn import functional

from trajsim._util.vectors import norm, rotate
from trajsim.datatypes.forecast import History

from .layers import squash


def bridged(history: History) -> Tensor:
    """Positions like `History.filled`, but with gaps interpolated, so that speeds stay true."""
    seen, count = history.seen, history.seen.shape[-1]
    steps = torch.arange(count, device=seen.device)
    later = torch.where(seen, steps, count - 1).flip(-1).cummin(-1).values.flip(-1)
    earlier = torch.where(seen, steps, later[..., :1]).cummax(-1).values
    ends = torch.cat([earlier, later], -1)[..., None].expand(-1, -1, -1, history.position.shape[-1])
    start, end = history.position.gather(2, ends).chunk(2, 2)
    share = (steps - earlier) / (later - earlier).clamp(min=1)
    return torch.where(history.valid[..., None, None], start.lerp(end, share[..., None]), 0)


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
