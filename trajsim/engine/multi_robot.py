"""Several robots in one scene: each is a row of the batch, and traffic to all the other rows."""

import torch
from torch import Tensor
from torch.nn import functional

from trajsim.datatypes.robot import Robot
from trajsim.datatypes.state import NOBODY, State
from trajsim.datatypes.timeline import AGE, AGENT
from trajsim.engine.engine import Engine, TrafficStep

FIRST_ROBOT_ID = NOBODY + 1


class MultiRobotEngine(Engine):
    """An Engine for R robots that share one scene.

    Row r runs episode r, and all start at one frame. The last R slots are the robots.
    """

    def reset(self, episode: Tensor, seed: Tensor, draws: Tensor) -> State:
        state, robots = super().reset(episode, seed, draws), len(episode)
        # They count as long present, so that none is excused as a newcomer.
        age = torch.full_like(
            episode,
            len(self.trail_offsets) + self.settings.steps(self.settings.contact.newcomer_time),
        )
        tags = torch.stack([age, FIRST_ROBOT_ID + episode, self.episodes.kind]).int()
        tags = torch.where(
            torch.eye(robots, dtype=torch.bool, device=self.device)[:, None], self.empty, tags
        )
        trail = state.robot_trail.permute(1, 2, 0).expand(robots, -1, -1, -1)
        return state._replace(
            trail=torch.cat([state.trail, trail], 3),
            tags=torch.cat([state.tags, tags], 2),
            excused=functional.pad(state.excused, (0, robots)),
        )

    def move_traffic(self, state: State, robot: Robot) -> TrafficStep:
        (position, tags, _), robots = super().move_traffic(state, robot), len(state.step)
        own = state.tags[:, :, -robots:].clone()
        own[:, AGE] += own[:, AGE] >= 0
        position = torch.cat([position, robot.position.T.expand(robots, -1, -1)], 2)
        return TrafficStep(position, torch.cat([tags, own], 2), None)

    def leave(self, state: State, ended: Tensor) -> State:
        """Take the robots marked (R,) out of the others' traffic."""
        recorded, own = state.tags.split([state.tags.shape[2] - len(ended), len(ended)], 2)
        return state._replace(tags=torch.cat([recorded, torch.where(ended, self.empty, own)], 2))

    def _bodies(self, frame: Tensor, robot: Robot) -> Tensor:
        own, heading = self.settings.robot, robot.heading
        halves = [torch.full_like(heading, (side or 0) / 2) for side in (own.length, own.width)]
        robots = torch.stack([*halves, heading]).expand(len(heading), -1, -1)
        return torch.cat([super()._bodies(frame, robot), robots], 2)

    def _tags(self, episode: Tensor, frame: Tensor) -> Tensor:
        tags = self.timeline.tags[frame]
        return torch.where(torch.isin(tags[:, AGENT, None], self.episodes.hidden), self.empty, tags)
