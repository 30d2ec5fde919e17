"""A-VRNN (Monti et al., 2020): a VRNN whose agents attend to each other's hidden states."""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from trajsim.interfaces.predictor import Task

from .layers import GraphAttention
from .learned import Scales
from .vrnn import Size, Vrnn

HEADS = 4


class AVrnn(Vrnn):
    """A VRNN whose top hidden state is refined at each step by graph attention over the agents."""

    name = "a-vrnn"

    @dataclass(frozen=True)
    class Options(Vrnn.Options):
        width: Size = 64
        latent: Size = 32
        layers: Annotated[int, Field(gt=0, le=4)] = 1

    def __init__(self, task: Task, scales: Scales, options: Options, context: int = 0) -> None:
        super().__init__(task, scales, options, task.context + context)
        self.graph = GraphAttention(options.width, HEADS, options.width // HEADS)
        self.refine = nn.Linear(2 * options.width, options.width)
        with torch.no_grad():  # starting near the identity keeps the GRU's memory intact
            self.refine.weight.mul_(0.2)[:, : options.width] += torch.eye(options.width)

    def share(self, hidden: Tensor, present: Tensor) -> Tensor:
        return self.refine(torch.cat([hidden, self.graph(hidden, present)], -1))
