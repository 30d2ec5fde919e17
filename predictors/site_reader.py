"""How `joint` reads a site: the clearance round each agent, and the tracks that went before it."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from trajsim._util.vectors import norm, rotate
from trajsim.datatypes.forecast import History
from trajsim.datatypes.site import Precedents

from .features import Pose
from .layers import squash

# Where the clearance is read: at these degrees from the agent's course, and these steps' travel.
FAN = {0: [0], 3: [0, 45, 90, 180], 6: [0, 20, 45, 90], 10: [0, 15, 32, 55], 15: [0, 15, 35]}
HEADS, WIDTH = 3, 24
# Shares of training scenes, so that it can do without either. Those with no map have no precedents.
NO_MAP, NO_PRECEDENTS = 0.15, 0.3


class SiteReader(nn.Module):
    """Turns a History's `site` into a vector for each agent. With no site, that is a constant."""

    fan: Tensor  # (M, D) in the agent's frame

    def __init__(self, dimensions: int, width: int) -> None:
        super().__init__()
        angles = [(far, a) for far, some in FAN.items() for a in some]
        angles += [(far, -a) for far, a in angles if a % 180]
        far, angle = torch.tensor(angles).T
        fan = torch.view_as_real(torch.polar(far.float(), angle * (math.pi / 180)))
        self.register_buffer("fan", functional.pad(fan, (0, dimensions - 2)), persistent=False)
        self.embed = nn.Sequential(nn.Linear(5 * dimensions + 6, WIDTH), nn.ReLU(inplace=True))
        self.attend = nn.Linear(WIDTH, HEADS)
        self.merge = nn.Linear(len(fan) + HEADS * WIDTH, width, bias=False)

    def forward(self, history: History, pose: Pose) -> Tensor:
        """(B, N, width)"""
        if (site := history.site) is None:
            return self.merge(pose.now.new_zeros(*pose.pace.shape, self.merge.in_features))
        cos, sin = pose.facing[..., 0, None], pose.facing[..., 1, None]
        stride = pose.pace[..., None] * pose.unit[0]  # metres
        points = pose.now[:, :, None] + rotate(self.fan * stride[..., None], cos, sin)
        room = site.clearance(points.flatten(1, 2)).view_as(points[..., 0]) / (2 * pose.unit[0])
        closed = 1 - room / (1 + room.abs())  # 0 in the open, 1 at the bounds, 2 far outside
        found = site.precedents(pose.now, pose.move * pose.unit, history.id)
        each = self.embed(self._describe(found, history, pose))
        # The softmax has one more term, for none of them.
        heed = self.attend(each).float().clamp(max=8).exp() * found.valid[..., None]
        heed = heed / (1 + heed.sum(2, keepdim=True))
        if self.training:
            draw = torch.rand(len(heed), 1, 1, device=heed.device)
            closed, heed = closed * (draw > NO_MAP), heed * (draw[..., None] > NO_PRECEDENTS)
        return self.merge(torch.cat([closed, (heed.mT @ each).flatten(2)], -1))

    def _describe(self, found: Precedents, history: History, pose: Pose) -> Tensor:
        """(B, N, P, features): each precedent as the agent sees it; its path is in its own pace."""
        move = found.move / pose.unit
        pace = Pose.pace_of(move)[..., None]
        offset = squash((found.position - pose.now[:, :, None]) / pose.unit)
        ahead = torch.arange(4, 16, 4, device=pace.device)[:, None] * pace[..., None]
        vectors = torch.stack([offset, move / pace], 3), found.travelled / (pose.unit * ahead)
        cos, sin = pose.facing[:, :, None, None].unbind(-1)
        own_pace = pose.pace[..., None].expand_as(found.kind).log()
        new, own_new = 1 / (1 + found.age), 1 / history.seen.sum(-1, keepdim=True).clamp(min=1)
        scalars = [
            norm(offset),
            pace[..., 0].log() - own_pace,
            own_pace,
            new,
            (new - own_new).abs(),
        ]
        scalars.append((found.kind == history.kind[..., None]).float())
        parts = rotate(torch.cat(vectors, 3), cos, -sin).flatten(3), torch.stack(scalars, -1)
        return torch.cat(parts, -1)
