"""How the others move. In every mode they come and go when the recording says so."""

import torch
from torch import Tensor

from trajsim.data.timeline import AGE, Timeline
from trajsim.engine.dynamics import Robot
from trajsim.engine.state import State
from trajsim.settings import Settings


class Replay:
    """They do what they did."""

    planes = 0  # numbers that `State.detour` keeps for each slot

    def __init__(self, settings: Settings, timeline: Timeline) -> None:
        self.settings, self.timeline = settings, timeline

    def advance(
        self, state: State, robot: Robot, frame: Tensor, tags: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        """Positions (B, D, S) and the detour at `frame`, a step on; `robot` has moved."""
        return self.timeline.position[frame], None


class Steered(Replay):
    """They make the move that a `Driver` gave them, or else the one that was recorded.

    The detour's planes are the offset from the recording (D), that move (D), and whether it holds.
    """

    def __init__(self, settings: Settings, timeline: Timeline) -> None:
        super().__init__(settings, timeline)
        self.dimensions = settings.robot.dimensions
        self.planes = 2 * self.dimensions + 1

    def advance(
        self, state: State, robot: Robot, frame: Tensor, tags: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        offset, move, steered = carried_over(state, tags).split(self.dimensions, 1)
        recorded = self.timeline.position[frame]
        offset = torch.where(steered > 0, state.trail[:, -1] + move - recorded, offset)
        return recorded + offset, torch.cat([offset, move, steered], 1)

    @staticmethod
    def order(detour: Tensor, slot: Tensor, move: Tensor, steered: Tensor) -> Tensor:
        """Give moves (B, N, D) to the slots (B, N) marked, and release all the others."""
        orders = torch.cat([move * steered[..., None], steered[..., None]], 2).mT
        offset, old = detour.split([move.shape[2], orders.shape[1]], 1)
        new = torch.zeros_like(old).scatter(2, slot[:, None].expand_as(orders), orders)
        return torch.cat([offset, new], 1)


def carried_over(state: State, tags: Tensor) -> Tensor:
    """The detour, less that of any slot whose track has ended."""
    assert state.detour is not None
    return state.detour * (tags[:, AGE, None] > 0)
