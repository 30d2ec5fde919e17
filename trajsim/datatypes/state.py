"""What the engine is given, what it carries from step to step, and what a step reports."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from trajsim._util.trees import take_rows
from trajsim.datatypes.forecast import ForecastCache
from trajsim.datatypes.robot import Robot

FAR = 1e9  # stands for "nobody" and "never"; unlike infinity it is safe in sums and products
NOBODY = -(2**31)  # an id that no agent has
OUTCOMES = ("running", "success", "collision", "out_of_bounds", "timeout", "error")
RUNNING, SUCCESS, COLLISION, OUT_OF_BOUNDS, TIMEOUT, ERROR = range(len(OUTCOMES))
RULES = ("wrong_way", "harsh", "fast_pass", "unstable_approach", "pushy")  # of conduct


class Episodes(NamedTuple):
    """A suite of E episodes, as the tensors that the engine reads."""

    frame: Tensor  # (E,) the timeline's frame at step 0
    limit: Tensor  # (E,) steps allowed
    layout: Tensor  # (E,)
    hidden: Tensor  # (E,) id of the agent that is taken out of the traffic, or NOBODY
    kind: Tensor  # (E,) the class that predictors see the robot as
    key: Tensor  # (E,) hash of the episode's id
    start: Robot  # (E, ...)
    route: Tensor  # (E, W, D + 3), see Route
    length: Tensor  # (E,) metres along the route
    pace: Tensor  # (E,) m/s that covers the route in the recorded agent's time
    recorded: Tensor  # (E, steps, D) the recorded agent's path; its last position repeats


class Readings(NamedTuple):
    """What an imperfect sensor has measured. The latest `latency` steps have yet to arrive."""

    position: Tensor  # (B, L + latency, D, S) metres
    detected: Tensor  # (B, L + latency, S) bool
    tags: Tensor  # (B, 1 + latency, 3, S)


class Conduct(NamedTuple):
    """What the rules of conduct keep of each robot's episode so far."""

    recent: Tensor  # (B, D, L) m/s², its latest accelerations
    tally: Tensor  # (B, 8), see `engine/conduct.py`


class State(NamedTuple):
    """The robot and the traffic in each of B scenes."""

    episode: Tensor  # (B,) index into Episodes
    step: Tensor  # (B,)
    waypoint: Tensor  # (B,) index of the one being headed for
    robot: Robot
    robot_trail: Tensor  # (B, L, D) the last L positions, the present last
    trail: Tensor  # (B, L, D, S) the same of the others, by slot; valid as far back as their age
    tags: Tensor  # (B, 3, S) as in Timeline
    seed: Tensor  # (B,) 32-bit key
    draws: Tensor  # (B,) episodes drawn so far
    conduct: Conduct
    excused: Tensor  # (B, S) 1 or 0: newcomers that cannot be hit until they have been clear
    traffic_memory: Tensor | None = None  # (B, M, S) what the TrafficModel keeps of each agent
    readings: Readings | None = None  # None with perfect sensing
    body: Tensor | None = None  # (B, 3, S) as in Timeline
    plan: Tensor | None = None  # (B, F, D) where the robot means to go; only while forecasting


class SimState(NamedTuple):
    """All that a Simulator needs to go on with B episodes. Keep it, or branch from it."""

    scene: State
    forecast: ForecastCache | None  # None with no predictor
    outcome: Tensor  # (B,) index into OUTCOMES: 0 until the episode ends, and then how it did
    running: Tensor  # (B,) bool: whether the next step advances it

    @classmethod
    def beginning(cls, scene: State) -> "SimState":
        """The state of scenes that are all under way, and have no forecast yet."""
        outcome = torch.full_like(scene.step, RUNNING)
        return cls(scene, None, outcome, outcome == RUNNING)

    @property
    def robot(self) -> Robot:
        """The robot in each scene."""
        return self.scene.robot

    def take(self, rows: Tensor | Sequence[int]) -> "SimState":
        """Select or repeat rows.

        Args:
            rows: Indices into the batch. A row that is named several times gives as many branches.

        Returns:
            A state with those rows, in that order.
        """
        return take_rows(self, torch.as_tensor(rows, device=self.running.device))

    def ended(self, marked: Tensor, outcome: int = ERROR) -> "SimState":
        """A copy in which the running episodes that are marked (B,) have ended with `outcome`."""
        code = self.outcome.masked_fill(marked & self.running, outcome)
        return SimState(self.scene, self.forecast, code, self.running & ~marked)


class Transition(NamedTuple):
    """What happened in one step of each of B episodes."""

    reward: Tensor  # (B,)
    terms: Tensor  # (B, terms) weighted, as in `Simulator.reward_terms`; they sum to the reward
    outcome: Tensor  # (B,) index into OUTCOMES
    at_fault: Tensor  # (B,) bool
    struck: Tensor  # (B,) id of the agent that was touched, or NOBODY
    gap: Tensor  # (B,) metres to the nearest agent during the step; FAR if there is none
    time_to_collision: Tensor  # (B,) seconds at constant velocities; FAR if never
    cost: Tensor  # (B,) for safe RL: 1 for a crash, else how deep it is in another's space, to 1
    breaches: Tensor  # (B, 5) bool: which of the RULES this step is the episode's first to break
    clean: Tensor  # (B,) bool: it ends in a success that broke none
    excused: Tensor  # (B,) bool: the robot touched a newcomer, which does not count
