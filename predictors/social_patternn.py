"""Social-PatteRNN (Navarro, 2022) and its ablations: a VRNN whose context is short motion patterns.

PatternNet foresees each agent's next P displacements. A pattern's end is that agent's sub-goal,
and InteractionNet sums up where everyone's sub-goals lie from where an agent stands.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from trajsim.interfaces.predictor import Task

from .layers import masked_mean, mlp, squash
from .learned import Scales
from .vrnn import Carry, Vrnn

HEADS, PAIR_WIDTH = 8, 32


class InteractionNet(nn.Module):
    """Pools the offsets to all sub-goals by their mean, or by attention; in any order alike."""

    def __init__(self, dimensions: int, width: int, attention: bool) -> None:
        super().__init__()
        self.pair = nn.Sequential(nn.Linear(dimensions, PAIR_WIDTH), nn.ReLU(inplace=True))
        # Keys and values are linear in a pair's features, so their weights fold into these two.
        self.query = nn.Linear(PAIR_WIDTH, HEADS * PAIR_WIDTH) if attention else None
        self.merge = nn.Linear(PAIR_WIDTH * (1 + (HEADS if attention else 1)), width)

    def forward(self, position: Tensor, sub_goal: Tensor, present: Tensor) -> Tensor:
        pairs = self.pair(squash((sub_goal[:, None] - position[:, :, None]) / 2))  # (S, N, N, E)
        own = pairs.diagonal(dim1=1, dim2=2).mT
        if self.query is None:
            weight = (present / present.sum(1, keepdim=True).clamp(min=1))[:, None, None]
        else:
            scores = self.query(own).unflatten(-1, (HEADS, -1)) @ pairs.mT * PAIR_WIDTH**-0.5
            weight = scores.masked_fill(~present[:, None, None], -1e4).softmax(-1)
        return self.merge(torch.cat([own, (weight @ pairs).flatten(2)], -1)).relu_()


class SocialPatteRNN(Vrnn):
    """The full model: a VRNN with motion patterns, and attention over everyone's sub-goals."""

    name = "social-patternn"
    uses_patterns: ClassVar[bool] = True
    interaction: ClassVar[Literal["mlp", "attention"] | None] = "attention"

    @dataclass(frozen=True)
    class Options(Vrnn.Options):
        pattern: Literal["long", "short"] = "long"  # 6 or 3 steps after 8 observed, 8 or 4 after 10

    options: Options

    def __init__(self, task: Task, scales: Scales, options: Options) -> None:
        width, dimensions = options.width, task.dimensions
        learned_parts = self.uses_patterns + (self.interaction is not None)
        context = task.context + learned_parts * (width // 2)
        super().__init__(task, scales, options, context)
        long = max(task.horizon.observed - 2, 1)
        self.length = long if options.pattern == "long" else max(long // 2, 1)
        if self.uses_patterns:
            self.pattern_net = mlp(context + width, width, self.length * dimensions)
            self.embed_pattern = nn.Sequential(
                mlp(self.length * dimensions, width, width // 2), nn.ReLU()
            )
        if self.interaction:
            self.interaction_net = InteractionNet(
                dimensions, width // 2, self.interaction == "attention"
            )

    def condition(self, carry: Carry, opening: Tensor | None) -> tuple[Tensor, Tensor]:
        parts, pattern = [carry.wind], carry.wind
        if self.uses_patterns:
            # Later true patterns reach into the future, so from here on predictions are fed back.
            pattern = self._foresee(carry) if opening is None else opening[:, :, : self.length]
            parts.append(self.embed_pattern(pattern.flatten(2)))
        if self.interaction:
            parts.append(
                self.interaction_net(carry.position, carry.position + pattern.sum(2), carry.present)
            )
        return torch.cat([part.to(parts[-1].dtype) for part in parts], -1), pattern

    def foresight_loss(self, foreseen: Tensor, track: Tensor, known: Tensor) -> Tensor:
        if not self.uses_patterns:
            return super().foresight_loss(foreseen, track, known)
        steps, beyond = foreseen.shape[2], self.length - 1
        moves = functional.pad(track.diff(dim=2), (0, 0, 0, beyond))
        valid = functional.pad(known[..., 1:] & known[..., :-1], (0, beyond))
        true, valid = (each.unfold(2, self.length, 1)[:, :, :steps] for each in (moves, valid))
        return masked_mean((foreseen - true.mT).square().mean(-1), valid)

    def patterns(self, foreseen: Tensor, start: Tensor) -> Tensor | None:
        return start[..., None, :] + foreseen.cumsum(3) if self.uses_patterns else None

    def _foresee(self, carry: Carry) -> Tensor:
        """(S, N, P, D) the next displacements."""
        change = self.pattern_net(
            torch.cat([carry.context, carry.hidden[-1].to(carry.context.dtype)], -1)
        )
        return (self.inertia * carry.move)[:, :, None] + 0.3 * change.unflatten(
            -1, (self.length, -1)
        )


class SocialPatteRNNMlp(SocialPatteRNN):
    """The ablation that pools the sub-goals by their mean, in place of attention."""

    name = "social-patternn-mlp"
    interaction = "mlp"


class PatteRNN(SocialPatteRNN):
    """The ablation with motion patterns, but no interaction between agents."""

    name = "patternn"
    interaction = None


class PlainVrnn(PatteRNN):
    """The ablation with neither patterns nor interaction: a plain VRNN."""

    name = "vrnn"
    uses_patterns = False
