"""Several robots in one scene: each is a row of the batch, and traffic to all the other rows."""

import torch
from torch import Tensor

from trajsim._util.trees import map_tensors, tensors_in, where_rows
from trajsim._util.vectors import norm
from trajsim.datatypes.robot import Robot
from trajsim.datatypes.state import NOBODY, State
from trajsim.datatypes.timeline import AGE, AGENT
from trajsim.engine.engine import OUT_OF_SIGHT, Engine, TrafficStep

FIRST_ROBOT_ID = NOBODY + 1


class MultiRobotEngine(Engine):
    """An Engine for R robots that share one scene.

    Row r runs episode r, and all start at one frame. The last R slots are the robots.
    """

    def move_traffic(self, state: State, robot: Robot) -> TrafficStep:
        """The same recorded agents in every row. Each heeds the robot that affects it most."""
        robots, here = len(state.step), self._present(state)
        recorded = state._replace(trail=state.trail[..., :-robots], tags=state.tags[..., :-robots])
        moved = super().move_traffic(recorded, robot)
        if not self.replays:
            away = robot._replace(position=robot.position + OUT_OF_SIGHT)
            calm = super().move_traffic(recorded, away)
            moved = where_rows(here, moved, calm)
            pairs = zip(*(tensors_in(each, []) for each in (moved, calm)), strict=True)
            row = sum((ours - theirs).abs().sum(1) for ours, theirs in pairs).argmax(0)  # type: ignore[union-attr]
            moved = map_tensors(lambda each: each.gather(0, row.expand_as(each)), moved)
        own = state.tags[:, :, -robots:].clone()
        own[:, AGE] += own[:, AGE] >= 0
        position = torch.cat([moved.position, robot.position.T.expand(robots, -1, -1)], 2)
        return TrafficStep(position, torch.cat([moved.tags, own], 2), moved.memory)

    def traffic_key(self, state: State) -> Tensor:
        return self.key(state)[:1].expand_as(state.seed)

    def leave(self, state: State, ended: Tensor) -> State:
        """Take the robots marked (R,) out of the others' traffic."""
        recorded, own = state.tags.split([state.tags.shape[2] - len(ended), len(ended)], 2)
        return state._replace(tags=torch.cat([recorded, torch.where(ended, self.empty, own)], 2))

    def _present(self, state: State) -> Tensor:
        """(R,) the robots that are still in the scene, as the others see it."""
        robots = len(state.step)
        return (state.tags[:, AGE, -robots:] >= 0).any(0) | (robots == 1)

    def _answers_for(self, state: State) -> Tensor:
        """Those to whom this robot is the nearest."""
        robots = len(state.step)
        distance = norm(state.trail[:, -1, :, :-robots].mT - state.robot.position[:, None])
        distance = distance.masked_fill(~self._present(state)[:, None], torch.inf)
        return super()._answers_for(state)[:, :-robots] & (distance == distance.amin(0))

    def _first_tags(self, episode: Tensor, frame: Tensor) -> Tensor:
        # They count as long present, so that none is excused as a newcomer.
        settings, robots = self.settings, len(episode)
        steps = (
            len(self.trail_offsets)
            + settings.latency
            + settings.steps(settings.contact.newcomer_time)
        )
        own = torch.stack(
            [torch.full_like(episode, steps), FIRST_ROBOT_ID + episode, self.episodes.kind]
        )
        itself = torch.eye(robots, dtype=torch.bool, device=self.device)[:, None]
        return torch.cat(
            [self._tags(episode, frame), torch.where(itself, self.empty, own.int())], 2
        )

    def _past(self, frame: Tensor, robot: Robot, offsets: Tensor) -> tuple[Tensor, Tensor]:
        path, others = super()._past(frame, robot, offsets)
        return path, torch.cat([others, path.permute(1, 2, 0).expand(len(path), -1, -1, -1)], 3)

    def _bodies(self, frame: Tensor, robot: Robot) -> Tensor:
        own, heading = self.settings.robot, robot.heading
        halves = [torch.full_like(heading, (side or 0) / 2) for side in (own.length, own.width)]
        robots = torch.stack([*halves, heading]).expand(len(heading), -1, -1)
        return torch.cat([super()._bodies(frame, robot), robots], 2)

    def _tags(self, episode: Tensor, frame: Tensor) -> Tensor:
        tags = self.timeline.tags[frame]
        return torch.where(torch.isin(tags[:, AGENT, None], self.episodes.hidden), self.empty, tags)
