"""Putting a user's robot in place of a scenario's."""

import math
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import torch
from gymnasium import spaces

from trajsim._util import cache
from trajsim._util.errors import InputError, check_choice
from trajsim._util.trees import map_tensors
from trajsim._util.validation import parse
from trajsim.config import registry
from trajsim.config.options import OWN_CODE
from trajsim.config.settings import RobotTable, Settings
from trajsim.datatypes.robot import Command, Robot
from trajsim.dynamics.actuators import Actuated, bare
from trajsim.dynamics.described import describe
from trajsim.interfaces.dynamics import Dynamics

MOST_DELAY = 50  # steps


@dataclass(frozen=True)
class _Table:
    robot: RobotTable


def with_robot(settings: Settings, given: Any) -> Settings:
    """The settings with the robot that the option `robot` names, its body and its actuators."""
    robot = settings.robot if given is None else _robot(given, settings.robot)
    _check(
        robot,
        settings,
        "the robot" + ("" if isinstance(given, Mapping | None) else f" {registry.label(given)}"),
    )
    changes: dict[str, Any] = {}
    if radius := robot.width / 2 if robot.width else robot.radius:
        changes["contact"] = replace(settings.contact, robot_radius=radius)
    if robot != settings.robot:
        # Classes that are as agile as the scenario's robot stay so.
        classes = {name: settings.agility(name) for name in settings.classes}
        changes["reactions"] = replace(settings.reactions, classes=classes)
        described: Any = describe(robot)
        kind = getattr(described, "name", described.kind)
        changes["other_robot"] = f"{kind} {cache.fingerprint(described)[:8]}"
    if robot.lag or robot.delay:
        robot = Actuated(robot, settings.dt)
    return replace(settings, robot=robot, **changes)


def behaviour(robot: Dynamics, dt: float) -> str:
    """A fingerprint of a robot's body and of how it drives, whatever its actuators.

    It is taken from a short drive, since a user's code can depend on anything.
    """
    robot, ones = bare(robot), torch.ones(3, robot.dimensions, dtype=torch.float64)
    state, path = robot.start(0 * ones, ones * robot.max_speed / 4, ones), []
    for step in range(30):
        turn = ones.new_tensor([0.1, 1.0, -2.5]) * (1 + step // 10)
        command = Command(turn, robot.max_speed * turn.cos().abs(), turn)
        state = robot.step(state, robot.steer(state, command, dt), dt)
        path.append(state.position)
    body = robot.length, robot.width, robot.radius, robot.max_speed, robot.acceleration
    return cache.fingerprint(body, torch.stack(path).round(decimals=4).numpy())


def _robot(given: Any, own: Dynamics) -> Dynamics:
    """From a name, a TOML file, a dict of changes, or a user's Dynamics."""
    if isinstance(given, str | Path) and Path(given).suffix.lower() == ".toml":
        return _changed(_read(Path(given).expanduser()), own, given)
    if isinstance(given, Mapping):
        return _changed(dict(given), own, "robot")
    if isinstance(given, str) and ":" not in given and not given.endswith(".py"):
        check_choice("robot", given, [*registry.ROBOTS, "a .toml file", OWN_CODE])
        return _changed(_read(Path(__file__).with_name("robots.toml"))[given], own, given)
    return registry.part("robot", given, Dynamics, {})  # type: ignore[type-abstract]


def _changed(table: dict[str, Any], own: Dynamics, source: object) -> Dynamics:
    """A whole table if it has another `kind`; else changes to what it is `like`, or to `own`."""
    base: Any = _robot(table.pop("like"), own) if "like" in table else own
    if not registry.is_built_in(base):
        raise InputError(f"{source}: `like` takes a built-in robot; change your own in its class")
    if table.get("kind", base.kind) == base.kind:
        other_body = ("length", "width") if "radius" in table else ("radius",) * ("width" in table)
        table = asdict(base) | dict.fromkeys(other_body) | table
    return parse(_Table, {"robot": table}, source).robot


def _read(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: not a robot's TOML file: {error}") from None
    return table["robot"] if list(table) == ["robot"] else table  # as a scenario's file has it


def _check(robot: Dynamics, settings: Settings, name: str) -> None:
    for limit in ("max_speed", "acceleration"):
        value: Any = getattr(robot, limit, None)
        if not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise InputError(f"{name} needs a positive `{limit}`")
    if robot.dimensions != (dimensions := settings.robot.dimensions):
        raise InputError(
            f"{name} has {robot.dimensions} dimensions; {settings.name} has {dimensions}"
        )
    if (robot.length is None) != (robot.width is None) or (robot.width and robot.radius):
        raise InputError(f"{name} needs both a length and a width, or else a radius")
    if robot.min_speed >= robot.max_speed:
        raise InputError(f"{name} needs a min_speed under its max_speed")
    if not 0 <= robot.delay <= MOST_DELAY * settings.dt or robot.lag < 0 or robot.noise < 0:
        raise InputError(
            f"{name} needs a delay from 0 to {MOST_DELAY * settings.dt:g} s, "
            "and no negative lag or noise"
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
