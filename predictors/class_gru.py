"""Raju and Chang's (2016) GRUs: separate weights for each class, with or without social pooling."""

from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from trajsim.datatypes.forecast import Forecast, History
from trajsim.forecasting.windows import Batch
from trajsim.interfaces.predictor import Task

from . import learned
from .layers import gaussian, gaussian_surprise, masked_mean

WIDTH, EMBEDDING = 128, 32
GRID, POOLED, POOL_RANK = 20, 16, 8


class ReluGruCell(nn.Module):
    """A GRU cell whose candidate state uses a bounded ReLU in place of tanh."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.read, self.recall = nn.Linear(inputs, 3 * WIDTH), nn.Linear(WIDTH, 3 * WIDTH)

    def forward(self, signal: Tensor, hidden: Tensor) -> Tensor:
        read, recalled = self.read(signal), self.recall(hidden)
        reset, update = (read[:, WIDTH:] + recalled[:, WIDTH:]).sigmoid().chunk(2, 1)
        # Bounded, since a ReLU that feeds on itself can grow without end over a long rollout.
        candidate = functional.relu6(read[:, :WIDTH] + reset * recalled[:, :WIDTH])
        return torch.lerp(candidate, hidden.to(candidate.dtype), update)


class ClassNet(nn.Module):
    """The two-layer GRU and output head of one class."""

    def __init__(self, dimensions: int, pooled: int, dropout: float) -> None:
        super().__init__()
        self.embed = nn.Linear(2 * dimensions, EMBEDDING)
        self.lower, self.upper = ReluGruCell(EMBEDDING + pooled), ReluGruCell(WIDTH)
        self.head, self.keep = nn.Linear(WIDTH, 2 * dimensions + 1), 1 - dropout

    def forward(self, seen: Tensor, pooled: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        lower = self.lower(torch.cat([self.embed(seen).relu(), pooled], 1), hidden[:, :WIDTH])
        upper = self.upper(self.dropout(lower), hidden[:, WIDTH:])
        return torch.cat([lower, upper], 1), self.head(self.dropout(upper))

    def dropout(self, signal: Tensor) -> Tensor:
        """Dropout by uniform draws: torch's Bernoulli draws take several times as long on a CPU."""
        if not self.training:
            return signal
        return signal * torch.rand_like(signal).lt_(self.keep).div_(self.keep)


class Roster(NamedTuple):
    """The M agents of a padded batch as one list, sorted by class."""

    scene: Tensor  # (M,)
    slot: Tensor  # (M,)
    kind: Tensor  # (M,)
    counts: list[int]  # of each class
    pairs: Tensor  # (2, P) rows of each two agents that share a scene

    @classmethod
    def of(cls, valid: Tensor, kind: Tensor, classes: int) -> "Roster":
        """List the valid agents of a batch, from `valid` and `kind` (B, N)."""
        kind, order = kind[valid].sort(stable=True)
        scene, slot = valid.nonzero()[order].unbind(1)
        row = torch.full(valid.shape, -1, device=valid.device)
        row[scene, slot] = own = torch.arange(len(kind), device=valid.device)
        listener, other = ((row[scene] >= 0) & (row[scene] != own[:, None])).nonzero().unbind(1)
        pairs = torch.stack([listener, row[scene[listener], other]])
        return cls(scene, slot, kind, kind.bincount(minlength=classes).tolist(), pairs)


class NaiveGru(learned.LearnedPredictor):
    """A GRU for each class, which forecasts every agent on its own, one Gaussian step at a time."""

    name = "naive-gru"
    pools: ClassVar[bool] = False

    @dataclass(frozen=True)
    class Options(learned.ModelOptions):
        dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5
        neighbourhood: PositiveFloat = 8.0  # metres across the pooling grid
        temperature: PositiveFloat = 1.0  # scales the noise of samples; training fits it on `val`

    options: Options

    def __init__(self, task: Task, scales: learned.Scales, options: Options) -> None:
        super().__init__(task, scales, options)
        self.nets = nn.ModuleList(
            ClassNet(task.dimensions, POOLED * self.pools, options.dropout) for _ in task.classes
        )
        if self.pools:  # each class's and cell's block of weights is of low rank
            self.compress = nn.Linear(WIDTH, POOL_RANK, bias=False)
            self.blocks = nn.Parameter(
                torch.randn(len(task.classes) * GRID**2, POOL_RANK, POOLED) * 0.05
            )

    def _predict(self, history: History, steps: int, samples: int) -> Forecast:
        def spread(tensor: Tensor) -> Tensor:
            return tensor.repeat_interleave(samples, 0)

        valid, past, classes = history.valid, self.to_steps(history.filled()), len(self.nets)
        once = Roster.of(valid, history.kind, classes)
        hidden, _ = self._read(once, past[:, :, :-1], history.seen[..., :-1])
        state = hidden.new_zeros(*valid.shape, 2 * WIDTH).index_put((once.scene, once.slot), hidden)

        roster = Roster.of(spread(valid), spread(history.kind), classes)
        rows = roster.scene // samples, roster.slot
        hidden, position, move = (
            state[rows],
            past[:, :, -1][rows],
            self.moves(history)[:, :, -1][rows],
        )
        noise = history.normal(samples, steps, self.task.dimensions)[
            (*rows, roster.scene % samples)
        ]
        noise = noise * (roster.scene % samples > 0)[:, None, None]  # the first follows the means
        noise = noise * self.options.temperature
        path, present = [], torch.ones_like(roster.kind, dtype=torch.bool)
        for draw in noise.unbind(1):
            hidden, output = self._step(roster, position, move, present, hidden)
            mean, log_std, slant = _distribution(output, move)
            move = mean + draw * log_std.exp()
            move[:, 1] += slant * (move - mean)[:, 0]
            position = position + move
            path.append(position)
        future = past.new_zeros(len(past) * samples, valid.shape[1], steps, past.shape[-1])
        future[roster.scene, roster.slot] = torch.stack(path, 1)
        return Forecast.sampled(
            self.to_metres(future).unflatten(0, (-1, samples)), history, mode_first=True
        )

    def loss(self, batch: Batch, step_weight: Tensor, progress: Tensor) -> Tensor:
        """The likelihood of each step of the window, given the true steps before it."""
        track, known = self.whole_tracks(batch)
        roster = Roster.of(batch.history.valid, batch.history.kind, len(self.nets))
        _, (mean, log_std, slant) = self._read(roster, track[:, :, :-1], known[..., :-1])
        track, known = track[roster.scene, roster.slot], known[roster.scene, roster.slot]
        miss = track.diff(dim=1) - mean
        miss = miss - functional.pad((slant * miss[..., 0])[..., None], (1, miss.shape[-1] - 2))
        return masked_mean(gaussian_surprise(miss, 0 * mean, log_std), known[:, 1:] & known[:, :-1])

    def _read(
        self, roster: Roster, track: Tensor, known: Tensor
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """Follow (B, N, T, D) tracks: the last hidden state, and each step's distribution."""
        track, known = track[roster.scene, roster.slot], known[roster.scene, roster.slot]
        moves = functional.pad(
            track.diff(dim=1) * (known[:, 1:] & known[:, :-1])[..., None], (0, 0, 1, 0)
        )
        hidden, outputs = track.new_zeros(len(track), 2 * WIDTH), []
        for position, move, present in zip(
            track.unbind(1), moves.unbind(1), known.unbind(1), strict=True
        ):
            after, output = self._step(roster, position, move, present, hidden)
            hidden = torch.where(present[:, None], after, hidden.to(after.dtype))
            outputs.append(output)
        return hidden, _distribution(torch.stack(outputs, 1), moves)

    def _step(
        self, roster: Roster, position: Tensor, move: Tensor, present: Tensor, hidden: Tensor
    ) -> tuple[Tensor, Tensor]:
        seen = torch.cat([position * (self.scales.step / self.scales.extent), move], 1)
        pooled = (
            self._pool(roster, position, present, hidden[:, WIDTH:]) if self.pools else seen[:, :0]
        )
        groups = zip(
            self.nets, *(each.split(roster.counts) for each in (seen, pooled, hidden)), strict=True
        )
        results = [net(*inputs) for net, *inputs in groups if len(inputs[0]) or not len(seen)]
        hidden, output = (torch.cat(parts) for parts in zip(*results, strict=True))
        return hidden, output

    def _pool(self, roster: Roster, position: Tensor, present: Tensor, hidden: Tensor) -> Tensor:
        """The embedded grid of neighbours' hidden states: one weight block for each neighbour."""
        listener, other = roster.pairs
        offset = (position[other, :2] - position[listener, :2]) * self.scales.step
        cell = ((offset / self.options.neighbourhood + 0.5) * GRID).floor().long()
        near = (((cell >= 0) & (cell < GRID)).all(1) & present[other]).nonzero()[:, 0]
        listener, other, cell = listener[near], other[near], cell[near]
        block = self.blocks[(roster.kind[listener] * GRID + cell[:, 1]) * GRID + cell[:, 0]]
        heard = (self.compress(hidden)[other, :, None] * block).sum(1)
        return heard.new_zeros(len(hidden), POOLED).index_add(0, listener, heard).relu()


class PoolingGru(NaiveGru):
    """A NaiveGru that also reads its neighbours' hidden states, pooled on a grid around it."""

    name = "pooling-gru"
    pools = True


def _distribution(output: Tensor, last_move: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """A correlated Gaussian of the next step: y's noise gains `slant` times x's."""
    change, log_std = gaussian(output[..., 1:])
    return last_move + 0.3 * change, log_std, output[..., 0].float()
