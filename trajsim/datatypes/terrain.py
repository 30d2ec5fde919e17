"""The map as the engine reads it: clearance from a stack of distance grids."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from trajsim.datatypes.layout import Grids

if TYPE_CHECKING:
    from trajsim.config.settings import MapRules


class Terrain:
    """The distance grids of some layouts on a device, for bilinear lookups of clearance."""

    def __init__(
        self,
        grids: Grids,
        rules: "MapRules",
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        _, rows, columns = grids.distance.shape
        # Each node holds the bilinear coefficients of its cell, so a lookup is one gather.
        low = np.pad(grids.distance, ((0, 0), (0, 1), (0, 1)), "edge")
        along_x, along_y = np.diff(low, axis=2), np.diff(low, axis=1)
        cells = [grids.distance, along_x[:, :-1], along_y[:, :, :-1], np.diff(along_x, axis=1)]
        self.cells = torch.from_numpy(np.stack(cells, -1).reshape(-1, 4)).to(device, dtype)
        self.rows, self.columns = rows, columns
        self.origin, self.cell, self.rules = grids.origin, grids.cell, rules

    def clearance(self, layout: Tensor, position: Tensor) -> Tensor:
        """Metres from (B, M, D) positions to the bounds of layouts (B,); negative outside."""
        x, y, *z = position.unbind(-1)
        x = ((x - self.origin[0]) / self.cell).clamp(0, self.columns - 1)
        y = ((y - self.origin[1]) / self.cell).clamp(0, self.rows - 1)
        column, row = x.long(), y.long()
        cell = (layout[:, None] * self.rows + row) * self.columns + column
        base, along_x, along_y, twist = functional.embedding(cell, self.cells).unbind(-1)
        x, y = x - column, y - row
        distance = base + along_x * x + (along_y + twist * x) * y
        if self.rules.floor_outside is not None:
            distance = torch.maximum(distance, z[0] - self.rules.floor_outside)
        if self.rules.floor is not None:
            distance = torch.minimum(distance, z[0] - self.rules.floor)
        return distance
