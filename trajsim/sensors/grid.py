"""The observation block `grid`."""

import numpy as np
from gymnasium import spaces
from torch import Tensor

from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.observation import Observation
from trajsim.datatypes.occupancy import LAYERS, occupancy
from trajsim.interfaces.observation_block import ObservationBlock, RobotFrame


class GridBlock(ObservationBlock):
    """The `occupancy` grid as an image with its layers first, in which 255 is occupied."""

    name = "grid"

    def space(self, settings: Settings) -> spaces.Box:
        cells, _ = settings.sensing.grid_shape
        return spaces.Box(0, 255, (len(LAYERS), cells, cells), np.uint8)

    def observe(self, observation: Observation, frame: RobotFrame) -> Tensor:
        return occupancy(observation, *observation.settings.sensing.grid_shape) * 255.0

    def mirror(self, values: Array) -> Array:
        return values[..., ::-1]
