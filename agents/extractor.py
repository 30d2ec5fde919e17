"""A Stable-Baselines3 feature extractor for trajsim's observations."""

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from trajsim._util.errors import InputError

from .risk import MANOEUVRES

HEADS, SCORER = 4, 24
PRICES = [4.0, 3.0, 1.0, 0.3, 4.0, 2.0, 1.5, 1.0]  # of the risk's COLUMNS, before any training


class NeighbourAttention(BaseFeaturesExtractor):
    """Attention from the robot to its neighbours and forecasts, blind to order and empty slots.

    There is one query, the robot's, so the cost grows with the neighbours and not with their pairs.
    Every other block but `risk`, a user's included, counts as part of the robot. With `risk` it
    scores the manoeuvres, and its last features are their first actions, weighted by those scores.
    """

    def __init__(self, observation_space: spaces.Dict, width: int = 48) -> None:
        size = {name: spaces.flatdim(space) for name, space in observation_space.items()}
        columns = size.get("risk", 0) // MANOEUVRES
        chosen = columns and SCORER + columns
        super().__init__(observation_space, features_dim=(2 + HEADS) * width + chosen)
        self.chooser = ManoeuvreChooser(columns, (2 + HEADS) * width) if columns else None
        if missing := {"neighbours", "mask"} - set(size):
            raise InputError(f"this network needs the observation block {min(missing)!r}")
        self.keys = [name for name in ("neighbours", "forecast") if name in size]
        each = sum(size[name] for name in self.keys) // size["mask"]
        self.own_keys = sorted(set(size) - {"mask", "risk", *self.keys})
        own = sum(size[name] for name in self.own_keys)
        if not own:
            raise InputError("this network needs a block of the robot's own, such as 'robot'")
        self.robot = nn.Sequential(nn.Linear(own, 2 * width), nn.ReLU())
        self.ask = nn.Linear(2 * width, HEADS * width)
        self.neighbour = nn.Sequential(
            nn.Linear(each, width),
            nn.ReLU(inplace=True),
            nn.Linear(width, width),
            nn.ReLU(inplace=True),
        )

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        present = observations["mask"] > 0
        used = slice(None)
        # Slots that are empty throughout the batch cost time for nothing.
        if present.is_cpu and not torch.compiler.is_compiling():
            used = slice(int((present.any(0) * torch.arange(present.shape[1])).max()) + 1)
        parts = [observations[name].reshape(*present.shape, -1)[:, used] for name in self.keys]
        present, rows = present[:, used], torch.cat(parts, 2)
        tokens = self.neighbour(torch.where(present[..., None], rows, 0))  # (B, N, W)
        robot = self.robot(torch.cat([observations[name].flatten(1) for name in self.own_keys], 1))
        scores = tokens @ self.ask(robot).unflatten(1, (HEADS, -1)).mT * tokens.shape[2] ** -0.5
        # One more, fixed score lets the robot attend to nobody.
        heeded = scores.clamp(max=30).exp() * present[..., None]
        heard = heeded.mT @ tokens / (1 + heeded.sum(1))[..., None]
        scene = torch.cat([robot, heard.flatten(1)], 1)
        if self.chooser is None:
            return scene
        return torch.cat([scene, self.chooser(observations["risk"], scene)], 1)


class ManoeuvreChooser(nn.Module):
    """Scores each manoeuvre of `risk` in the light of the scene, and takes their weighted mean."""

    def __init__(self, columns: int, scene: int) -> None:
        super().__init__()
        self.embed, self.context = nn.Linear(columns, SCORER), nn.Linear(scene, 2 * SCORER)
        self.identity = nn.Parameter(torch.zeros(MANOEUVRES, SCORER))
        self.prices = nn.Parameter(torch.tensor(PRICES + [0.0] * (columns - len(PRICES))))

    def forward(self, risk: Tensor, scene: Tensor) -> Tensor:
        """(B, SCORER + columns), from the block's values and the scene's features."""
        rows = risk.unflatten(1, (MANOEUVRES, -1))
        shift, taste = self.context(scene)[:, None].chunk(2, -1)
        hidden = (self.embed(rows) + self.identity + shift).relu_()
        scores = hidden @ taste.mT / SCORER**0.5 - rows @ self.prices[:, None]
        weight = scores.mT.softmax(-1)
        return torch.cat([weight @ hidden, weight @ rows], 2)[:, 0]
