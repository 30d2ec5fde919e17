"""`joint`: K futures of the whole scene with their probabilities, in one pass.

Each agent is a token. Attention across agents encodes the scene; K learned mode vectors then each
get one more round of attention, so that the agents of a future agree with each other. Every token
ends as the control points of a Bézier curve.
"""

import math
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from trajsim.data.windows import Batch
from trajsim.predictor import Forecast, History, Task
from trajsim.tensors import norm, rotate

from . import learned
from .layers import AttentionBlock, bezier_basis, mlp, squash

HEADS, EDGE_WIDTH, OCTAVES = 4, 16, 4
VERTICAL_GAIN = 8.0  # aircraft climb far slower than they fly
Share = Annotated[float, Field(ge=0, le=1)]


class Joint(learned.LearnedPredictor):
    name = "joint"

    @dataclass(frozen=True)
    class Options(learned.Options):
        width: Annotated[int, Field(gt=0, le=1024, multiple_of=HEADS)] = 64
        depth: Annotated[int, Field(gt=0, le=16)] = 2
        control_points: Annotated[PositiveInt, Field(le=32)] = 8
        dropout: Share = 0.0
        agent_share: Share = 0.0  # of the loss that takes each agent's own best future

    options: Options
    basis: Tensor
    gain: Tensor
    centre: Tensor
    frequencies: Tensor

    def __init__(self, task: Task, scales: learned.Scales, options: Options) -> None:
        super().__init__(task, scales, options)
        width, dimensions, moves = options.width, task.dimensions, task.horizon.observed - 1
        self.fixed_map = task.symmetry.fixed_map
        own = moves * (2 * dimensions + 1) + len(task.classes) + task.context
        placed = dimensions * (2 + 2 * OCTAVES) + 2 + task.context
        self.embed = mlp(own + placed * self.fixed_map, 2 * width, width)
        self.relate = nn.Sequential(nn.Linear(2 * dimensions + 2, EDGE_WIDTH), nn.ReLU(inplace=True))
        self.bias = nn.Linear(EDGE_WIDTH, HEADS * (options.depth + 1))
        self.encoder = nn.ModuleList(
            AttentionBlock(width, HEADS, options.dropout, EDGE_WIDTH) for _ in range(options.depth)
        )
        self.modes = nn.Parameter(torch.randn(task.samples, width) * 0.5)
        self.decoder = AttentionBlock(width, HEADS, 0.0)
        self.norm = nn.LayerNorm(width)
        # On a fixed map a curve has a part in the agent's frame and a part in the map's.
        self.curve = nn.Linear(width, (1 + self.fixed_map) * options.control_points * dimensions)
        self.inertia = nn.Linear(moves, options.control_points, bias=False)
        self.score = mlp(width, width, 1)
        with torch.no_grad():
            self.curve.weight.mul_(0.1)
            self.curve.bias.zero_()
            self.inertia.weight.zero_()
        constants = {
            "basis": bezier_basis(options.control_points, task.horizon.future),
            "gain": torch.tensor([1.0, 1.0, VERTICAL_GAIN][:dimensions]),
            "centre": torch.tensor([*task.symmetry.centre, scales.altitude][:dimensions]),
            "frequencies": 2.0 ** torch.arange(OCTAVES) * math.pi / 2,
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant, persistent=False)

    def predict(self, history: History, steps: int, samples: int) -> Forecast:
        position, logits = self(history)
        if samples < logits.shape[1]:
            logits, likeliest = logits.topk(samples)
            position = position.take_along_dim(likeliest[..., None, None, None], 1)
        return Forecast(position[..., :steps, :], logits.softmax(1), history.valid, history.dt)

    def forward(self, history: History) -> tuple[Tensor, Tensor]:
        """Positions (B, K, N, F, D) in metres, and each future's logit (B, K)."""
        past, valid = history.filled(), history.valid
        now, moves = past[:, :, -1], history.displacements() * (self.gain / self.scales.step)
        facing = _facing(past)
        cos, sin = facing[..., 0, None], facing[..., 1, None]

        tokens = self.embed(self._describe(history, past, moves, facing)).float()
        edges = self.relate(self._pairs(now, moves[:, :, -1], cos, sin))
        bias = self.bias(edges).masked_fill(~valid[:, None, :, None], -1e4)
        *biases, mode_bias = bias.permute(0, 3, 1, 2).split(HEADS, 1)
        for block, block_bias in zip(self.encoder, biases, strict=True):
            tokens = block(tokens, block_bias, edges)

        count = len(self.modes)
        tokens = (tokens[:, None] + self.modes[:, None]).flatten(0, 1)
        tokens = self.norm(self.decoder(tokens, mode_bias.repeat_interleave(count, 0)))
        tokens = tokens.unflatten(0, (-1, count))  # (B, K, N, W)

        with torch.autocast(now.device.type, enabled=False):  # metres need all their digits
            tokens = tokens.float()
            curves = self.curve(tokens).unflatten(-1, (-1, self.basis.shape[1], now.shape[-1]))
            control = rotate(curves[:, :, :, 0], cos[:, None], sin[:, None])
            if self.fixed_map:
                control = control + curves[:, :, :, 1]
            control = control + self.inertia(moves.mT).mT[:, None]
            travelled = (control.mT @ self.basis.T).mT * (self.scales.travel / self.gain)
            share = valid / valid.sum(1, keepdim=True).clamp(min=1)
            scene = (tokens.detach() * share[:, None, :, None]).sum(2)
            return now[:, None, :, None] + travelled, self.score(scene)[..., 0]

    def loss(self, batch: Batch, step_weight: Tensor) -> Tensor:
        """The error of the best future, a little of the others', and the surprise at which won."""
        position, logits = self(batch.history)
        distance = (position - batch.future[:, None]).square().sum(-1).add(1e-6).sqrt()
        weight = step_weight.clone()
        weight[-1] *= 1 + 0.3 * len(weight)  # ADE + 0.3 FDE
        weight = batch.scored * (weight / (len(weight) * self.scales.travel))
        error = (distance * weight[:, None]).sum(-1)  # (B, K, N)
        scene, counted = error.sum(2), batch.scored.any(-1)
        share = self.options.agent_share
        best = (1 - share) * scene.amin(1).sum() + share * error.amin(1).sum()
        won = (1 - share) * _winner(scene) * counted.sum(1, keepdim=True)
        won = won + share * (_winner(error) * counted[:, None]).sum(2)
        surprise = -(won * logits.log_softmax(1)).sum()
        return (best + 0.02 * scene.mean(1).sum() + 0.02 * surprise) / counted.sum().clamp(min=1)

    def _describe(self, history: History, past: Tensor, moves: Tensor, facing: Tensor) -> Tensor:
        """(B, N, features): each agent's track in its own frame and, on a fixed map, its place."""
        cos, sin = facing[..., 0, None], facing[..., 1, None]
        trail = (past[:, :, :-1] - past[:, :, -1:]) * (self.gain / (4 * self.scales.step))
        classes = torch.arange(len(self.task.classes), device=past.device)
        wind = (history.context / 5)[:, None].expand(-1, past.shape[1], -1)
        features = [
            rotate(moves, cos, -sin).flatten(2),
            rotate(trail, cos, -sin).flatten(2),
            history.seen[..., :-1].float(),
            (history.kind[..., None] == classes).float(),
            rotate(wind, cos[..., 0], -sin[..., 0]) if self.task.context else wind,
        ]
        if self.fixed_map:
            place = (past[:, :, -1] - self.centre) * (self.gain / self.scales.extent)
            phase = (place[..., None] * self.frequencies).flatten(2)
            features += [place, phase.sin() / 2, phase.cos() / 2, moves[:, :, -1], facing, wind]
        return torch.cat(features, -1)

    def _pairs(self, now: Tensor, move: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        """(B, N, N, features): where agent j is and how it moves, in agent i's frame."""
        offset = (now[:, None] - now[:, :, None]) * (self.gain / (2 * self.scales.step))
        closing = move[:, None] - move[:, :, None]
        distance = norm(offset)[..., None]
        offset, closing = rotate(squash(offset), cos, -sin), rotate(closing, cos, -sin)
        return torch.cat([offset, closing, distance.log1p(), (-distance).exp()], -1)


def _facing(past: Tensor) -> Tensor:
    """(B, N, 2) unit vectors along recent motion; along x for an agent that has not moved."""
    recent = 0.5 ** torch.arange(past.shape[2] - 1, -1, -1, device=past.device)
    motion = ((past[:, :, -1:, :2] - past[..., :2]) * recent[:, None]).sum(2)
    return functional.normalize(motion + functional.pad(norm(motion)[..., None] == 0, (0, 1)), dim=-1)


def _winner(error: Tensor) -> Tensor:
    """One-hot along axis 1, at the least error."""
    return (error == error.amin(1, keepdim=True)).float()
