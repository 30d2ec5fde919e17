"""The variational recurrent backbone of Social-PatteRNN, A-VRNN and DAG-Net.

At each step a latent is drawn given the hidden state and a context, decoded into a displacement,
and fed to a GRU. Models differ in their context, and in how agents share their hidden states.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from trajsim._compile.compiler import Compiler
from trajsim._util.trees import map_tensors, replaced, take_rows
from trajsim.datatypes.forecast import Forecast, History
from trajsim.forecasting.windows import Batch
from trajsim.interfaces.predictor import Task

from . import learned
from .layers import GruCell, divergence, gaussian, gaussian_surprise, masked_mean, mlp

KL_WARM_UP = 0.2  # share of the run
ELBO_WEIGHT = 0.1  # beside the rollout's error, which is in typical steps
AGENTS_IN_CACHE = 1024  # unrolled together on a CPU; with more, every layer waits for memory
Size = Annotated[int, Field(gt=0, le=1024, multiple_of=8)]


class Carry(NamedTuple):
    """The recurrent state between steps. Lengths are in typical steps; S is scenes × futures."""

    position: Tensor  # (S, N, D)
    move: Tensor  # (S, N, D) the last displacement
    present: Tensor  # (S, N) bool
    wind: Tensor  # (S, N, C)
    hidden: tuple[Tensor, ...]  # (S, N, W) for each layer
    context: Tensor  # (S, N, context width) that of the step before


class Vrnn(learned.LearnedPredictor):
    """The base of the VRNN models. Subclasses override `condition` and `share`."""

    capturable = True
    compiles = False  # unrolled, it takes many minutes, and its matrix products gain nothing

    @dataclass(frozen=True)
    class Options(learned.ModelOptions):
        width: Size = 96
        latent: Size = 24
        layers: Annotated[int, Field(gt=0, le=4)] = 2
        # Futures unrolled from the prior in training, of which the best counts. With 0, the
        # objective is the thesis' own. With 1, every difference between futures is an error.
        rollouts: Annotated[int, Field(ge=0, le=64)] = 3
        agent_share: learned.Share = 0.0  # of scenes in which each agent has a best of its own
        decoder_noise: bool = False  # draw each displacement, as well as its latent

    options: Options
    fused: Callable[[Carry, Tensor], tuple[Carry, Tensor]] | None = None  # `_generate`, compiled

    def __init__(self, task: Task, scales: learned.Scales, options: Options, context: int) -> None:
        super().__init__(task, scales, options)
        width, latent, dimensions = options.width, options.latent, task.dimensions
        self.context_width = context
        self.noise_width = latent + dimensions * options.decoder_noise
        self.embed_move = nn.Sequential(mlp(dimensions, width, width), nn.ReLU(inplace=True))
        self.embed_latent = nn.Sequential(nn.Linear(latent, width), nn.ReLU(inplace=True))
        self.prior = mlp(context + width, width, 2 * latent)
        self.posterior = mlp(context + 2 * width, width, 2 * latent)
        self.decoder = mlp(context + 2 * width, width, 2 * dimensions)
        inputs = [context + 2 * width] + [width] * (options.layers - 1)
        self.cells = nn.ModuleList(GruCell(size, width) for size in inputs)
        # The decoder corrects a share of the last displacement; from nothing, it learns far slower.
        self.inertia = nn.Parameter(torch.tensor(0.8))

    def condition(self, carry: Carry, opening: Tensor | None) -> tuple[Tensor, Tensor]:
        """This step's context (S, N, width), and what the model foresaw to get it (S, N, ...).

        At the first step, `opening` holds all the observed displacements (S, N, H - 1, D).
        """
        return carry.wind, carry.wind

    def share(self, hidden: Tensor, present: Tensor) -> Tensor:
        """The top layer's hidden state (S, N, W), after the agents have heard each other."""
        return hidden

    def foresight_loss(self, foreseen: Tensor, track: Tensor, known: Tensor) -> Tensor:
        """How wrong `condition` was at each step (S, N, T, ...), given the true tracks."""
        return track.new_zeros(())

    def patterns(self, foreseen: Tensor, start: Tensor) -> Tensor | None:
        """(S, N, F, P, D) for models that foresee patterns, from each step's start (S, N, F, D)."""
        return None

    def fuse(self, compiler: Compiler) -> None:
        self.fused = compiler.for_training(Vrnn._generate, self)

    def _predict(self, history: History, steps: int, samples: int) -> Forecast:
        def unroll(scenes: History) -> tuple[Tensor, Tensor | None]:
            carry, _, _ = self._observe(scenes, sample=False)
            noise = scenes.normal(samples, steps, self.noise_width).transpose(1, 2)
            path, foreseen = self._imagine(carry, noise)
            return path[:, :, 1:], self.patterns(foreseen, path[:, :, :-1])

        def in_metres(*parts: Tensor) -> Tensor:
            return self.to_metres(torch.cat(parts)).unflatten(0, (-1, samples))

        scenes, agents = history.valid.shape
        size = scenes
        if history.seen.is_cpu and not torch.compiler.is_compiling():
            size = max(AGENTS_IN_CACHE // (samples * agents), 1)
        parts = [unroll(take_rows(history, slice(i, i + size))) for i in range(0, scenes, size)]
        position, patterns = map_tensors(in_metres, *parts)
        return replaced(Forecast.sampled(position, history), patterns=patterns)

    def loss(self, batch: Batch, step_weight: Tensor, progress: Tensor) -> Tensor:
        history, (track, known) = batch.history, self.whole_tracks(batch)
        carry, foreseen, (surprise, kl) = self._observe(history, sample=True)
        observed = known[:, :, 1 : history.seen.shape[2]] & history.seen[..., :-1]
        loss = masked_mean(surprise + (progress / KL_WARM_UP).clamp(max=1) * kl, observed)
        if self.options.rollouts:
            weight = batch.scored * step_weight
            path, imagined = self._imagine(carry, self._best_noise(carry, track, weight))
            loss = ELBO_WEIGHT * loss + masked_mean(self._errors(path, track)[:, 0], weight)
            foreseen = torch.cat([foreseen, imagined], 2)
        return loss + self.foresight_loss(foreseen, track, known)

    @torch.no_grad()
    def _best_noise(self, carry: Carry, track: Tensor, weight: Tensor) -> Tensor:
        """(B, 1, N, F, Z) the draws that lead nearest to the truth; only they get a gradient."""
        (scenes, agents, steps), count = weight.shape, self.options.rollouts
        noise = track.new_empty(scenes, (count + 1) // 2, agents, steps, self.noise_width).normal_()
        # The better of two opposite draws is about as good as the best of three independent ones.
        noise = torch.cat([noise, -noise], 1)[:, :count]
        if count == 1:
            return noise
        error = (self._errors(self._imagine(carry, noise)[0], track) * weight[:, None]).sum(3)
        alone = torch.rand(scenes, 1, 1, device=error.device) < self.options.agent_share
        best = torch.where(alone, error, error.sum(2, keepdim=True)).argmin(1, keepdim=True)
        return noise.take_along_dim(best[..., None, None], 1)

    def _observe(
        self, history: History, sample: bool
    ) -> tuple[Carry, Tensor, tuple[Tensor, Tensor]]:
        """Read the history: the carry, what was foreseen, and the ELBO's terms (B, N, H - 1)."""
        past, moves = self.to_steps(history.filled()), self.moves(history)
        seen, embedded = history.seen & history.valid[..., None], self.embed_move(moves)
        hidden = (moves.new_zeros(*moves.shape[:2], self.options.width),) * self.options.layers
        context = moves.new_zeros(*moves.shape[:2], self.context_width)
        carry = Carry(
            past[:, :, 0], 0 * moves[:, :, 0], seen[..., 0], self.wind(history), hidden, context
        )
        foreseen, records = [], []
        for step, move in enumerate(moves.unbind(2)):
            context, sight = self.condition(carry, moves if step == 0 else None)
            given = torch.cat([context, carry.hidden[-1].to(context.dtype)], -1)
            mean, log_std = gaussian(self.posterior(torch.cat([embedded[:, :, step], given], -1)))
            latent = self.embed_latent(
                mean + log_std.exp() * torch.randn_like(mean) if sample else mean
            )
            foreseen.append(sight)
            records.append((given, latent, carry.move, mean, log_std))
            after = self._advance(carry, context, latent, move, embedded[:, :, step])
            moved = (seen[..., step] & seen[..., step + 1])[..., None]
            hidden = tuple(
                torch.where(moved, *pair) for pair in zip(after.hidden, carry.hidden, strict=True)
            )
            carry = replaced(
                after, position=past[:, :, step + 1], present=seen[..., step + 1], hidden=hidden
            )
        # Neither prior nor decoder feeds back here, so they take all the steps at once.
        given, latent, before, mean, log_std = (
            torch.stack(each, 2) for each in zip(*records, strict=True)
        )
        surprise = gaussian_surprise(moves, *self._decode(latent, given, before))
        kl = divergence((mean, log_std), gaussian(self.prior(given)))
        return carry, torch.stack(foreseen, 2), (surprise, kl)

    def _imagine(self, carry: Carry, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Noise (B, K, N, F, Z) to paths from now (B K, N, 1 + F, D), and what was foreseen."""
        scene = torch.arange(len(noise), device=noise.device).repeat_interleave(noise.shape[1])
        carry = take_rows(carry, scene)
        if self.training and torch.is_grad_enabled():  # so that one compiled step serves them all
            carry.position.requires_grad_()
            carry.move.requires_grad_()
        generate, path, foreseen = self.fused or self._generate, [carry.position], []
        for draw in noise.flatten(0, 1).unbind(2):
            carry, sight = generate(carry, draw.clone(memory_format=torch.contiguous_format))
            path.append(carry.position)
            foreseen.append(sight)
        return torch.stack(path, 2), torch.stack(foreseen, 2)

    def _generate(self, carry: Carry, draw: Tensor) -> tuple[Carry, Tensor]:
        """One future step from standard normal noise (S, N, Z), and what was foreseen for it."""
        context, sight = self.condition(carry, None)
        given = torch.cat([context, carry.hidden[-1].to(context.dtype)], -1)
        mean, log_std = gaussian(self.prior(given))
        latent = self.embed_latent(mean + log_std.exp() * draw[..., : self.options.latent])
        move, log_std = self._decode(latent, given, carry.move)
        if self.options.decoder_noise:
            move = move + log_std.exp() * draw[..., self.options.latent :]
        return self._advance(carry, context, latent, move, self.embed_move(move)), sight

    def _decode(self, latent: Tensor, given: Tensor, before: Tensor) -> tuple[Tensor, Tensor]:
        correction, log_std = gaussian(self.decoder(torch.cat([latent, given], -1)))
        return self.inertia * before + 0.3 * correction, log_std

    def _advance(
        self, carry: Carry, context: Tensor, latent: Tensor, move: Tensor, embedded: Tensor
    ) -> Carry:
        signal, hidden = torch.cat([embedded, latent, context.to(latent.dtype)], -1), []
        for cell, state in zip(self.cells, carry.hidden, strict=True):
            signal = cell(signal, state)
            hidden.append(signal)
        hidden[-1] = self.share(signal, carry.present)
        return Carry(carry.position + move, move, carry.present, carry.wind, tuple(hidden), context)

    def _errors(self, path: Tensor, track: Tensor) -> Tensor:
        """(B, K, N, F) distances from the true future, with heights at their true size."""
        future = track[:, None, :, self.task.horizon.observed :]
        miss = (path[:, :, 1:].unflatten(0, (len(track), -1)) - future) / self.gain
        return (miss.square().sum(-1) + 1e-6).sqrt()
