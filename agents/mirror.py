"""Showing a policy half of its episodes with left and right swapped."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from trajsim.datatypes.arrays import Array
from trajsim.simulator import Simulator


class Reflection(NamedTuple):
    """A `mirror` method as tensors: where each value comes from, and its sign."""

    source: Tensor  # (values,)
    sign: Tensor  # (values,)

    @classmethod
    def of(
        cls, mirror: Callable[[Array], Array | None], box: spaces.Box, device: torch.device
    ) -> Self | None:
        """None unless the method only reorders values and changes their signs."""
        numbers = np.arange(1, box.low.size + 1, dtype=np.float32)
        image, opposite = (mirror(sign * numbers.reshape(box.shape)) for sign in (1, -1))
        if image is None or opposite is None or not np.array_equal(image, -opposite):
            return None
        if not np.array_equal(np.sort(abs(image), None), numbers):
            return None
        found = torch.tensor(image.flatten(), device=device)
        return cls(found.abs().long() - 1, found.sign())

    def __call__(self, values: Tensor) -> Tensor:
        """(B, ...) values, with those of every second row reflected."""
        flat = values.flatten(1).clone()
        flat[1::2] = flat[1::2, self.source] * self.sign.to(flat.dtype)
        return flat.view_as(values)


class Mirror:
    """Mirrors every second environment, if the scenario, the robot and every block can be."""

    def __init__(self, simulator: Simulator) -> None:
        settings, device = simulator.settings, simulator.device
        self.robot = Reflection.of(settings.robot.mirror, settings.robot.action_space, device)
        self.blocks = {
            name: reflection
            for name, key in simulator.features.keys.items()
            if (reflection := Reflection.of(key.block.mirror, key.block.space(settings), device))
        }
        if not (settings.symmetry.mirror and len(self.blocks) == len(simulator.features.keys)):
            self.robot = None

    def features(self, values: dict[str, Tensor]) -> dict[str, Tensor]:
        """The observations that the policy is shown."""
        return {k: self.blocks[k](v) for k, v in values.items()} if self.robot else values

    def actions(self, chosen: Tensor) -> Tensor:
        """The actions (B, A) that the robots take, when the policy has chosen these."""
        return self.robot(chosen) if self.robot else chosen
