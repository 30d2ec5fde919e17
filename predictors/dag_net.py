"""DAG-Net (Monti et al., 2020): an A-VRNN conditioned on the cell that each agent heads for."""

from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from trajsim._util.vectors import norm
from trajsim.interfaces.predictor import Task

from .a_vrnn import HEADS, AVrnn
from .layers import GraphAttention, masked_mean, mlp
from .learned import Scales
from .vrnn import Carry

BLOCK = 3  # steps
STOPPED = 0.3  # typical steps
GOAL_WIDTH = 32
Cells = Annotated[int, Field(gt=0, le=128)]


class DagNet(AVrnn):
    """An A-VRNN whose context includes a predicted goal: a cell of a grid over the map."""

    name = "dag-net"

    @dataclass(frozen=True)
    class Options(AVrnn.Options):
        layers: Annotated[int, Field(gt=0, le=4)] = 2
        grid: tuple[Cells, Cells] = (32, 30)
        cell: PositiveFloat | None = None  # metres; by default the grid spans the training data
        goal: Literal["block", "stop"] = "block"  # the end of each block, or the next standstill

    options: Options
    cells_across: Tensor

    def __init__(self, task: Task, scales: Scales, options: Options) -> None:
        super().__init__(task, scales, options, GOAL_WIDTH)
        width, (columns, rows) = options.width, options.grid
        self.cell = (options.cell or 4 * scales.extent / columns) / scales.step
        self.constant("cells_across", torch.tensor(options.grid))
        self.embed_goal = nn.Embedding(columns * rows, GOAL_WIDTH)  # a one-hot cell times a matrix
        self.goal_head = mlp(2 * task.dimensions + width + self.context_width, width, width)
        self.goal_graph = GraphAttention(width, HEADS, width // HEADS)
        self.goal_cell = nn.Linear(width, columns * rows)
        nn.init.normal_(self.embed_goal.weight, std=0.1)

    def condition(self, carry: Carry, opening: Tensor | None) -> tuple[Tensor, Tensor]:
        """The context with the predicted goal's embedding. The true goal would leak the future."""
        place, present = (
            carry.position * (self.scales.step / self.scales.extent),
            carry.present[..., None],
        )
        crowd = (place * present).sum(1, keepdim=True) / present.sum(1, keepdim=True).clamp(min=1)
        features = self.goal_head(
            torch.cat([place, crowd - place, carry.hidden[-1], carry.context], -1)
        )
        features = features + self.goal_graph(features, carry.present)
        goal = self.embed_goal(self.goal_cell(features).argmax(-1))
        return torch.cat([carry.wind, goal], -1), features

    def foresight_loss(self, foreseen: Tensor, track: Tensor, known: Tensor) -> Tensor:
        steps, length = foreseen.shape[2], track.shape[2]
        time = torch.arange(1, length, device=track.device)
        if self.options.goal == "block":
            is_goal = (time % BLOCK == 0).expand_as(known[..., 1:])
        else:
            is_goal = norm(track.diff(dim=2)) < STOPPED
        when = (
            torch.where(is_goal, time, length - 1).flip(-1).cummin(-1).values.flip(-1)[..., :steps]
        )
        goal = track[..., :2].take_along_dim(when[..., None], 2) / self.cell + self.cells_across / 2
        column, row = goal.long().clamp(min=0).minimum(self.cells_across - 1).unbind(-1)
        cell = row * self.options.grid[0] + column
        surprise = functional.cross_entropy(
            self.goal_cell(foreseen).flatten(0, 2), cell.flatten(), reduction="none"
        )
        return 0.1 * masked_mean(surprise, (known.gather(2, when) & known[..., :steps]).flatten())
