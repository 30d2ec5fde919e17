"""The lines that trajsim and a `cmd:` planner exchange. docs/protocol.md specifies them."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import shapely

from trajsim.datatypes.arrays import Array
from trajsim.interfaces import debug
from trajsim.interfaces.snapshot import Snapshot

VERSION = 1
EXTRAS = ("history", "forecast", "lidar", "walls")  # sent only to a planner that asks
LAST_WORDS = ("action", "velocity", "error")  # of an answer


class ProtocolError(RuntimeError):
    """A planner in another process crashed, hung or broke the protocol. It fails one episode."""


def greeting(now: Snapshot, parameters: Mapping[str, Any]) -> Iterator[str]:
    """What a process is told once."""
    robot, space = now.limits, now.limits.action_space
    yield f"trajsim {VERSION}"
    yield _line("dimensions", robot.dimensions)
    yield _line("dt", now.dt)
    yield _line("radius", now.radius)
    yield _line("limits", robot.min_speed, robot.max_speed, robot.acceleration)
    yield _line("action_low", space.low)
    yield _line("action_high", space.high)
    for name, value in parameters.items():
        is_plain = isinstance(value, str) and value.isprintable()
        yield f"set {name} {value if is_plain else json.dumps(value)}"
    yield "start"


def beginning(now: Snapshot, extras: Collection[str]) -> Iterator[str]:
    """What it is told before an episode's first step."""
    yield f"episode {' '.join(str(now.episode).split())}"
    if "walls" in extras:
        parts = shapely.get_parts(shapely.orient_polygons(now.free_space))
        for ring in shapely.get_rings(parts):
            yield _line("wall", shapely.get_coordinates(ring))


def question(now: Snapshot, extras: Collection[str]) -> Iterator[str]:
    """One step's observation."""
    others, made = now.others, now.forecast
    yield _line("time", now.time, now.time_left)
    yield _line("robot", now.position, now.velocity, now.heading)
    yield _line("route", now.route)
    yield _line("route_velocity", now.route_velocity)
    for name, values in (("extra", now.extra), ("wind", now.wind)):
        if values is not None and len(values):
            yield _line(name, values)
    if "lidar" in extras and now.lidar is not None:
        yield _line("lidar", now.lidar)
    if made is not None and "forecast" in extras:
        yield _line("forecast_time", made.time)
    for each, id in enumerate(others.id.tolist()):
        head = f"other {id} {'_'.join(str(others.kind[each]).split())}"
        yield _line(head, others.radius[each], others.position[each], others.velocity[each])
        if others.heading is not None and others.size is not None:
            yield _line(f"box {id}", others.heading[each], others.size[each])
        if "history" in extras:
            since = np.flatnonzero([True, *np.isnan(others.history[each, :, 0])])[-1]
            yield _line(f"history {id}", others.history[each, since:])
        if made is not None and "forecast" in extras:
            for future, weight in enumerate(made.own_weight[:, each]):
                yield _line(f"future {id}", weight, made.position[future, each])
                if made.radius is not None:
                    yield _line(f"region {id}", made.radius[future, each])
    yield "act"


def heed(lines: list[str], now: Snapshot) -> tuple[Array, list[Array]]:
    """Carry out an answer's drawings and logs. Gives its action, and any plans."""
    plans, dimensions = list[Array](), now.limits.dimensions
    for line in lines:
        word, *rest = line.split() or [""]
        if word == "error":
            raise ProtocolError(line.strip())
        try:
            match word, rest:
                case "action", _:
                    return _numbers(rest).reshape(now.limits.action_space.shape), plans
                case "velocity", _:
                    return now.steer(_numbers(rest).reshape(dimensions)), plans
                case "plan", _:
                    plans.append(_numbers(rest).reshape(-1, dimensions))
                case "log", [name, value] if name != "row":
                    debug.log(row=None, **{name: float(value)})
                case "path" | "points", [colour, *numbers]:
                    getattr(debug, word)(_numbers(numbers).reshape(-1, 2), colour)
                case "disc", [colour, x, y, radius]:
                    debug.disc(_numbers([x, y]), float(radius), colour)
                case "text", [colour, x, y, *words]:
                    debug.text(" ".join(words), _numbers([x, y]), colour)
                case "", _:
                    pass
                case _:
                    raise ValueError("it is not in the protocol; print to standard error instead")
        except ValueError as error:
            raise ProtocolError(f"the planner wrote {line.strip()[:80]!r}: {error}") from None
    raise AssertionError("an answer ends in one of the LAST_WORDS")


def _line(head: str, *values: Any) -> str:
    numbers = (number for value in values for number in np.ravel(value).tolist())
    return " ".join([head, *map(repr, numbers)])


def _numbers(words: list[str]) -> Array:
    return np.array(words, float)
