"""Training more on the episodes that a policy still fails."""

import torch
from torch import Tensor

from trajsim.engine.engine import Engine

TICKETS = 2**16
MEMORY = 0.6  # the weight of an episode's earlier results, beside its latest
FLOOR = 0.03  # the weight of an episode that is always passed, or never


class Curriculum:
    """Draws each episode by how much it has to teach: most if it is failed half of the time.

    It must be made before the engine's first step, which may compile it.
    """

    def __init__(self, engine: Engine) -> None:
        self.passed = torch.full((len(engine.episodes.frame),), 0.5, device=engine.device)
        engine.lottery = self.lottery = self._tickets()

    def update(self, episode: Tensor, ended: Tensor, score: Tensor) -> None:
        """Take in some steps: their episodes, whether each ended there, and how well (0 to 1)."""
        count, total = (
            torch.zeros_like(self.passed).index_add_(0, episode, each)
            for each in (ended.float(), ended * score)
        )
        self.passed.lerp_(total / count.clamp(min=1), 1 - MEMORY**count)
        self.lottery.copy_(self._tickets())  # in place, since compiled code holds it

    def _tickets(self) -> Tensor:
        weight = (FLOOR + self.passed * (1 - self.passed)).cumsum(0)
        shares = (torch.arange(TICKETS, device=weight.device) + 0.5) / TICKETS
        return torch.searchsorted(weight, shares * weight[-1])
