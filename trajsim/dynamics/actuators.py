"""Actuators that follow a robot's actions late."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor

from trajsim.datatypes.arrays import Array
from trajsim.datatypes.robot import Command, Robot
from trajsim.interfaces.dynamics import Dynamics

_TAKEN_OVER = (
    *("max_speed", "min_speed", "acceleration", "dimensions", "compiles"),
    *("length", "width", "radius", "lag", "delay", "noise"),
)


@dataclass
class Actuated(Dynamics):
    """A robot with its `lag` and `delay`, at a step of `dt`.

    Its extra state is the robot's own, then the action that is in effect (A), then those that are
    waiting, the oldest first (A each).
    """

    wrapped: Dynamics
    dt: float

    def __post_init__(self) -> None:
        vars(self).update({name: getattr(self.wrapped, name) for name in _TAKEN_OVER})
        self.waiting = math.ceil(self.delay / self.dt - 1e-6)
        self.actions = self.action_space.shape[0]
        self.extra_size = self.wrapped.extra_size + (1 + self.waiting) * self.actions

    def __getattr__(self, name: str) -> Any:
        """The limits that only some robots have, such as `climb`."""
        if name == "wrapped" or name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.wrapped, name)

    @property
    def action_space(self) -> spaces.Box:
        return self.wrapped.action_space

    def start(self, position: Tensor, velocity: Tensor, to_goal: Tensor) -> Robot:
        robot = self.wrapped.start(position, velocity, to_goal)
        holding = position.new_zeros(*robot.heading.shape, self.actions)
        if self.wrapped.steers:  # as though it had been going on like this
            speed = robot.velocity[..., :2].norm(dim=-1)
            climb = robot.velocity[..., 2] if self.dimensions == 3 else 0 * speed
            holding = self.wrapped.steer(robot, Command(robot.heading, speed, climb), self.dt)
        return _packed(robot, [holding] * (1 + self.waiting))

    def step(self, robot: Robot, action: Tensor, dt: float) -> Robot:
        inner, (in_effect, *waiting) = self._unpacked(robot)
        due, *waiting = *waiting, action
        in_effect = self._following(in_effect, due)
        return _packed(self.wrapped.step(inner, in_effect, dt), [in_effect, *waiting])

    def steer(self, robot: Robot, command: Command, dt: float) -> Tensor:
        """From where the waiting actions will have taken it, and more gently for its lag."""
        inner, (in_effect, *waiting) = self._unpacked(robot)
        for due in waiting:
            in_effect = self._following(in_effect, due)
            inner = self.wrapped.step(inner, in_effect, dt)
        return self.wrapped.steer(inner, command, dt + 2 * self.lag)

    @property
    def steers(self) -> bool:
        return self.wrapped.steers

    def mirror(self, action: Array) -> Array | None:
        return self.wrapped.mirror(action)

    def _following(self, in_effect: Tensor, due: Tensor) -> Tensor:
        return torch.lerp(due, in_effect, math.exp(-self.dt / self.lag)) if self.lag else due

    def _unpacked(self, robot: Robot) -> tuple[Robot, tuple[Tensor, ...]]:
        assert robot.extra is not None
        own = self.wrapped.extra_size
        extra = robot.extra[..., :own] if own else None
        actions = robot.extra[..., own:].split(self.actions, -1)
        return Robot(robot.position, robot.velocity, robot.heading, extra), actions


def bare(robot: Dynamics) -> Dynamics:
    """The robot without its actuators."""
    return robot.wrapped if isinstance(robot, Actuated) else robot


def _packed(robot: Robot, actions: list[Tensor]) -> Robot:
    parts = actions if robot.extra is None else [robot.extra, *actions]
    return Robot(robot.position, robot.velocity, robot.heading, torch.cat(parts, -1))
