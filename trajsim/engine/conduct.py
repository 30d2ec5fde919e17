"""The rules of conduct, judged a step at a time. docs/metrics.md defines them."""

import math

import numpy as np
import torch
from torch import Tensor

from trajsim._util.vectors import bearing, norm, wrap
from trajsim.config.settings import Settings, bound
from trajsim.datatypes.robot import Robot
from trajsim.datatypes.state import RULES, Conduct

MEASURES = ("acceleration", "jerk", "push", "passing_speed", "wrong_way_angle", "climb")
ROUNDING = 1e-3  # by which a measure may pass its limit
MOST_STRAIN = 9.0  # times a limit's square, so that a tiny limit cannot swamp the reward
# The columns of `Conduct.tally`: sums of squares; the worst of the other measures; and the
# wrong-way angle and the climb since each was last made good.
SQUARES, WORST, LAPSES = slice(0, 2), slice(2, 6), slice(6, 8)


class Referee:
    """Keeps each robot's tally, and says which rules it breaks."""

    def __init__(self, settings: Settings, device: torch.device) -> None:
        self.settings, rules = settings, settings.conduct
        self.limits = torch.tensor(limits_of(settings), device=device) + ROUNDING
        self.smoothing = rules.smoothing or settings.forecast.dt  # seconds
        width = self.smoothing / settings.dt
        self.overlaps = torch.tensor(_overlaps(width, settings.dt), device=device)

    def begin(self, robot: Robot) -> Conduct:
        """The conduct of robots (B,) that have yet to move."""
        scenes, dimensions = robot.velocity.shape
        zeros = robot.velocity.new_zeros
        return Conduct(zeros(scenes, dimensions, len(self.overlaps)), zeros(scenes, LAPSES.stop))

    def advance(
        self, conduct: Conduct, before: Robot, after: Robot, push: Tensor, passing: Tensor
    ) -> Conduct:
        """The conduct after a step, given its hardest `push` and fastest pass: (B,) m/s each."""
        change = ((after.velocity - before.velocity) / self.settings.dt)[..., None]
        recent, tally = torch.cat([conduct.recent[..., 1:], change], 2), conduct.tally
        squares = ((recent * change).sum(1)[..., None] * self.overlaps).sum(1)
        lapses = (tally[:, LAPSES] + lapse(self.settings, before, after)).clamp(min=0)
        worst = tally[:, WORST].maximum(torch.cat([push[:, None], passing[:, None], lapses], 1))
        return Conduct(recent, torch.cat([tally[:, SQUARES] + squares, worst, lapses], 1))

    def measures(self, tally: Tensor, steps: Tensor) -> Tensor:
        """(B, 6) the MEASURES of episodes that have taken `steps` (B,)."""
        mean = tally[:, SQUARES].clamp(min=0) / steps.clamp(min=1)[:, None]
        return torch.cat([mean.sqrt(), tally[:, WORST]], 1)

    def judge(
        self, before: Conduct, after: Conduct, steps: Tensor, ended: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Judge a step of episodes that have now taken `steps` (B,), and may have `ended`.

        Returns:
            Which RULES it is the first to break, (B, 5); whether all are kept so far, (B,); and
            its `strain`, (B,).
        """
        over = self.measures(after.tally, steps) > self.limits
        anew = over[:, WORST] & (before.tally[:, WORST] <= self.limits[WORST])
        pushy, fast_pass, wrong_way, unstable = anew.unbind(1)
        harsh = over[:, SQUARES].any(1) & ended  # a mean is known only at the end
        strain = self.strain(after.tally - before.tally).clamp(-MOST_STRAIN, MOST_STRAIN)
        return torch.stack([wrong_way, harsh, fast_pass, unstable, pushy], 1), ~over.any(1), strain

    def strain(self, added: Tensor) -> Tensor:
        """(...) how harsh the steps were that added (..., 8) to a tally; 1 is at the limits."""
        return (added[..., SQUARES] / self.limits[SQUARES].square()).mean(-1)


def limits_of(settings: Settings) -> list[float]:
    """The limit on each of the MEASURES, which is infinite where no rule applies."""
    rules = settings.conduct
    angle = rules.wrong_way.angle if rules.wrong_way else math.inf
    return [
        *map(
            bound,
            (rules.acceleration, rules.jerk, rules.push, rules.passing_speed, angle, rules.climb),
        )
    ]


def rules_in_force(settings: Settings) -> list[str]:
    """Those of the RULES that have a limit."""
    acceleration, jerk, push, passing, angle, climb = limits_of(settings)
    limits = angle, min(acceleration, jerk), passing, climb, push
    return [rule for rule, limit in zip(RULES, limits, strict=True) if limit < math.inf]


def lapse(settings: Settings, before: Robot, after: Robot) -> Tensor:
    """(..., 2) the degrees that a step goes round the wrong way, and the metres that it climbs.

    On the ground that is the angle about the island; in the air, the change of heading.
    """
    zone, flying = settings.conduct.wrong_way, settings.robot.dimensions == 3
    angle = climb = torch.zeros_like(after.heading)
    if zone:
        start, end = (_from(zone.centre, robot.position) for robot in (before, after))
        turn = after.heading - before.heading if flying else bearing(end) - bearing(start)
        degrees = math.degrees(1 if zone.clockwise else -1)
        angle = wrap(turn) * degrees * (norm(end) < zone.radius)
    if flying:
        climb = after.position[..., 2] - before.position[..., 2]
    return torch.stack([angle, climb], -1)


def _from(centre: tuple[float, float], position: Tensor) -> Tensor:
    if not any(centre):
        return position
    return torch.stack([position[..., 0] - centre[0], position[..., 1] - centre[1]], -1)


def _overlaps(width: float, dt: float) -> np.ndarray:
    """(L, 2) what the product of two accelerations adds to the smoothed acceleration's and jerk's
    sums of squares, by the steps between them, the most first.

    Smoothing is linear, so those sums are known at once, with no need of later steps.
    """
    steps = np.arange(-math.ceil(3 * width), math.ceil(3 * width) + 1)
    bell = np.exp(-0.5 * (steps / width) ** 2)
    bell = np.append(bell / bell.sum(), 0)
    kernels = bell, np.diff(bell, prepend=0) / dt
    overlaps = np.stack([np.correlate(k, k, "full")[: len(k)] for k in kernels], 1)
    overlaps[:-1] *= 2  # each pair of different steps counts both ways
    return overlaps.astype(np.float32)
