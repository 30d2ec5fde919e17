"""Putting a user's robot in place of a scenario's."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import torch
from gymnasium import spaces

from trajsim._util.errors import InputError
from trajsim._util.trees import map_tensors
from trajsim.config import registry
from trajsim.config.settings import Settings
from trajsim.datatypes.robot import Robot
from trajsim.interfaces.dynamics import Dynamics


def with_robot(settings: Settings, given: Any) -> Settings:
    """The settings with the robot that the option `robot` names, once that has been checked."""
    if given is None:
        return settings
    robot = registry.part("robot", given, Dynamics, {})  # type: ignore[type-abstract]
    _check(robot, settings, f"the robot {registry.label(given)}")
    # Classes that are as agile as the scenario's robot stay so.
    classes = {name: settings.agility(name) for name in settings.classes}
    return replace(settings, robot=robot, reactions=replace(settings.reactions, classes=classes))


def _check(robot: Dynamics, settings: Settings, name: str) -> None:
    for limit in ("max_speed", "acceleration"):
        value: Any = getattr(robot, limit, None)
        if not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise InputError(f"{name} needs a positive `{limit}`")
    if robot.dimensions != (dimensions := settings.robot.dimensions):
        raise InputError(
            f"{name} has {robot.dimensions} dimensions; {settings.name} has {dimensions}"
        )
    space = robot.action_space
    if not (isinstance(space, spaces.Box) and len(space.shape) == 1 and space.is_bounded()):
        raise InputError(f"{name} needs an `action_space` that is a finite Box with one axis")
    ones = torch.ones(5, dimensions)
    start = robot.start(0 * ones, ones, ones)
    action = torch.tensor(space.high, dtype=torch.float32).expand(5, -1)
    expected = Robot(
        ones, ones, ones[:, 0], torch.ones(5, robot.extra_size) if robot.extra_size else None
    )
    for method, given in (("start", start), ("step", robot.step(start, action, settings.dt))):
        if not isinstance(given, Robot) or _layout(given) != _layout(expected):
            raise InputError(
                f"`{method}` of {name} gave {_layout(given)} for 5 robots, not {_layout(expected)}"
            )


def _layout(robot: Any) -> Any:
    return map_tensors(lambda tensor: f"{tuple(tensor.shape)} {tensor.dtype}", robot)
