"""Blind tricks: ways to follow a route without looking. Hard episodes are mined against them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from trajsim._util.vectors import vector
from trajsim.config.settings import Settings
from trajsim.datatypes.observation import Observation
from trajsim.datatypes.robot import Robot
from trajsim.datatypes.route import Waypoint, follow, remaining
from trajsim.datatypes.terrain import Terrain

STOP, CREEP, PACE, BRISK, FLAT_OUT = range(5)
SCHEDULES = {  # a speed, for this share of the spare time; and then another
    "pace": (PACE, 0.0, PACE),
    "flat out": (FLAT_OUT, 0.0, FLAT_OUT),
    "creep": (CREEP, 0.0, CREEP),
    "brisk": (BRISK, 0.0, BRISK),
    "short wait": (STOP, 0.45, FLAT_OUT),
    "long wait": (STOP, 0.95, FLAT_OUT),
    "dash and creep": (FLAT_OUT, 0.6, CREEP),
}
PLAIN = 3  # the family's first few, which keep to the route at one speed
SIDES = (0.5, 1.0, 2.0, 3.5)  # on the ground, in the room that it takes to pass someone
IN_THE_GATE = 0.85  # in the air, of a gate's size
TRIED = 3  # places on the way aside at which the map is looked up
HASTE = 1.08  # by which a robot that means to be just in time hurries
AIM = 0.2  # of a planning horizon at top speed: how far ahead it aims while off the route


class Trick(NamedTuple):
    """A blind way to drive. It keeps aside from the route wherever the map leaves room."""

    schedule: str = "pace"  # one of SCHEDULES
    left: float = 0.0  # metres
    up: float = 0.0

    def __str__(self) -> str:
        offsets = (self.left, "left", "right"), (self.up, "high", "low")
        words = [f"{abs(by):.3g} m {more if by > 0 else less}" for by, more, less in offsets if by]
        return ", ".join([self.schedule, *words])


class Progress(NamedTuple):
    """What a blind robot knows of its episode. The leading axes are (B,) or (B, M)."""

    layout: Tensor  # (B,)
    target: Waypoint
    robot: Robot
    length: Tensor  # metres of the whole route
    pace: Tensor  # m/s
    seconds: Tensor  # so far
    time_limit: Tensor  # seconds

    @classmethod
    def of(cls, seen: Observation) -> Self:
        """The part of an Observation that holds no traffic."""
        seconds = seen.step * seen.settings.dt
        known = seen.layout, seen.target, seen.robot, seen.route_length, seen.pace
        return cls(*known, seconds, seconds + seen.time_left)


def family(settings: Settings) -> list[Trick]:
    """Every schedule at each of nine offsets from the route."""
    route, contact = settings.route, settings.contact
    if contact.height:
        side = IN_THE_GATE * route.waypoint_radius
        height = IN_THE_GATE * (route.waypoint_height or contact.height)
        offsets = [(left, up) for left in (0, side, -side) for up in (0, height, -height)]
    else:
        room = 2 * contact.robot_radius + contact.personal_space
        offsets = [(0, 0), *((sign * each * room, 0) for each in SIDES for sign in (1, -1))]
    return [Trick(name, round(x, 3), round(z, 3)) for x, z in offsets for name in SCHEDULES]


class Tricks(NamedTuple):
    """Tricks as tensors (M,), which broadcast to the last axis of the robots that they drive.

    They can do more than a `Trick` says: veer at first, and change sides on the way.
    """

    first: Tensor  # a speed, from STOP to FLAT_OUT
    until: Tensor  # share of the spare time
    then: Tensor
    left: Tensor  # metres
    up: Tensor
    late_left: Tensor
    late_up: Tensor
    late: Tensor  # share of the time limit from which those two hold
    veer: Tensor  # radians off its course before that
    last_left: Tensor
    last_up: Tensor
    last: Tensor  # share of the time limit from which those two hold

    @classmethod
    def of(cls, tricks: Sequence[Trick], like: Tensor) -> Self:
        """These tricks, with the type and device of `like`."""
        rows = [
            (*SCHEDULES[name], *offset, *offset, 0.4, 0.0, *offset, 1.0) for name, *offset in tricks
        ]
        return cls(*like.new_tensor(rows).T)

    def varied(self, settings: Settings, rng: np.random.Generator) -> Self:
        """Each with about half of its numbers changed at random."""
        widest = family(settings)[-1]
        side, height = (abs(each) * (1.17 if widest.up else 1.7) for each in widest[1:])
        most = np.array(
            [FLAT_OUT, 1.2, FLAT_OUT, side, height, side, height, 0.8, 0.7, side, height, 1.0]
        )
        least = np.array(
            [STOP, 0, CREEP, -side, -height, -side, -height, 0.1, -0.7, -side, -height, 0.35]
        )
        numbers = torch.stack(self, 1).numpy()
        free = slice(None if height else self._fields.index("last_left"))
        shape, least, most = numbers[:, free].shape, least[free], most[free]
        change = rng.normal(0, 0.25, shape) * (rng.random(shape) < 0.5)
        numbers[:, free] = (numbers[:, free] + change * (most - least)).clip(least, most)
        return type(self)(*torch.from_numpy(numbers).T)

    def act(self, settings: Settings, terrain: Terrain, now: Progress) -> Tensor:
        """Each robot's action."""
        is_late = now.seconds > self.late * now.time_limit
        is_last = now.seconds > self.last * now.time_limit
        left = self.last_left.where(is_last, self.late_left.where(is_late, self.left))
        up = self.last_up.where(is_last, self.late_up.where(is_late, self.up))
        target = aside(settings, terrain, now, left, up)
        command = follow(settings.route, target, now.robot, self._speed(settings, now))
        command = command._replace(course=command.course + self.veer * ~is_late)
        return settings.robot.steer(now.robot, command, settings.dt)

    def _speed(self, settings: Settings, now: Progress) -> Tensor:
        robot, top = settings.robot, settings.robot.max_speed
        lost = (top - robot.min_speed) ** 2 / (2 * robot.acceleration * top)  # in setting off
        spare = (now.time_limit - HASTE * now.length / top - lost) * top / (top - robot.min_speed)
        level = torch.where(now.seconds < self.until * spare, self.first, self.then)
        time_left = (now.time_limit - now.seconds).clamp(min=settings.dt)
        creep = (HASTE * remaining(now.target, now.robot.position) / time_left).clamp(max=top)
        slow = creep * level.clamp(max=CREEP) + (now.pace - creep) * (level - CREEP).clamp(min=0)
        steady = now.pace + (top - now.pace) * (level - PACE) / (FLAT_OUT - PACE)
        return torch.where(level < PACE, slow, steady).clamp(min=robot.min_speed)


def aside(
    settings: Settings,
    terrain: Terrain,
    now: Progress,
    left: Tensor,
    up: Tensor,
    margin: Tensor | float = 0.0,
) -> Waypoint:
    """The waypoint, moved aside by so many metres, or by as much of that as the map allows.

    On the ground the robot comes back in time for the goal. It keeps `margin` metres more than
    usual from the bounds.
    """
    target, height = now.target, settings.contact.height
    east, north = target.direction.unbind(-1)
    if height:
        place, left = target.position, left * (target.to_goal > 0)
        shift = vector([-north * left, east * left, up * (target.to_goal > 0)])
    else:
        aim = AIM * settings.planning.horizon * settings.robot.max_speed
        offset = target.position - now.robot.position
        ahead = offset[..., 0] * east + offset[..., 1] * north
        back = (ahead - max(aim, settings.route.waypoint_radius)).clamp(min=0) * (left != 0)
        left = left.clamp(-back - target.to_goal, back + target.to_goal)
        place = target.position - target.direction * back[..., None]
        shift = vector([-north * left, east * left])
    usual = height / 8 if height else settings.map.cell + (settings.robot.width or 0.5) / 2
    share, is_free = torch.zeros_like(east), torch.ones_like(east, dtype=torch.bool)
    for tried in range(1, TRIED + 1):
        point = (place + shift * (tried / TRIED)).view(len(east), -1, place.shape[-1])
        is_free = is_free & (terrain.clearance(now.layout, point).view_as(east) > usual + margin)
        share = share + is_free
    return target._replace(position=place + shift * (share / TRIED)[..., None])
