"""Traffic that keeps to its recorded paths, gives way to the robot, and then rejoins.

An agent is at the point of its path that it reached `lag` steps ago, plus an offset over the
ground. Both are exactly zero until it meets the robot, or another who has made way, and again some
time after. Lengths here are in metres and times in steps.
"""

from collections.abc import Mapping
from dataclasses import asdict, astuple
from typing import NamedTuple

import torch
from torch import Tensor

from trajsim._util.trees import replaced
from trajsim._util.vectors import norm, vector
from trajsim.config.settings import Settings
from trajsim.datatypes.robot import STOPPED
from trajsim.interfaces.traffic import Traffic
from trajsim.traffic.crowding import Walk, keep_clear
from trajsim.traffic.fitted import Fitted, by_class, closest_approach, length

BLIND_SPOT = 0.5  # nobody heeds a robot within 60° of their rear; this is the cosine
CATCHING_UP = 0.2  # at most this much faster than recorded
SOONEST = 3  # steps: room that is needed sooner is made as if there were this long


class Detour(NamedTuple):
    """How far each agent is from its recording: the model's memory, (B, S) each."""

    lag: Tensor
    x: Tensor
    y: Tensor
    hurry: Tensor  # lag made up in a step: -1 is a standstill
    dx: Tensor
    dy: Tensor


class Manner(NamedTuple):
    """The fields of the settings' `Yielding`, for each agent."""

    anticipation: Tensor
    room: Tensor
    headway: Tensor
    eagerness: Tensor
    braking: Tensor
    lean: Tensor
    rejoining: Tensor
    variety: Tensor
    heedless: Tensor


class Wish(NamedTuple):
    """What each agent wants to do about the robot, (B, S) each."""

    x: Tensor  # the change to its recorded move
    y: Tensor
    calm: Tensor  # from 0 to 1: how free it feels to return to its path


class Reactive(Fitted):
    """Traffic that keeps to its recorded paths, but slows down and steps aside for the robot."""

    memory_size = len(Detour._fields)
    keeps_to_recording = True

    @staticmethod
    def bounds(settings: Settings) -> dict[str, tuple[float, float]]:
        horizon, space = settings.planning.horizon, settings.contact.personal_space
        ends = {"anticipation": (0.1 * horizon, 1.5 * horizon), "room": (0.0, 2 * space)}
        ends |= {"headway": (0.0, 0.2 * horizon), "eagerness": (0.3, 3.0), "braking": (0.0, 1.5)}
        ends |= {"lean": (-0.5, 1.0), "rejoining": (0.02, 1.0)}
        # People differ, even where a fit would gain a little by making them all alike.
        return ends | {"variety": (0.2, 0.6), "heedless": (0.02, 0.3)}

    def usual(self, settings: Settings, name: str) -> Mapping[str, float]:
        return asdict(settings.yielding(name))

    def start(self, settings: Settings, device: torch.device) -> None:
        super().start(settings, device)
        limits = torch.tensor([astuple(settings.agility(name)) for name in settings.classes])
        limits *= torch.tensor([settings.dt**2, settings.dt, settings.dt, 1, 1])
        radii = torch.tensor(list(settings.classes.values()))
        self.limits = torch.cat([limits, radii[:, None]], 1).T.contiguous().to(device)

    def step(self, traffic: Traffic) -> tuple[Tensor, Tensor]:
        memory = traffic.memory.unbind(2)
        old, more = Detour(*memory[: len(Detour._fields)]), memory[len(Detour._fields) :]
        lag = (old.lag - old.hurry).clamp(min=0)
        back = lag.long()
        later, earlier = (traffic.recorded(steps).unbind(2) for steps in (back, back + 1))
        x, y, *z = (torch.lerp(a, b, lag - back) for a, b in zip(later, earlier, strict=True))
        now = replaced(old, lag=lag, x=old.x + old.dx, y=old.y + old.dy)
        *limits, radius = by_class(self.limits, traffic.kind)
        move = [a - b for a, b in zip(later, earlier, strict=True)]
        walk = Walk([x + now.x, y + now.y, *z], move, radius * (traffic.age >= 0))
        manner = Manner(*self.traits_of(traffic))
        wish = self.wish(traffic, walk, manner)
        if self.candidates is None:  # it is fitted to pairs who are alone
            change = now.dx + now.hurry * move[0], now.dy + now.hurry * move[1]
            x, y = keep_clear(traffic, walk, change, (wish.x, wish.y))
            wish = Wish(x, y, wish.calm)
        detour = _react(now, move, wish, manner, limits)
        return vector(walk.position), vector([*detour, *more])

    def wish(self, traffic: Traffic, walk: Walk, manner: Manner) -> Wish:
        """The change of move that would clear the robot in time, if both went straight."""
        rules, dt = self.settings.contact, self.settings.dt
        # One draw says how early an agent yields, if at all; another, how much room it wants.
        early, wide = traffic.draw(2).unbind(2)
        ahead = manner.anticipation / dt * (manner.variety * (2 * early - 1)).exp()
        room = manner.room + manner.headway * norm(traffic.robot.velocity)[:, None]
        room = room * (manner.variety * (2 * wide - 1)).exp() + self.settings.robot_reach
        meeting = meet(traffic, walk, ahead)
        heeds = meeting.heeds & (early >= manner.heedless)
        room = room + walk.radius
        clear = torch.where(heeds, length(meeting.x, meeting.y) - room, rules.personal_space)

        # Dead ahead there is no nearer side, so each class leans one way, by habit the right.
        lean = manner.lean * room / length(meeting.dx, meeting.dy)
        side_x, side_y = meeting.x + lean * meeting.dy, meeting.y - lean * meeting.dx
        time = meeting.when.clamp(min=SOONEST)
        size = manner.eagerness * (-clear).clamp(min=0) / (time * length(side_x, side_y))
        return Wish(side_x * size, side_y * size, (clear / rules.personal_space).clamp(0, 1))


class Meeting(NamedTuple):
    """Each agent's closest approach to the robot, if both go straight; (B, S) each."""

    when: Tensor
    x: Tensor  # its offset from the robot then
    y: Tensor
    dx: Tensor  # by which that offset changes in a step
    dy: Tensor
    heeds: Tensor  # bool: it is solid, the robot is not behind it, and they are level


def meet(traffic: Traffic, walk: Walk, ahead: Tensor | float) -> Meeting:
    """The Meetings within `ahead` steps."""
    robot, height, dt = traffic.robot, traffic.settings.contact.height, traffic.settings.dt
    x, y, *z = (p - robot.position[:, axis, None] for axis, p in enumerate(walk.position))
    dx, dy, *dz = (m - robot.velocity[:, axis, None] * dt for axis, m in enumerate(walk.move))
    when, *miss = closest_approach(x, y, dx, dy, ahead)
    speed = length(*walk.move[:2])
    behind = x * walk.move[0] + y * walk.move[1] > BLIND_SPOT * length(x, y) * speed
    heeds = (walk.radius > 0) & ~(behind & (speed > STOPPED * dt))
    if height is not None:
        heeds = heeds & ((z[0] + when * dz[0]).abs().minimum(z[0].abs()) < 1.5 * height)
    return Meeting(when, miss[0], miss[1], dx, dy, heeds)


def _react(
    now: Detour,
    move: list[Tensor],
    wish: Wish,
    manner: Manner,
    limits: list[Tensor],
) -> Detour:
    """The next step's change of pace and of offset, as near to the wish as the class allows."""
    push, top, sidestep, steering, slowest = limits
    speed, gentle = length(*move[:2]), push * manner.rejoining
    ahead_x, ahead_y = move[0] / speed, move[1] / speed

    # What would take it backwards it does by slowing down, and the rest by leaving its path.
    back = (wish.x * ahead_x + wish.y * ahead_y).clamp(max=0)
    spare = (top / speed - 1).clamp(0, CATCHING_UP)
    catch_up = _closing(now.lag, gentle / speed).minimum(spare)
    hurry = (manner.braking * back / speed + wish.calm * catch_up).maximum(slowest - 1)
    astray = length(now.x, now.y)
    rejoin = wish.calm * (_closing(astray, gentle) / astray)
    dx = wish.x - back * ahead_x - rejoin * now.x
    dy = wish.y - back * ahead_y - rejoin * now.y
    allowed = (sidestep.minimum(steering * speed * (1 + hurry)) / length(dx, dy)).clamp(max=1)
    dx, dy = dx * allowed, dy * allowed

    change = length(dx - now.dx, dy - now.dy) + (hurry - now.hurry).abs() * speed
    share = (push / change).clamp(max=1)
    return replaced(
        now,
        hurry=torch.lerp(now.hurry, hurry, share),
        dx=torch.lerp(now.dx, dx, share),
        dy=torch.lerp(now.dy, dy, share),
    )


def _closing(distance: Tensor, push: Tensor) -> Tensor:
    """The move that covers a distance in time to stop gently, and exactly, at its end."""
    return (0.5 * push * distance).sqrt().minimum(distance)
