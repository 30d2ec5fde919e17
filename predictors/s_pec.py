"""S-PEC (Zhao and Oh, 2021): learned two-point patterns describe tracks; one step is rolled out."""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from trajsim._util.vectors import bearing, norm, rotate
from trajsim.datatypes.forecast import Forecast, History
from trajsim.forecasting.windows import Batch
from trajsim.interfaces.predictor import Task

from . import learned
from .layers import full_precision, gaussian, gaussian_surprise, masked_mean, mlp

COMPONENTS = 2


class PatternEncoder(nn.Module):
    """Compares each piece of a track with each pattern, then convolves and pools over time."""

    def __init__(self, task: Task, patterns: int, channels: int, reach: float) -> None:
        super().__init__()
        start = torch.randn(patterns, task.dimensions) * reach
        self.segments = nn.Parameter(torch.stack([start, start + torch.randn_like(start)]))
        self.bias, self.log_scale = (
            nn.Parameter(torch.ones(patterns)),
            nn.Parameter(torch.zeros(patterns)),
        )
        self.convolve = nn.Linear(2 * patterns, channels)
        self.width = channels * (task.horizon.observed // 4)

    def forward(self, track: Tensor) -> Tensor:
        """(..., H, D) to (..., width)."""
        with full_precision(track):
            starts, ends = self.segments
            total = _distances(track[..., :-1, :], starts) + _distances(track[..., 1:, :], ends)
        response = _pool(self.bias - self.log_scale.exp() * torch.log(total)).tanh()
        pairs = torch.cat([response[..., :-1, :], response[..., 1:, :]], -1)
        return _pool(self.convolve(pairs)).tanh().flatten(-2)


class SPec(learned.LearnedPredictor):
    """An autoregressive model that draws each step from a mixture, given pattern-encoded tracks."""

    name = "s-pec"
    capturable = True

    @dataclass(frozen=True)
    class Options(learned.ModelOptions):
        neighbours: Annotated[int, Field(gt=0, le=256)] = 3  # the nearest; each adds to the cost

    options: Options

    def __init__(self, task: Task, scales: learned.Scales, options: Options) -> None:
        super().__init__(task, scales, options)
        self.target = PatternEncoder(task, 50, 80, reach=2.0)
        self.context = PatternEncoder(task, 100, 160, reach=5.0)
        outputs = COMPONENTS * (2 * task.dimensions + 1)
        self.head = mlp(self.target.width + self.context.width, 300, 120, 80, outputs)

    def _predict(self, history: History, steps: int, samples: int) -> Forecast:
        track = self.to_steps(history.filled()).repeat_interleave(samples, 0)
        present = history.valid.repeat_interleave(samples, 0)
        noise = (
            history.normal(samples, steps, self.task.dimensions + 1).transpose(1, 2).flatten(0, 1)
        )
        path = []
        for draw in noise.unbind(2):
            logits, mean, log_std, heading = self._next(track, present)
            second = torch.special.ndtr(draw[..., :1]) < logits.softmax(-1)[..., 1:]
            mean, log_std = (
                torch.where(second, each[:, :, 1], each[:, :, 0]) for each in (mean, log_std)
            )
            move = rotate(mean + log_std.exp() * draw[..., 1:], heading.cos(), heading.sin())
            path.append(track[:, :, -1] + move)
            track = torch.cat([track[:, :, 1:], path[-1][:, :, None]], 2)
        return Forecast.sampled(
            self.to_metres(torch.stack(path, 2)).unflatten(0, (-1, samples)), history
        )

    def loss(self, batch: Batch, step_weight: Tensor, progress: Tensor) -> Tensor:
        """The likelihood of one step, at a random time in each window."""
        (track, known), observed = self.whole_tracks(batch), self.task.horizon.observed
        track[:, :, :observed] = self.to_steps(batch.history.filled())
        time = torch.randint(len(step_weight), (len(track), 1, 1), device=track.device)
        time = time + torch.arange(observed + 1, device=track.device)
        track, known = track.take_along_dim(time[..., None], 2), known.take_along_dim(time, 2)
        logits, mean, log_std, heading = self._next(track[:, :, :-1], known[..., -2])
        move = rotate(track[:, :, -1] - track[:, :, -2], heading.cos(), -heading.sin())
        likelihood = logits.log_softmax(-1) - gaussian_surprise(move[:, :, None], mean, log_std)
        return -masked_mean(likelihood.logsumexp(-1), known[..., -1])

    def _next(self, track: Tensor, present: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """A mixture for each agent's next step in its own frame, and that frame's heading."""
        scenes, agents = present.shape
        now, move = track[:, :, -1], track[:, :, -1] - track[:, :, -2]
        heading = bearing(move)
        cos, sin = heading.cos()[..., None], -heading.sin()[..., None]
        ignored = ~present[:, None] | torch.eye(agents, dtype=torch.bool, device=track.device)
        distance = norm(now[:, None] - now[:, :, None]).masked_fill(ignored, torch.inf)
        distance, nearest = distance.topk(
            min(self.options.neighbours, max(agents - 1, 1)), largest=False
        )
        others = track[torch.arange(scenes, device=track.device)[:, None, None], nearest]
        around = self.context(
            rotate(others - now[:, :, None, None], cos[..., None], sin[..., None])
        )
        around = around.masked_fill(distance.isinf()[..., None], -1).amax(2)
        own = self.target(rotate(track - now[:, :, None], cos, sin))
        output = self.head(torch.cat([own, around], -1)).float().unflatten(-1, (COMPONENTS, -1))
        change, log_std = gaussian(output[..., 1:])
        last = rotate(move, cos[..., 0], sin[..., 0])[:, :, None]
        return output[..., 0], last + 0.3 * change, log_std, heading


def _distances(points: Tensor, ends: Tensor) -> Tensor:
    """(..., D) and (P, D) to (..., P), by a matrix product."""
    squared = functional.linear(points, -2 * ends, ends.square().sum(-1)) + points.square().sum(
        -1, True
    )
    return squared.clamp(min=1e-2).sqrt()


def _pool(values: Tensor) -> Tensor:
    """The greater of each two steps of (..., T, C); an odd last step stands alone."""
    if values.shape[-2] % 2:
        values = torch.cat([values, values[..., -1:, :]], -2)
    return torch.maximum(values[..., ::2, :], values[..., 1::2, :])
