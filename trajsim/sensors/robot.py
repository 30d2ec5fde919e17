"""The observation block `robot`."""

import torch
from torch import Tensor

from trajsim.datatypes.arrays import Array
from trajsim.datatypes.observation import Observation
from trajsim.datatypes.route import follow, remaining
from trajsim.interfaces.observation_block import RobotFrame
from trajsim.sensors.scaled import ScaledBlock


class RobotBlock(ScaledBlock):
    """The robot's velocity, the one that follows the route, the goal, and the time to spare.

    The wind follows in the air, and then any extra state of the robot's Dynamics as it is.
    """

    name = "robot"

    def signs(self, vector: list[int]) -> list[int]:
        wind, extra = vector[: self.settings.wind], [1] * self.settings.robot.extra_size
        return vector * 3 + [1] * 3 + wind + extra

    def mirror(self, values: Array) -> Array | None:
        return None if self.settings.robot.extra_size else super().mirror(values)

    def observe(self, observation: Observation, frame: RobotFrame) -> Tensor:
        settings, robot, target = self.settings, observation.robot, observation.target
        arrows = torch.stack([robot.velocity, observation.route.goal - robot.position], 1)
        velocity, goal = frame.vectors(arrows).unbind(1)
        command = follow(settings.route, target, robot, observation.pace)
        turn = command.course - robot.heading
        wanted = [command.speed * turn.cos(), command.speed * turn.sin(), command.climb]
        needed = remaining(target, robot.position) / settings.robot.max_speed
        seconds = torch.stack([needed, observation.time_left, observation.time_left - needed], 1)
        parts = [
            velocity * self.per_speed,
            torch.stack(wanted[: settings.robot.dimensions], 1) * self.per_speed,
            goal * self.per_metre,
            seconds / (2 * settings.planning.horizon),
        ]
        if settings.wind:
            parts.append(frame.vectors(observation.wind[:, None])[:, 0] / settings.robot.max_speed)
        return torch.cat(parts if robot.extra is None else [*parts, robot.extra], 1)
