"""Training more on the episodes that a policy still fails."""

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback

from trajsim.envs.sb3 import TrafficVecEnv

TICKETS = 2**16
MEMORY = 0.6  # the weight of an episode's earlier results, beside its latest
FLOOR = 0.03  # the weight of an episode that is always passed, or never


class Curriculum(BaseCallback):
    """Draws each episode by how much it has to teach: most if it is failed half of the time.

    It must be made before the environment's first step, which may compile it.
    """

    def __init__(self, env: TrafficVecEnv) -> None:
        super().__init__()
        self.engine, self.suite = env.core.simulator.engine, env.world.suite
        self.failure = np.full(len(self.suite), 0.5)
        self.engine.lottery = self._tickets()

    def _on_step(self) -> bool:
        for row in self.locals["dones"].nonzero()[0]:
            info = self.locals["infos"][row]
            place, failed = self.suite.index(info["episode_id"]), not info["is_success"]
            self.failure[place] = MEMORY * self.failure[place] + (1 - MEMORY) * failed
        return True

    def _on_rollout_end(self) -> None:
        assert self.engine.lottery is not None
        with torch.inference_mode():
            self.engine.lottery.copy_(self._tickets())  # in place, since compiled code holds it

    def _tickets(self) -> torch.Tensor:
        weight = (FLOOR + self.failure * (1 - self.failure)).cumsum()
        tickets = np.searchsorted(weight, (np.arange(TICKETS) + 0.5) / TICKETS * weight[-1])
        return torch.from_numpy(tickets).to(self.engine.device)
