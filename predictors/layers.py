"""Layers that models share."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers of these widths, with a ReLU between each two and none after the last."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


class GruCell(nn.GRUCell):
    """Torch's GRU cell, for any leading axes. On a CPU it is in operations that compile well."""

    def forward(self, signal: Tensor, hidden: Tensor) -> Tensor:  # type: ignore[override]
        if signal.is_cuda:  # one kernel does it all
            return super().forward(signal.flatten(0, -2), hidden.flatten(0, -2)).view_as(hidden)
        gates = 2 * self.hidden_size
        read, new = functional.linear(signal, self.weight_ih, self.bias_ih).split(gates, -1)
        recalled, old = functional.linear(hidden, self.weight_hh, self.bias_hh).split(gates, -1)
        reset, update = (read + recalled).sigmoid().chunk(2, -1)
        candidate = 2 * (2 * new.addcmul(reset, old)).sigmoid() - 1  # tanh, in a third of its time
        return candidate.addcmul(update, hidden - candidate)


class AttentionBlock(nn.Module):
    """Self-attention across agents with an additive bias for each pair, then a feed-forward layer.

    Each agent also gathers what its pairs say, such as where the others are.
    """

    def __init__(self, width: int, heads: int, dropout: float, edge_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width + heads * edge_width, width)
        self.feed = mlp(width, 2 * width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, tokens: Tensor, bias: Tensor, edges: Tensor) -> Tensor:
        """Update tokens (B, N, W), given a bias (B, heads, N, N) and edges (B, N, N, E)."""
        projected = self.project(self.attention_norm(tokens)).unflatten(-1, (3, self.heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        attention = (query @ key.mT * key.shape[-1] ** -0.5 + bias).softmax(-1)
        heard = torch.cat(
            [(attention @ value).transpose(1, 2), attention.transpose(1, 2) @ edges], -1
        )
        tokens = tokens + self.dropout(self.merge(heard.flatten(2)))
        return tokens + self.dropout(self.feed(self.feed_norm(tokens)))


class GraphAttention(nn.Module):
    """Veličković's graph attention, over all the agents of a scene."""

    def __init__(self, width: int, heads: int, head_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(width, heads * head_width, bias=False)
        self.attend = nn.Parameter(torch.randn(heads, head_width, 2) * head_width**-0.5)
        self.merge = nn.Linear(heads * head_width, width)

    def forward(self, features: Tensor, present: Tensor) -> Tensor:
        """features (B, N, W) and present (B, N) to (B, N, W)."""
        values = self.project(features).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        listener, speaker = (values @ self.attend).unbind(-1)
        scores = functional.leaky_relu(listener[..., None] + speaker[..., None, :], 0.2)
        attention = scores.masked_fill(~present[:, None, None], -1e4).softmax(-1)
        return self.merge(functional.elu(attention @ values).transpose(1, 2).flatten(2))


def gaussian(parameters: Tensor) -> tuple[Tensor, Tensor]:
    """Split a layer's output into a mean and a bounded log standard deviation."""
    mean, log_std = parameters.float().chunk(2, -1)
    return mean, log_std.clamp(-4, 3)


def gaussian_surprise(value: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """Negative log-likelihood up to a constant, summed over the last axis."""
    return (((value - mean) * (-log_std).exp()).square() / 2 + log_std).sum(-1)


def divergence(first: tuple[Tensor, Tensor], second: tuple[Tensor, Tensor]) -> Tensor:
    """KL(first || second) of two diagonal Gaussians, summed over the last axis."""
    (mean, log_std), ratio = first, first[1] - second[1]
    return gaussian_surprise(mean, *second) + ((2 * ratio).exp() / 2 - 0.5 - log_std).sum(-1)


def masked_mean(values: Tensor, weight: Tensor) -> Tensor:
    """The weighted mean of the values. A total weight under 1 counts as 1."""
    return (values * weight).sum() / weight.sum().clamp(min=1)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device has bfloat16 in hardware; emulated, it would be slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device) -> torch.autocast:
    """A context that autocasts to bfloat16, on devices that have it in hardware."""
    return torch.autocast(device.type, torch.bfloat16, has_bfloat16(device))


def full_precision(like: Tensor) -> torch.autocast:
    """Suspends mixed-precision training, for lengths that need all their digits."""
    return torch.autocast("cuda" if like.is_cuda else "cpu", enabled=False)


def bezier_basis(control_points: int, steps: int) -> Tensor:
    """(steps, control_points) weights of a curve that starts at the origin, which is left out."""
    t = torch.arange(1, steps + 1)[:, None] / steps
    index = torch.arange(1, control_points + 1)
    choose = torch.tensor([math.comb(control_points, i) for i in index.tolist()])
    return choose * t**index * (1 - t) ** (control_points - index)


def squash(vector: Tensor) -> Tensor:
    """Keeps the direction of (..., D) and makes its length logarithmic."""
    length = vector.square().sum(-1, keepdim=True).add(1e-6).sqrt()
    return vector * (length.log1p() / length)
