"""What `mppi`'s plans would do to the rules of conduct."""

import torch
from torch import Tensor

from trajsim.config.settings import Settings
from trajsim.datatypes.observation import Observation
from trajsim.engine.conduct import SQUARES, WORST, Referee

STRICTEST = 0.2  # of the robot's acceleration: to keep to any less, it could avoid nobody
RESERVE = 0.5  # of the comfort limits' squares: what the way past the horizon is expected to take
EASY = 0.5  # the share of those squares from which harshness has a price
CAUTION = 0.7  # the share of a limit on going the wrong way or climbing from which it has a price

# Costs, in units of one horizon of travel time.
STRAIN = 0.03  # for a whole horizon at the comfort limits
HARSH, LAPSE = 1.2, 2.0  # for an episode that reaches a limit


class Manners:
    """The cost of breaking the rules on comfort, the wrong way and climbing.

    Comfort is a mean over the episode, so it is spent like a budget: a robot that has driven
    gently may swerve, and one that has swerved drives more gently.
    """

    def __init__(self, settings: Settings, steps: int, device: torch.device) -> None:
        referee, self.steps = Referee(settings, device), steps
        self.dt, self.lapse_limits = settings.dt, referee.limits[WORST][-2:, None]
        least, width = STRICTEST * settings.robot.acceleration, referee.smoothing
        limits = referee.limits[SQUARES].maximum(referee.limits.new_tensor([least, least / width]))
        self.squared_limits = limits.square()[:, None]
        span = len(referee.overlaps)
        # (2 T, L + T): the referee's sums for every step at once, over old and new accelerations
        band = referee.overlaps.new_zeros(2, steps, span + steps)
        for step in range(steps):
            band[:, step, step + 1 : step + 1 + span] = referee.overlaps.T
        self.old, self.new = band.flatten(0, 1).split([span, steps], 1)

    def cost(
        self, seen: Observation, velocity: Tensor, steps: Tensor, rest: Tensor, lapses: Tensor
    ) -> Tensor:
        """(B, M) the cost of each plan.

        Args:
            seen: The present.
            velocity: (B, D, T + 1, M) m/s along each plan.
            steps: (B, M) of those T that it takes.
            rest: (B, M) seconds from its end to the goal.
            lapses: (B, 2, M) the worst wrong-way angle and climb in it.
        """
        assert seen.conduct is not None
        counts = torch.arange(self.steps, device=steps.device)[:, None] < steps[:, None, None]
        push = velocity.diff(dim=2) * (counts / self.dt)
        smoothed = self.new @ push + self.old @ seen.conduct.recent[..., None]
        added = (smoothed.unflatten(2, (2, -1)) * push[:, :, None]).sum((1, 3))
        added, spent = (
            squares / self.squared_limits
            for squares in (added, seen.conduct.tally[:, SQUARES, None])
        )
        later = (rest / self.dt)[:, None]
        usage = (spent + added + RESERVE * later) / (later + (seen.step[:, None] + steps)[:, None])
        harsh = ((usage - EASY) / (1 - EASY)).clamp(min=0)
        # It levels off, so that a robot that is harsh already still swerves.
        harsh = torch.where(harsh < 1, harsh.square(), 1 + 2 * harsh.clamp(min=1).log())
        lapse = ((lapses / self.lapse_limits - CAUTION) / (1 - CAUTION)).clamp(0, 2)
        return (STRAIN / self.steps * added + HARSH * harsh + LAPSE * lapse.square()).sum(1)
