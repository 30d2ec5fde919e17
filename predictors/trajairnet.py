"""TrajAirNet (Patrikar et al., 2022): a TCN and graph attention condition a CVAE."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from trajsim.datatypes.forecast import Forecast, History
from trajsim.forecasting.windows import Batch
from trajsim.interfaces.predictor import Task

from . import learned
from .layers import GraphAttention, divergence, gaussian, masked_mean, mlp

CHANNELS, KERNEL = (256, 256, 12), 4
WIND_WIDTH, HEADS, HEAD_WIDTH = 8, 16, 16
WIDTH = LATENT = 128
KL_WEIGHT = 0.25  # beside the RMSE in typical steps
ACCELERATION = 0.02  # typical steps a step, for a unit of the decoder's output


class Tcn(nn.Module):
    """Causal convolutions with dilations 1, 2 and 4, each with a shortcut."""

    def __init__(self, dimensions: int) -> None:
        super().__init__()
        sizes = list(zip((dimensions, *CHANNELS), CHANNELS, strict=False))
        self.convolutions = nn.ModuleList(
            nn.Linear(KERNEL * inputs, outputs) for inputs, outputs in sizes
        )
        self.shortcuts = nn.ModuleList(
            nn.Identity() if i == o else nn.Linear(i, o) for i, o in sizes
        )

    def forward(self, track: Tensor) -> Tensor:
        """(B, N, T, D) to (B, N, T × 12). A matrix product over taps is faster here than Conv1d."""
        steps = track.shape[2]
        for level, (convolve, shortcut) in enumerate(
            zip(self.convolutions, self.shortcuts, strict=True)
        ):
            padded = functional.pad(track, (0, 0, (KERNEL - 1) * 2**level, 0))
            taps = [padded[:, :, tap * 2**level :][:, :, :steps] for tap in range(KERNEL)]
            track = convolve(torch.cat(taps, -1)).relu() + shortcut(track)
        return track.flatten(2)


class TrajAirNet(learned.LearnedPredictor):
    """A CVAE that decodes accelerations, given the encoded tracks, the wind and the neighbours."""

    name = "trajairnet"
    capturable = True

    def __init__(self, task: Task, scales: learned.Scales, options: learned.ModelOptions) -> None:
        super().__init__(task, scales, options)
        horizon = task.horizon
        own = horizon.observed * CHANNELS[-1] + WIND_WIDTH * bool(task.context)
        self.past, self.future = Tcn(task.dimensions), Tcn(task.dimensions)
        self.read_wind = nn.Linear(task.context, WIND_WIDTH) if task.context else nn.Identity()
        self.graph = GraphAttention(own, HEADS, HEAD_WIDTH)
        self.posterior = mlp(2 * own + horizon.future * CHANNELS[-1], WIDTH, WIDTH, 2 * LATENT)
        self.decoder = mlp(2 * own + LATENT, WIDTH, WIDTH, horizon.future * task.dimensions)

    def _predict(self, history: History, steps: int, samples: int) -> Forecast:
        latent = history.normal(samples, LATENT).transpose(1, 2)
        path = self._decode(history, self._condition(history), latent)
        return Forecast.sampled(self.to_metres(path[..., :steps, :]), history)

    def loss(self, batch: Batch, step_weight: Tensor, progress: Tensor) -> Tensor:
        history, condition = batch.history, self._condition(batch.history)
        future = self.whole_tracks(batch)[0][:, :, self.task.horizon.observed :]
        encoded = self.future(future * (self.scales.step / self.scales.extent))
        mean, log_std = gaussian(self.posterior(torch.cat([condition, encoded], -1)))
        path = self._decode(
            history, condition, (mean + log_std.exp() * torch.randn_like(mean))[:, None]
        )
        squared = ((path[:, 0] - future) / self.gain).square().sum(-1)
        kl = divergence((mean, log_std), (0 * mean, 0 * log_std))
        rmse = (masked_mean(squared, batch.scored * step_weight) + 1e-6).sqrt()
        return rmse + KL_WEIGHT * masked_mean(kl, batch.scored.any(-1))

    def _condition(self, history: History) -> Tensor:
        past = self.past(self.to_steps(history.filled()) * (self.scales.step / self.scales.extent))
        own = torch.cat([past, self.read_wind(self.wind(history))], -1)
        return torch.cat([own, self.graph(own, history.valid)], -1)

    def _decode(self, history: History, condition: Tensor, latent: Tensor) -> Tensor:
        """(B, K, N, F, D) in typical steps: p' = 2 p - p_previous + a, as two running sums."""
        output = self.decoder(
            torch.cat([condition[:, None].expand(*latent.shape[:3], -1), latent], -1)
        )
        acceleration = output.float().unflatten(-1, (-1, self.task.dimensions)) * ACCELERATION
        moves = self.moves(history)[:, None, :, -1:] + acceleration.cumsum(3)
        return self.to_steps(history.filled())[:, None, :, -1:] + moves.cumsum(3)
