"""The two action spaces, and how they become the robot's controls."""

from itertools import product
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from trajsim.errors import InputError
from trajsim.settings import Settings


class Actions:
    """A Box in [-1, 1], or one number for each combination of -1, 0 and 1."""

    def __init__(
        self, settings: Settings, discrete: bool, device: torch.device | str = "cpu"
    ) -> None:
        self.width, self.device = settings.robot.dimensions, torch.device(device)
        self.space: spaces.Space[Any] = spaces.Box(-1, 1, (self.width,), np.float32)
        self.choices: Tensor | None = None
        if discrete:
            self.choices = torch.tensor(
                list(product((-1.0, 0.0, 1.0), repeat=self.width)), device=device
            )
            self.space = spaces.Discrete(len(self.choices))

    def to_controls(self, actions: Any, count: int) -> Tensor:
        """(count, D). The values of a tensor on a GPU go unchecked: checking would wait for it."""
        on_gpu = isinstance(actions, Tensor) and not actions.is_cpu
        if not on_gpu:
            actions = actions.numpy(force=True) if isinstance(actions, Tensor) else actions
            actions = np.array(actions, np.float32, order="C")
        fits = actions.shape == (count, *(self.space.shape or ()))
        if fits and not on_gpu:
            valid = (
                np.isfinite(actions)
                if self.choices is None
                else np.isin(actions, range(len(self.choices)))
            )
            fits = valid.all()
        if not fits:
            raise InputError(f"expected {count} action(s) from {self.space}, not {actions}")
        if on_gpu:
            controls = actions.detach().to(self.device, torch.float32).nan_to_num().contiguous()
        else:
            controls = torch.from_numpy(actions).to(self.device)
        return controls if self.choices is None else self.choices[controls.long()]
