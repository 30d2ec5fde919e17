"""The optimisers that a schedule may name."""

from collections import defaultdict
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from .layers import has_bfloat16

Name = Literal["adamw", "muon", "rmsprop"]
LEAST_SIDE = 32  # thinner matrices are inputs and outputs, which AdamW suits better
MOMENTUM = 0.95


def make_optimiser(name: Name, model: nn.Module, weight_decay: float) -> torch.optim.Optimizer:
    """The named optimiser for a model. AdamW and Muon decay only its matrices."""
    if name == "rmsprop":
        return torch.optim.RMSprop(model.parameters(), weight_decay=weight_decay, foreach=True)
    groups = [
        {"params": [p for p in model.parameters() if (p.ndim > 1) == decays], "weight_decay": decay}
        for decays, decay in ((True, weight_decay), (False, 0.0))
    ]
    return (Muon if name == "muon" else torch.optim.AdamW)(groups, betas=(0.9, 0.98), fused=True)


@torch.no_grad()
def blend(mean: nn.Module, latest: nn.Module, share: float) -> None:
    """Move a running mean of weights this share of the way to the latest."""
    for ours, theirs in zip(mean.parameters(), latest.parameters(), strict=True):
        ours.lerp_(theirs, share)


class Muon(torch.optim.AdamW):
    """Jordan's Muon for the hidden matrices, scaled to AdamW's step size; AdamW for the rest.

    Unlike `torch.optim.Muon` it orthogonalises matrices in batches: small ones cost little more.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group, by_side = self.param_groups[0], defaultdict(list)
        for weight in group["params"]:
            if weight.ndim == 2 and min(weight.shape) >= LEAST_SIDE and weight.grad is not None:
                by_side[min(weight.shape)].append(weight)
        for weights in by_side.values():
            longest = max(max(weight.shape) for weight in weights)
            padded = [
                functional.pad(_wide(self._direction(weight)), (0, longest - max(weight.shape)))
                for weight in weights
            ]
            for weight, update in zip(weights, _orthogonal(torch.stack(padded)), strict=True):
                length = max(weight.shape)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                _wide(weight).add_(update[:, :length], alpha=-0.2 * group["lr"] * length**0.5)
                weight.grad = None  # so that AdamW passes over it
        return super().step(closure)

    def _direction(self, weight: Tensor) -> Tensor:
        """Nesterov's momentum."""
        state = self.state[weight]
        if not state:  # AdamW expects a `step` in any state that it loads
            state |= {"step": torch.zeros(()), "momentum": torch.zeros_like(weight)}
        assert weight.grad is not None
        return weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM)


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if len(matrix) > matrix.shape[1] else matrix


def _orthogonal(matrices: Tensor) -> Tensor:
    """(B, rows, columns) with their singular values brought near 1, by Newton-Schulz steps."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    x = x.bfloat16() if has_bfloat16(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
