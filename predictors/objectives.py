"""The terms of `joint`'s loss. Futures are (B, K, N, D, F), and steps' weights (B, N, F)."""

import torch
from torch import Tensor

from trajsim.datatypes.site import Site

INDEPENDENT = 1.5  # a path's errors are so alike that it counts for only this many points
EVERY = 3  # steps between those that are checked against the map


def distance(offset: Tensor, weight: Tensor, height_weight: float) -> Tensor:
    """(B, K, N) each future's weighted distance from the truth, in metres."""
    x, y, *z = offset.unbind(-2)
    squared = sum(((height_weight * up).square() for up in z), x * x + y * y)
    return ((squared + 1e-6).sqrt() * weight[:, None]).sum(-1)


def winner(error: Tensor) -> Tensor:
    """One-hot along axis 1, at the least error."""
    return (error == error.amin(1, keepdim=True)).float()


def surprise(
    missed: Tensor, spread: Tensor, log_weight: Tensor, weight: Tensor, axes: int
) -> Tensor:
    """(B, N) the truth's negative log-likelihood under each agent's mixture, up to a constant.

    Round each future the density falls exponentially, so that `spread` is the mean miss.

    Args:
        missed: (B, K, N, F) metres from each future to the truth.
        spread: (B, K, N, F) metres.
        log_weight: (B, K, N)
        weight: (B, N, F)
        axes: The dimensions of a position.
    """
    each = ((missed / spread + spread.log()) * weight[:, None]).sum(-1)
    return -(log_weight - INDEPENDENT * axes * each).logsumexp(1)


def trespass(site: Site, position: Tensor, truth: Tensor, weight: Tensor) -> Tensor:
    """(B, K, N) weighted metres outside the bounds, at the steps when the truth is inside."""
    points = torch.cat([truth, position], 1)[..., EVERY - 1 :: EVERY].mT
    room = site.clearance(points.flatten(1, 3)).view_as(points[..., 0])
    counts = (room[:, :1] > 0) * weight[:, None, :, EVERY - 1 :: EVERY]
    return EVERY * ((-room[:, 1:]).relu() * counts).sum(-1)
