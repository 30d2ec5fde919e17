"""How `joint` is conditioned on future points, such as a robot's plan or a destination."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from trajsim._util.vectors import norm, rotate
from trajsim.datatypes.forecast import History
from trajsim.forecasting.windows import Batch

from .features import Pose, interpolated

POINTS = 4  # of a given path, evenly spread, that the network reads
NEAR = 2.0  # typical steps: the distance over which a given path stops mattering
DESTINATIONS = 0.3  # of the training scenes that reveal anything: those that reveal one point each


class Told(NamedTuple):
    """What the given points add to a scene."""

    own: Tensor  # (B, N, width) to the agents' features
    pairs: Tensor  # (B, N, N, E) to the pairs'
    departure: Tensor  # (B, N, F, D) typical steps from a straight path; 0 if nothing is given
    reaches: Tensor  # (B, N, F) whether a point is given at or after this step


class ConditionReader(nn.Module):
    """Tells each agent how its own given path departs from a straight one, and the others' do.

    With `company`, it also says how near each given path comes to the agent's straight one.
    """

    def __init__(self, dimensions: int, width: int, edge_width: int, company: bool) -> None:
        super().__init__()
        self.own = nn.Linear(POINTS * (dimensions + 1) + 1, width, bias=False)
        self.others = nn.Linear(POINTS * (dimensions + 1) + 1, edge_width, bias=False)
        self.near = (
            nn.Linear(POINTS * (dimensions + 1), edge_width, bias=False) if company else None
        )

    def forward(self, history: History, pose: Pose) -> Told:
        given, known = _known(history)
        count = known.shape[-1]
        steps = torch.arange(1, count + 1, device=known.device)
        straight = pose.move[:, :, None] * steps[:, None]
        departure = _from_now((given - pose.now[:, :, None]) / pose.unit - straight, known)
        read = [round(count * point / POINTS) - 1 for point in range(1, POINTS + 1)]

        def at_points(values: Tensor) -> Tensor:  # an index would have to be copied to a GPU
            return torch.stack([values[:, :, step] for step in read], 2)

        some = at_points(departure) * (3 / count)
        reaches = (known * steps).amax(-1, keepdim=True) >= steps
        marks = torch.cat([at_points(reaches), known.float().mean(-1, keepdim=True)], -1)
        cos, sin = pose.facing[:, :, None].unbind(-1)
        own = rotate(some / pose.pace[..., None, None], cos, -sin).flatten(2)
        others = rotate(some[:, None], cos[..., None], -sin[..., None]).flatten(3)
        pairs = self.others(torch.cat([others, marks[:, None].expand(*others.shape[:3], -1)], -1))
        if self.near is not None:
            ahead = pose.now[:, :, None] / pose.unit + at_points(straight)
            offset = (ahead + at_points(departure))[:, None] - ahead[:, :, None]
            offset = rotate(offset, cos[..., None], -sin[..., None])
            close = (-norm(offset)[..., None] / NEAR).exp() * at_points(reaches)[:, None, ..., None]
            pairs = pairs + self.near(torch.cat([offset * close, 2 * close], -1).flatten(3))
        return Told(self.own(torch.cat([own, marks], -1)), pairs, departure, reaches)


def followed(told: Told, heed: Tensor) -> Tensor:
    """(B, N, D, F) typical steps: the departures of the companions that each agent heeds.

    Args:
        told: What was given.
        heed: (B, N, N) logits. The softmax has one more term, for nobody.
    """
    other = ~torch.eye(heed.shape[-1], dtype=torch.bool, device=heed.device)
    heed = heed.float().clamp(max=8).exp() * (told.reaches[:, None, :, 0] & other)
    heed = heed / (1 + heed.sum(-1, keepdim=True))
    return (heed @ told.departure.flatten(2)).view_as(told.departure).mT


def through_given(position: Tensor, history: History) -> Tensor:
    """Futures (B, K, N, F, D), bent so that each passes through the points that were given."""
    given, known = _known(history)
    missed = (given[:, None] - position).flatten(1, 2)
    return position + _from_now(missed, known.repeat(1, position.shape[1], 1)).view_as(position)


def reveal(batch: Batch, share: float) -> Batch:
    """The batch with some true future points given, in this share of its scenes.

    Mostly a few agents give all their path, or its beginning. Otherwise most give one late point.
    An agent that leaves nothing to forecast is not scored.
    """
    (scenes, agents, count), device = batch.known.shape, batch.known.device
    scene, some = torch.rand(2, scenes, 1, 1, device=device)
    agent, length = torch.rand(2, scenes, agents, 1, device=device)
    steps = torch.arange(count, device=device)
    path = (agent < 0.1 + 0.3 * some) & (steps < (0.25 + 1.5 * length) * count)
    last = (batch.known * steps).amax(-1, keepdim=True)
    point = (agent < 0.5 + some) & (steps == (last * (0.5 + length)).long().minimum(last))
    shown = torch.where(scene < DESTINATIONS * share, point, path) & (scene < share) & batch.known
    history = batch.history._replace(given=batch.future.masked_fill(~shown[..., None], torch.nan))
    scored = batch.scored & (batch.known & ~shown).any(-1, keepdim=True)
    return batch._replace(history=history, scored=scored)


def _known(history: History) -> tuple[Tensor, Tensor]:
    """The given points (B, N, F, D), with 0 for the rest; and which those are (B, N, F)."""
    assert history.given is not None
    known = ~history.given.isnan().any(-1) & history.valid[..., None]
    return torch.where(known[..., None], history.given, 0), known


def _from_now(offset: Tensor, known: Tensor) -> Tensor:
    """(B, N, F, D) offsets that are 0 now, as given where known, and held after the last."""
    padded = functional.pad(offset, (0, 0, 1, 0)), functional.pad(known, (1, 0), value=True)
    return interpolated(*padded)[:, :, 1:]
