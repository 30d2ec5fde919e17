"""Monte Carlo tree search over manoeuvres, with the forecast as its model of the others."""

from itertools import product

import torch
from torch import Tensor

from trajsim._util import noise
from trajsim._util.errors import check_count
from trajsim.interfaces.agent import Setup

from . import manoeuvres
from .manoeuvres import CLIMB, COURSE, HASTE, SECONDS, SPEED
from .mppi import SHOWN, Mppi, Price

LENGTHS = (0.25, 0.35)  # planning horizons of the first move and the second
EXPLORATION = 0.35  # the weight of the confidence bound, beside values from 0 to 1
JITTER = 0.1  # noise in those scores, so that the simulations of a wave spread out


class Mcts(Mppi):
    """A UCT search, three moves deep, whose simulations run in waves.

    The first two moves each hold a speed, a course and a climb. The third is how to follow the
    route from there. A simulation rolls its moves through the robot's dynamics, and is priced
    against every future as `mppi`'s plans are. That price is exact, so a node is worth its best.

    Args:
        waves: The rounds of selection, simulation and backup at each step.
        samples: The simulations in a wave.
        collision, discount, growth: As for `Mppi`.
    """

    def __init__(
        self,
        waves: int = 4,
        samples: int = 64,
        collision: float | None = None,
        discount: float | None = None,
        growth: float | None = None,
    ) -> None:
        super().__init__(samples, None, collision, discount, growth)
        check_count("waves", waves, most=2**14 // SHOWN)
        self.waves = waves

    def start(self, setup: Setup) -> None:
        super().start(setup)
        self.moves = [each.to(setup.device) for each in _moves(setup)]

    def search(self, price: Price, last: Tensor, key: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        scenes, key, found = len(last), noise.mix(key, noise.PLANNER), []
        sizes = torch.tensor([len(each) for each in self.moves]).cumprod(0).tolist()
        # For each depth (B, nodes): how often a node was visited, and the least cost beneath it.
        visits = [last.new_zeros(scenes, size) for size in sizes]
        least = [torch.full_like(each, torch.inf) for each in visits]
        for wave in range(self.waves):
            nodes = self._select(visits, least, noise.mix(key, wave))
            moves = [each[node % len(each)] for each, node in zip(self.moves, nodes, strict=True)]
            plans = torch.stack(moves, 1).mT.contiguous()
            if wave == 0:  # the line that it was following stays in the running
                plans[..., -1] = last
            cost, paths = price(plans)
            kept = slice(None if wave else -1)
            for node, count, best in zip(nodes, visits, least, strict=True):
                count.scatter_add_(1, node[:, kept], torch.ones_like(cost[:, kept]))
                best.scatter_reduce_(1, node[:, kept], cost[:, kept], "amin")
            found.append((plans, cost, paths))
        plans, cost, paths = (torch.cat(each, -1) for each in zip(*found, strict=True))
        return plans, cost, paths

    def _select(self, visits: list[Tensor], least: list[Tensor], key: Tensor) -> list[Tensor]:
        """For each depth (B, M), the node that each simulation of a wave goes through."""
        node = torch.zeros(len(key), self.samples, dtype=torch.long, device=key.device)
        best, nodes = least[0].amin(1)[:, None, None], []
        value = torch.zeros_like(node, dtype=torch.float32)[..., None]
        for depth, moves in enumerate(self.moves):
            move = torch.arange(len(moves), device=key.device)
            children = node[..., None] * len(moves) + move  # (B, M, moves)
            count, cost = (
                each[depth].gather(1, children.flatten(1)).view_as(children)
                for each in (visits, least)
            )
            # An unvisited node starts at its parent's value.
            values = torch.where(count > 0, 1 / (1 + (cost - best).nan_to_num()), value)
            bound = ((1 + count.sum(-1, keepdim=True)).log() / (1 + count)).sqrt()
            score = values + EXPLORATION * bound * ((depth + 1 < len(self.moves)) | (count == 0))
            score = score + JITTER * noise.normal(noise.mix(key, depth), *children.shape[1:])
            if depth == 0:  # the first wave tries every first move
                turn = torch.arange(self.samples, device=key.device)[:, None] % len(moves)
                score = score + best.isinf() * (turn == move)
            chosen = score.argmax(-1, keepdim=True)
            node, value = children.gather(2, chosen)[..., 0], values.gather(2, chosen)
            nodes.append(node)
        return nodes


def _moves(setup: Setup) -> list[Tensor]:
    """The moves (n, 5) at each depth, as phases of a plan."""
    flying, horizon = setup.settings.robot.dimensions == 3, setup.settings.planning.horizon
    held, aims = manoeuvres.basic_moves(flying), (0, 1, -1) if flying else (0,)
    onward: list[tuple[float, float, float]] = list(product((1, 0.3), aims, aims))
    moves = []
    for rows, length in zip((held, held, onward), (*LENGTHS, 0), strict=True):
        phases = manoeuvres.flat_out(torch.zeros(len(rows)))[:, 0]
        phases[:, [SPEED, COURSE, CLIMB]] = torch.tensor(rows, dtype=phases.dtype)
        phases[:, SECONDS], phases[:, HASTE] = length * horizon, manoeuvres.smooth_haste(flying)
        moves.append(phases)
    return moves
