"""The TrafficModel interface: how the other agents move."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from trajsim._util import noise
from trajsim.config.settings import Settings
from trajsim.datatypes.robot import Robot
from trajsim.datatypes.state import State
from trajsim.datatypes.terrain import Terrain
from trajsim.datatypes.timeline import AGE, AGENT, KIND, Timeline

PLASTIC = 0.7548776662  # multiples of its powers fill a square evenly (Roberts' sequence)


class Traffic:
    """A TrafficModel's input: the others in B scenes, during one step.

    The engine makes it. Each agent has one of S slots for as long as it is there.

    Attributes:
        settings: The scenario's settings.
        robot: The robot, which has already made its move of this step.
    """

    def __init__(
        self,
        settings: Settings,
        robot: Robot,
        before: State,
        timeline: Timeline,
        frame: Tensor,
        tags: Tensor,
        place: tuple[Terrain, Tensor],
        key: Tensor,
    ) -> None:
        self.settings, self.robot = settings, robot
        self._before, self._timeline, self._frame, self._tags = before, timeline, frame, tags
        self._place, self._key = place, key

    @property
    def episode(self) -> Tensor:
        """(B,) each scene's place in the suite."""
        return self._before.episode

    @property
    def step(self) -> Tensor:
        """(B,) the steps of the episode that have been taken before this one."""
        return self._before.step

    @property
    def age(self) -> Tensor:
        """(B, S) steps since each appeared: 0 for one that appears now, -1 for an empty slot."""
        return self._tags[:, AGE]

    @property
    def id(self) -> Tensor:
        """(B, S) each agent's id in the recording."""
        return self._tags[:, AGENT]

    @property
    def kind(self) -> Tensor:
        """(B, S) index into the scenario's classes."""
        return self._tags[:, KIND]

    @property
    def position(self) -> Tensor:
        """(B, S, D) metres, before the step. One that appears now is where it is recorded."""
        return torch.where(self.age[..., None] > 0, self._before.trail[:, -1].mT, self.recorded())

    @property
    def velocity(self) -> Tensor:
        """(B, S, D) m/s over the step before; 0 until an agent has made one."""
        trail = self._before.trail
        return (trail[:, -1] - trail[:, -2]).mT * (self.age[..., None] > 1) / self.settings.dt

    @property
    def memory(self) -> Tensor:
        """(B, S, M) what the model's last step kept of each agent; 0 for one that is new."""
        assert self._before.traffic_memory is not None, "set `memory_size` on the TrafficModel"
        return (self._before.traffic_memory * (self.age[:, None] > 0)).mT

    def draw(self, count: int) -> Tensor:
        """(B, S, count) numbers from 0 to 1, which each agent keeps through the whole episode."""
        # Spreading the ids evenly from one random start costs far less than hashing each.
        start = noise.uniform(noise.mix(self._key, noise.TRAFFIC), count)
        spacing = PLASTIC ** torch.arange(1, count + 1, device=start.device)
        return ((self.id[:, None] & 4095) * spacing[:, None] + start[..., None]).frac().mT

    def clearance(self, position: Tensor) -> Tensor:
        """Metres from (B, n, D) positions to the bounds; negative outside."""
        terrain, layout = self._place
        return terrain.clearance(layout, position)

    def recorded(self, lag: Tensor | int | None = None) -> Tensor:
        """(B, S, D) metres: where the recording has them after this step, or `lag` steps earlier.

        `lag` is one number or (B, S). It reaches back no farther than where an agent appeared.
        """
        table = self._timeline.position
        if lag is None:
            return table[self._frame].mT
        _, dimensions, slots = table.shape
        frame = self._frame[:, None] - self.age.clamp(max=lag).clamp(min=0)
        within = torch.arange(dimensions * slots, device=table.device).view(dimensions, slots)
        return table.view(-1)[frame[:, None] * (dimensions * slots) + within].mT


class TrafficModel(ABC):
    """Moves the other agents, by a pure function of tensors.

    Agents come and go when the recording says so. All that a model remembers from step to step
    must be in its memory, so that a state can be kept and branched.
    """

    memory_size: int = 0  # M, the numbers that it keeps of each agent
    # True promises that, with the robot far away, everyone is where the recording has them.
    keeps_to_recording: bool = False
    compiles: bool = True  # false keeps it out of compiled code

    def start(self, settings: Settings, device: torch.device) -> None:  # noqa: B027
        """Called once, before the first step, to make any tensors that it needs."""

    @abstractmethod
    def step(self, traffic: Traffic) -> tuple[Tensor, Tensor | None]:
        """Move everyone on by `traffic.settings.dt` seconds.

        Args:
            traffic: The others before the step, their recording, and the robot.

        Returns:
            Their positions (B, S, D) in metres, which must be finite even in empty slots; and the
            memory (B, S, M), or None if `memory_size` is 0.
        """
