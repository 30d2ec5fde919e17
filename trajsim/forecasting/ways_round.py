"""How learned traffic chooses, among its forecast futures, a way past the robot."""

import torch
from torch import Tensor
from torch.nn import functional

from trajsim.config.settings import Settings
from trajsim.datatypes.forecast import Forecast, extrapolate
from trajsim.datatypes.robot import Robot
from trajsim.datatypes.state import FAR
from trajsim.engine.contact import swept_gap

WANTED = 0.5  # personal spaces of gap
AVERSION = 20.0  # nats of likelihood that an agent gives up for each personal space of that


def way_round(
    settings: Settings, made: Forecast, track: Tensor, present: Tensor, robot: Robot, reach: Tensor
) -> Tensor:
    """(B, N, 2) the change of move that takes each agent along its best way past the robot.

    Its ways are its recorded one, and that bent as each of its futures departs from their mean.
    The best is the likeliest, once coming near the robot is counted against it.

    Args:
        settings: The scenario's.
        made: A forecast of N agents.
        track: (B, N, 1 + F, D) metres: their recorded ways, from the present on.
        present: (B, N, F) where those are known.
        robot: Which is taken to go straight on.
        reach: (B, N) metres: the sum of the radii.
    """
    weight, space, count = made.weight_by_agent, settings.contact.personal_space, present.shape[2]
    bends = made.position - (made.position * weight[..., None, None]).sum(1, keepdim=True)
    bends = functional.pad(bends, (0, 0, 1, 0, 0, 0, 1, 0))  # none at present, nor in the recorded
    seconds = torch.arange(count + 1, device=reach.device) * made.dt
    offset = (track - extrapolate(robot.position, robot.velocity, seconds)[:, None])[
        :, None
    ] + bends
    ends = offset[..., :-1, :].unbind(-1), offset[..., 1:, :].unbind(-1)
    gap = swept_gap(*ends, reach[:, None, :, None], settings.contact.height)
    gap = torch.where(present[:, None] & (seconds[:-1] < settings.planning.horizon), gap, FAR)
    crowded = (WANTED - gap.amin(3) / space).clamp(min=0)
    liking = functional.pad(weight.clamp(min=1e-6).log(), (0, 0, 1, 0)) - AVERSION * crowded
    best = (liking == liking.amax(1, keepdim=True)).float()
    # It makes for where that way is when the recorded one would be nearest to the robot.
    nearest = (gap[:, :1] == gap[:, :1].amin(3, keepdim=True)).float()
    share = (
        best[..., None]
        * nearest
        / (best.sum(1, keepdim=True)[..., None] * nearest.sum(3, keepdim=True))
    )
    return (bends[..., 1:, :2] * (share * settings.dt / seconds[1:])[..., None]).sum((1, 3))
