"""Trains a model of your own on trajsim's windows, and scores it in and out of the loop.

python examples/train_forecaster.py            # on generated traffic
python examples/train_forecaster.py nba-plays  # on real plays
"""

import sys
from itertools import islice

import torch
from torch import nn
from torch.utils.data import DataLoader

import trajsim


class Mlp(nn.Module):
    """K futures of each agent, from its own past and its place on the court."""

    def __init__(self, task):
        super().__init__()
        self.shape = task.samples, task.horizon.future, 2
        inputs, outputs = 2 * task.horizon.observed, task.samples * task.horizon.future * 2
        self.layers = nn.Sequential(nn.Linear(inputs, 128), nn.GELU(), nn.Linear(128, outputs))

    def forward(self, history, seen):
        """(B, N, H, 2) and (B, N, H) to (B, K, N, F, 2)."""
        now = torch.where(seen[..., -1:], history[:, :, -1], 0)
        moves = torch.where((seen[..., 1:] & seen[..., :-1])[..., None], history.diff(dim=2), 0)
        steps = self.layers(torch.cat([2 * moves.flatten(2), now / 10], -1))
        return now[:, None, :, None] + 0.3 * steps.unflatten(-1, self.shape).transpose(1, 2).cumsum(
            3
        )


class Mine(trajsim.Predictor):
    def __init__(self, model):
        self.model = model

    def predict(self, history, steps, samples):
        futures = self.model(history.position, history.seen)
        return trajsim.Forecast.sampled(futures[:, :samples, :, :steps], history)


def train(data, updates):
    windows = trajsim.windows("court", "train", data=data)
    model = Mlp(windows.task)
    optimiser = torch.optim.AdamW(model.parameters(), 3e-3)
    for batch in islice(DataLoader(windows, batch_size=32, shuffle=True), updates):
        miss = model(batch["history"], batch["seen"]) - batch["future"][:, None]
        error = (miss.norm(dim=-1) * batch["scored"][:, None]).sum(-1)  # (B, K, N)
        loss = error.amin(1).sum() / batch["scored"].sum()  # each agent's best future
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return Mine(model)


def main(data="demo", updates=1500, episodes=100):
    torch.manual_seed(0)
    mine = train(data, updates)
    errors = trajsim.forecast("court", predictor=mine, data=data, windows=500)
    print(f"Agent ADE {errors['agent_min_ade']:.2f} m;", end=" ")
    print(f"sampled constant velocity has {errors['baseline']['agent_min_ade']:.2f} m")
    run = trajsim.evaluate("court", predictor=mine, data=data, episodes=episodes)
    print(f"With it, mppi succeeds in {run.summary['success_rate']:.0%} of the hard episodes")
    return errors, run


if __name__ == "__main__":
    main(*sys.argv[1:2])
