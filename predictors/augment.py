"""Random changes that turn a training window into another that could have happened."""

import math

import torch
from torch import Tensor

from trajsim._util.vectors import rotate
from trajsim.config.settings import Symmetry
from trajsim.forecasting.windows import Batch

SHORTENED = 0.08  # share of agents whose history is cut
MOST_LOST, MOST_NOISE = 0.4, 0.25  # share of detections; standard deviation in typical steps


def transform(batch: Batch, symmetry: Symmetry) -> Batch:
    """Mirror, turn, scale and shift each scene as far as its symmetry allows."""
    scenes, dimensions = len(batch.future), batch.future.shape[-1]
    angle = (2 * torch.rand(scenes, 1, 1) - 1) * math.radians(symmetry.rotation)
    if symmetry.half_turn:
        angle += torch.randint(2, (scenes, 1, 1)) * math.pi
    scale = torch.ones(scenes, 1, 1, dimensions)
    scale[..., :2] = (torch.randn(scenes, 1, 1, 1) * symmetry.zoom).exp()
    if symmetry.mirror:
        scale[..., 1] *= torch.randint(2, (scenes, 1, 1)) * 2 - 1
    centre = torch.tensor([*symmetry.centre, 0.0][:dimensions])
    moved_centre = centre + torch.randn(scenes, 1, 1, dimensions) * symmetry.shift

    def move(position: Tensor) -> Tensor:
        return rotate((position - centre) * scale, angle.cos(), angle.sin()) + moved_centre

    history = batch.history._replace(position=move(batch.history.position))
    if history.site:  # where the origin and the unit vectors go
        corners = move(torch.eye(dimensions + 1)[None, None, :, 1:])[:, 0]
        site = history.site._replace(turn=corners[:, 1:] - corners[:, :1], shift=corners[:, 0])
        history = history._replace(site=site)
    if history.context.shape[1]:
        wind = rotate(history.context[:, None, None] * scale[..., :2], angle.cos(), angle.sin())
        history = history._replace(context=wind[:, 0, 0])
    return batch._replace(history=history, future=move(batch.future))


def shorten(batch: Batch) -> Batch:
    """Hide the start of some histories, as for agents that have just come into view."""
    seen = batch.history.seen
    scenes, agents, steps = seen.shape
    begins = torch.randint(steps, (scenes, agents, 1)) * (torch.rand(scenes, agents, 1) < SHORTENED)
    return batch._replace(
        history=batch.history._replace(seen=seen & (torch.arange(steps) >= begins))
    )


def degrade(batch: Batch, share: float, step: float) -> Batch:
    """Mimic a poor sensor: lose detections in `share` of the scenes, and add noise in as many."""
    position, seen = batch.history.position, batch.history.seen
    lossy, noisy = torch.rand(2, len(seen), 1, 1) * (torch.rand(2, len(seen), 1, 1) < share)
    kept = torch.rand(seen.shape) >= lossy * MOST_LOST
    kept[..., -1] = True  # a forecast is only asked for agents that are seen
    position = position + torch.randn_like(position) * (noisy[..., None] * MOST_NOISE * step)
    return batch._replace(history=batch.history._replace(position=position, seen=seen & kept))
