"""The two action spaces, and how their actions become the robot's controls."""

from itertools import product
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from trajsim._util.errors import InputError


class Actions:
    """An action space, and the conversion of its actions to controls.

    It is the robot's own Box or, if discrete, one number for each combination of the least, middle
    and greatest value on each axis.
    """

    def __init__(self, box: spaces.Box, discrete: bool, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        self.space: spaces.Space[Any] = box
        self.choices: Tensor | None = None
        if discrete:
            levels = np.column_stack([box.low, (box.low + box.high) / 2, box.high]).tolist()
            self.choices = torch.tensor(list(product(*levels)), device=device)
            self.space = spaces.Discrete(len(self.choices))

    def zeros(self, count: int) -> Tensor:
        """Actions that `to_controls` accepts, for rows whose actions do not matter."""
        return torch.zeros(count, *(self.space.shape or ()), device=self.device)

    def to_controls(self, actions: Any, count: int) -> Tensor:
        """Check `count` actions, and convert them to controls (count, A) on the device.

        The values of a tensor on a GPU go unchecked: checking would wait for it.
        """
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
