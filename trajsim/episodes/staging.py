"""Turning Scripts into a suite whose episodes each have their own traffic."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from trajsim._util import cache
from trajsim._util.errors import InputError, check_choice
from trajsim.config.settings import Settings
from trajsim.data.paths import arc_length, interpolate, respace
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Dataset
from trajsim.datatypes.layout import Layout
from trajsim.datatypes.recording import Recording
from trajsim.datatypes.route import route_table
from trajsim.datatypes.script import Script
from trajsim.datatypes.state import NOBODY
from trajsim.episodes.perturbations import MARK, Perturbation, PerturbedSuite
from trajsim.episodes.scripts import spelled_out
from trajsim.episodes.suite import Suite, time_limit
from trajsim.episodes.tags import UNKNOWN

PACE = 2 / 3  # of the robot's top speed, unless a script gives its own
LONGEST = 3000  # steps of a route
SPARE = 1.5  # times the time limit that the traffic lasts, so that `stress` can speed it up
FIRST_ID = 2**30  # of the scripted agents, apart from any recorded one's
MOST_CELLS = 30_000_000  # in the distance grids of all the open grounds
UNCHANGED = Perturbation(0.0, 1.0, 0.0, 0.0, 1.0)


def staged(
    settings: Settings, scripts: Sequence[Script], dataset: Dataset, split: str
) -> PerturbedSuite:
    """The suite of these Scripts. Its tags are still unknown."""
    flying = settings.robot.dimensions == 3
    is_open = not flying and scripts[0].recording is None
    if not flying and any((script.recording is None) != is_open for script in scripts):
        raise InputError("either every episode of a suite names a `recording`, or none does")
    episodes = spelled_out(scripts)
    stretch = {script.name: number for number, script in enumerate(scripts)}
    suites, recordings, grounds = [], [], dict[str, tuple[int, Layout]]()
    for id, script in episodes:
        try:
            suite = _episode(settings, id, script, stretch[script.name])
            traffic = _traffic(settings, script, suite, _source(script, dataset, split))
            if is_open:
                ground = _open_ground(settings, script)
                layout, _ = grounds.setdefault(ground.free.wkb_hex, (len(grounds), ground))
                traffic = replace(traffic, layout=layout)
            elif script.walls:
                raise InputError("walls are for open ground")
        except InputError as error:
            raise InputError(f"episode {id}: {error}") from None
        suites.append(suite)
        recordings.append(traffic)
    layouts = [ground for _, ground in grounds.values()]
    if layouts:
        left, bottom, right, top = shapely.total_bounds([each.free for each in layouts])
        if len(layouts) * (right - left) * (top - bottom) / settings.map.cell**2 > MOST_CELLS:
            raise InputError("these episodes have too many different walls, or lie too far apart")
    whole = replace(Suite.join(suites), recording=np.arange(len(suites)))
    return PerturbedSuite(whole, recordings, [UNCHANGED] * len(suites), layouts)


def usual_kind(settings: Settings) -> str:
    """The class that is most like the robot in speed."""
    solid = [name for name, radius in settings.classes.items() if radius]
    return min(solid, key=lambda k: abs(settings.agility(k).max_speed - settings.robot.max_speed))


def _episode(settings: Settings, id: str, script: Any, stretch: int) -> Suite:
    robot, rules = settings.robot, settings.route
    corners = _points(settings, [script.start, *script.via, script.goal])
    along, speed = arc_length(corners), script.speed or PACE * robot.max_speed
    first = speed if script.start_speed is None else script.start_speed
    if max(speed, first) > robot.max_speed:
        raise InputError(f"the robot goes no faster than {robot.max_speed:g} m/s")
    if np.diff(along).min() < 1e-3:
        raise InputError("the start, the waypoints and the goal must each differ from the last")
    duration = math.ceil(along[-1] / speed / settings.dt)
    if not 2 <= duration <= LONGEST:
        raise InputError(f"its route takes {duration:,} steps, and must take 2 to {LONGEST:,}")
    is_gated = rules.waypoint_height is not None
    waypoints = corners[1:] if is_gated else respace(corners, rules.waypoint_radius)[1:]
    east, north = (corners[-1] - corners[-2])[:2]
    heading = math.atan2(north, east) if rules.goal_angle else None
    columns = {
        "recording": 0,
        "start": _lead(settings),
        "stretch": stretch,
        "replaces": False,
        "hidden": NOBODY,
        "kind": list(settings.classes).index(usual_kind(settings)),
        "duration": duration,
        # It is never quite 0, since it also says which way the robot faces.
        "velocity": np.float32((corners[1] - corners[0]) / along[1] * max(first, 1e-3)),
        "route": np.float32(route_table(corners[0], waypoints, heading)),
        "recorded": np.float32(
            interpolate(np.linspace(0, along[-1], duration + 1), along, corners)
        ),
        "tags": [UNKNOWN] * 3,
    }
    return Suite([id], **{name: np.array([value]) for name, value in columns.items()})


def _lead(settings: Settings) -> int:
    """The steps of traffic before an episode begins."""
    history = settings.forecast.observed * settings.stride
    return 2 * history + settings.steps(settings.contact.newcomer_time)


def _source(script: Script, dataset: Dataset, split: str) -> Recording | None:
    if script.recording is None:
        if script.at is not None:
            raise InputError("`at` needs the `recording` that it is a second of")
        return None
    known = {recording.name: recording for recording in dataset.split(split)}
    if script.recording not in known:
        raise InputError(
            f"the {split} split of {dataset.name} has no recording {script.recording!r}; it has "
            + ", ".join([*known][:8] + ["..."] * (len(known) > 8))
        )
    return known[script.recording]


def _traffic(settings: Settings, script: Any, suite: Suite, source: Recording | None) -> Recording:
    lead, dt, parts = _lead(settings), settings.dt, []
    tail = settings.forecast.future * settings.stride
    steps = np.arange(lead + math.ceil(SPARE * time_limit(settings, suite.duration)[0]) + tail)
    wind = np.zeros(settings.wind)
    if source is not None and script.at is not None:
        now = settings.steps(script.at)
        if not source.step.min() <= now <= source.step.max():
            span = f"{source.step.min() * dt:g} to {source.step.max() * dt:g}"
            raise InputError(f"this split has seconds {span} of {source.name}, not {script.at:g}")
        wind = source.context[np.abs(source.step - now).argmin()]
        moved = replace(source, step=source.step - (now - lead))
        parts.append(moved.select((moved.step >= 0) & (moved.step < len(steps))))
    for number, actor in enumerate(script.others):
        check_choice("kind", actor.kind, settings.classes)
        position, kind = _track(settings, actor, (steps - lead) * dt), actor.kind
        rows = steps, np.full(len(steps), FIRST_ID + number), position
        winds = np.tile(wind, (len(steps), 1))
        parts.append(Recording.from_rows("", dt, *rows, list(settings.classes).index(kind), winds))
    if not sum(map(len, parts)):
        raise InputError("it has nobody to meet; add `others`, or a `recording` and its `at`")
    whole = Recording.concatenate(parts)
    mark = cache.fingerprint(suite.ids, *whole.arrays().values())[:8]
    name = f"{source.name if source else 'scripted'}{MARK}{mark}"
    return replace(whole, name=name, layout=source.layout if source else 0)


def _track(settings: Settings, actor: Any, seconds: Array) -> Array:
    """(T, D) where an Actor is at these times."""
    path = _points(settings, actor.path)
    legs = np.linalg.norm(np.diff(path, axis=0), axis=1)
    if np.ndim(actor.speed) and len(actor.speed) != len(legs):
        raise InputError(f"a path of {len(legs)} legs needs one speed, or as many")
    times = actor.wait + np.append(0, np.cumsum(legs / actor.speed))
    track = interpolate(seconds, times, path)
    if len(legs) and legs[0] and not actor.wait:
        track += np.outer(seconds.clip(max=0), (path[1] - path[0]) / times[1])
    return track


def _open_ground(settings: Settings, script: Any) -> Layout:
    """A box round the route, with room to swerve, less the walls."""
    room = max(settings.robot.max_speed * settings.planning.horizon / 2, 4 * settings.robot_reach)
    route = _points(settings, [script.start, *script.via, script.goal])
    # Rounded, so that the episodes of a sweep share one.
    low, high = np.floor(route.min(0) / room - 1) * room, np.ceil(route.max(0) / room + 1) * room
    walls = [shapely.make_valid(shapely.Polygon(_points(settings, each))) for each in script.walls]
    obstacles = shapely.union_all(walls)
    # Bounds are for the robot's centre; a box is checked by its outline.
    margin = 0 if settings.robot.length else settings.contact.robot_radius
    free = shapely.box(*low, *high) - obstacles.buffer(margin)
    return Layout(free, {"obstacles": obstacles} if walls else {})


def _points(settings: Settings, points: Sequence[Sequence[float]]) -> Array:
    dimensions = settings.robot.dimensions
    if any(len(point) != dimensions for point in points):
        raise InputError(f"each point here is {dimensions} numbers")
    if np.abs(array := np.array(points, float)).max() > 1e6:
        raise InputError("points are in metres, within 1,000 km of the origin")
    return array
