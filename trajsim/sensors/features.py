"""The Gymnasium observation: a dict with the values of each observation block."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from trajsim._util.boxes import Bounds, bounds_of
from trajsim._util.errors import InputError
from trajsim.config import registry
from trajsim.config.settings import Settings
from trajsim.datatypes.observation import Observation
from trajsim.interfaces.observation_block import ObservationBlock, RobotFrame
from trajsim.sensors.forecast import ForecastBlock


class _Key(NamedTuple):
    block: ObservationBlock
    shape: torch.Size
    dtype: torch.dtype
    bounds: Bounds


class Features:
    """A set of blocks that have been started. Calling it on an Observation gives their values."""

    def __init__(
        self, blocks: Sequence[ObservationBlock], settings: Settings, device: torch.device
    ) -> None:
        self.settings = settings
        self.keys: dict[str, _Key] = {}
        for block in blocks:
            if (name := block.name or type(block).__name__.lower()) in self.keys:
                raise InputError(f"two observation blocks are named {name!r}")
            block.start(settings, device)
            if not isinstance(box := block.space(settings), spaces.Box):
                raise InputError(f"the space of the observation block {name!r} must be a Box")
            dtype = torch.from_numpy(np.empty(0, box.dtype)).dtype
            self.keys[name] = _Key(block, torch.Size(box.shape), dtype, bounds_of(box, device))

    @classmethod
    def load(
        cls, given: Sequence[Any] | None, settings: Settings, forecasts: bool, device: torch.device
    ) -> Self:
        """Load the blocks of the option `observation`: by default, every built-in that fits."""
        if given is None:
            given = [name for name in registry.USUAL_BLOCKS if forecasts or name != "forecast"]
        if not isinstance(given, list | tuple) or not given:
            raise InputError("observation is a list of blocks, such as ['robot', 'route']")
        blocks = [
            registry.part("observation block", each, ObservationBlock, registry.BLOCKS)  # type: ignore[type-abstract]
            for each in given
        ]
        if not forecasts and any(isinstance(block, ForecastBlock) for block in blocks):
            raise InputError("the observation block 'forecast' needs a predictor")
        return cls(blocks, settings, device)

    @property
    def blocks(self) -> list[ObservationBlock]:
        """The blocks, in the order of their keys."""
        return [key.block for key in self.keys.values()]

    def space(self) -> spaces.Dict:
        """The observation space of one environment."""
        return spaces.Dict(
            {name: key.block.space(self.settings) for name, key in self.keys.items()}
        )

    def only(self, keep: Callable[[ObservationBlock], bool]) -> Self:
        """A copy with only the blocks for which `keep` is true."""
        fewer = copy(self)
        fewer.keys = {name: key for name, key in self.keys.items() if keep(key.block)}
        return fewer

    def __call__(self, observation: Observation) -> dict[str, Tensor]:
        """(B, *shape) values by key, each within its space."""
        frame, features = RobotFrame(observation.robot), {}
        for name, (block, shape, dtype, bounds) in self.keys.items():
            values = block.observe(observation, frame)
            if not isinstance(values, Tensor) or values.shape[1:] != shape:
                given = tuple(values.shape) if isinstance(values, Tensor) else type(values).__name__
                raise InputError(
                    f"the observation block {name!r} gave {given}, not a tensor of shape "
                    f"B × {tuple(shape)}"
                )
            values = values.clamp(bounds.low, bounds.high)
            features[name] = values if values.dtype == dtype else values.to(dtype)
        return features
