"""A Stable-Baselines3 feature extractor for trajsim's observations."""

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from trajsim._util.errors import InputError

HEADS = 4


class NeighbourAttention(BaseFeaturesExtractor):
    """Attention from the robot to its neighbours and forecasts, blind to order and empty slots.

    There is one query, the robot's, so the cost grows with the neighbours and not with their pairs.
    Every other block, a user's included, counts as part of the robot.
    """

    def __init__(self, observation_space: spaces.Dict, width: int = 48) -> None:
        super().__init__(observation_space, features_dim=(2 + HEADS) * width)
        size = {name: spaces.flatdim(space) for name, space in observation_space.items()}
        if missing := {"neighbours", "mask"} - set(size):
            raise InputError(f"this network needs the observation block {min(missing)!r}")
        self.keys = [name for name in ("neighbours", "forecast") if name in size]
        each = sum(size[name] for name in self.keys) // size["mask"]
        self.own_keys = sorted(set(size) - {"mask", *self.keys})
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
        if present.is_cpu:  # slots that are empty throughout the batch cost time for nothing
            used = slice(int((present.any(0) * torch.arange(present.shape[1])).max()) + 1)
        parts = [observations[name].reshape(*present.shape, -1)[:, used] for name in self.keys]
        present, rows = present[:, used], torch.cat(parts, 2)
        tokens = self.neighbour(torch.where(present[..., None], rows, 0))  # (B, N, W)
        robot = self.robot(torch.cat([observations[name].flatten(1) for name in self.own_keys], 1))
        scores = tokens @ self.ask(robot).unflatten(1, (HEADS, -1)).mT * tokens.shape[2] ** -0.5
        # One more, fixed score lets the robot attend to nobody.
        heeded = scores.clamp(max=30).exp() * present[..., None]
        heard = heeded.mT @ tokens / (1 + heeded.sum(1))[..., None]
        return torch.cat([robot, heard.flatten(1)], 1)
