"""Traffic that keeps to its recorded paths, gives way to the robot, and then rejoins.

An agent is at the point of its path that it reached `lag` steps ago, plus an offset over the
ground. Both are exactly zero until it meets the robot, and again some time after. Lengths here are
in metres and times in steps.
"""

from dataclasses import astuple
from typing import NamedTuple

import torch
from torch import Tensor

from trajsim._util.trees import replaced
from trajsim._util.vectors import vector
from trajsim.config.settings import Settings
from trajsim.datatypes.robot import STOPPED, Robot
from trajsim.interfaces.traffic import Traffic, TrafficModel

BLIND_SPOT = 0.5  # nobody heeds a robot within 60° of their rear; this is the cosine
EAGERNESS = 1.5  # times the least change of velocity that would make room just in time
CATCHING_UP = 0.2  # at most this much faster than recorded
_TINY = 1e-9


class Detour(NamedTuple):
    """How far each agent is from its recording: the model's memory, (B, S) each."""

    lag: Tensor
    x: Tensor
    y: Tensor
    hurry: Tensor  # lag made up in a step: -1 is a standstill
    dx: Tensor
    dy: Tensor


class Reactive(TrafficModel):
    """Traffic that keeps to its recorded paths, but slows down and steps aside for the robot."""

    memory_size = len(Detour._fields)
    keeps_to_recording = True

    def start(self, settings: Settings, device: torch.device) -> None:
        self.settings, dt = settings, settings.dt
        self.ahead = (settings.reactions.anticipation or 0.6 * settings.planning.horizon) / dt
        limits = torch.tensor([astuple(settings.agility(name)) for name in settings.classes])
        limits *= torch.tensor([dt * dt, dt, dt, 1, 1])
        radii = torch.tensor(list(settings.classes.values()))
        self.limits = torch.cat([limits, radii[:, None]], 1).T.contiguous().to(device)

    def step(self, traffic: Traffic) -> tuple[Tensor, Tensor]:
        old = Detour(*traffic.memory.unbind(2))
        lag = (old.lag - old.hurry).clamp(min=0)
        back = lag.long()
        later, earlier = (traffic.recorded(steps).unbind(2) for steps in (back, back + 1))
        x, y, *z = (torch.lerp(a, b, lag - back) for a, b in zip(later, earlier, strict=True))
        now = replaced(old, lag=lag, x=old.x + old.dx, y=old.y + old.dy)
        position = [x + now.x, y + now.y, *z]
        move = [a - b for a, b in zip(later, earlier, strict=True)]
        detour = self._react(now, position, move, traffic.robot, traffic.kind)
        return vector(position), vector(list(detour))

    def _react(
        self, now: Detour, position: list[Tensor], move: list[Tensor], robot: Robot, kind: Tensor
    ) -> Detour:
        """The next step's change of pace and of offset, as near to the wish as the class allows."""
        push, top, sidestep, steering, slowest, radius = (row[kind] for row in self.limits)
        speed = _length(*move[:2])
        ahead_x, ahead_y = move[0] / speed, move[1] / speed
        dodge_x, dodge_y, calm = self._dodge(position, move, speed, robot, radius)

        # What would take it backwards it does by slowing down, and the rest by leaving its path.
        braking = (dodge_x * ahead_x + dodge_y * ahead_y).clamp(max=0)
        spare = (top / speed - 1).clamp(0, CATCHING_UP)
        catch_up = _closing(now.lag, push / speed).minimum(spare)
        hurry = (braking / speed + calm * catch_up).maximum(slowest - 1)
        astray = _length(now.x, now.y)
        rejoin = calm * (_closing(astray, push) / astray)
        dx = dodge_x - braking * ahead_x - rejoin * now.x
        dy = dodge_y - braking * ahead_y - rejoin * now.y
        allowed = (sidestep.minimum(steering * speed * (1 + hurry)) / _length(dx, dy)).clamp(max=1)
        dx, dy = dx * allowed, dy * allowed

        change = _length(dx - now.dx, dy - now.dy) + (hurry - now.hurry).abs() * speed
        share = (push / change).clamp(max=1)
        return replaced(
            now,
            hurry=torch.lerp(now.hurry, hurry, share),
            dx=torch.lerp(now.dx, dx, share),
            dy=torch.lerp(now.dy, dy, share),
        )

    def _dodge(
        self,
        position: list[Tensor],
        move: list[Tensor],
        speed: Tensor,
        robot: Robot,
        radius: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The change of move that clears the robot if it goes straight; and 0 to 1, how far past
        clear the agent is already."""
        rules, dt = self.settings.contact, self.settings.dt
        x, y, *z = (p - robot.position[:, axis, None] for axis, p in enumerate(position))
        dx, dy, *dz = (m - robot.velocity[:, axis, None] * dt for axis, m in enumerate(move))
        closing, distance = _length(dx, dy), _length(x, y)
        when = ((x * dx + y * dy) / (-closing * closing)).clamp(0, self.ahead)
        miss_x, miss_y = x + when * dx, y + when * dy
        room = radius + (self.settings.robot_reach + rules.personal_space)
        behind = x * move[0] + y * move[1] > BLIND_SPOT * distance * speed
        heeds = (radius > 0) & ~(behind & (speed > STOPPED * dt))
        if rules.height is not None:
            heeds &= (z[0] + when * dz[0]).abs().minimum(z[0].abs()) < 1.5 * rules.height
        clear = torch.where(heeds, _length(miss_x, miss_y) - room, rules.personal_space)

        # Dead ahead there is no nearer side, so everyone leans a little to the right.
        lean = 0.05 * room / closing
        side_x, side_y = miss_x + lean * dy, miss_y - lean * dx
        size = EAGERNESS * (-clear).clamp(min=0) / (when.clamp(min=3) * _length(side_x, side_y))
        return side_x * size, side_y * size, (clear / rules.personal_space).clamp(0, 1)


def _length(x: Tensor, y: Tensor) -> Tensor:
    return (x * x + y * y).sqrt().clamp(min=_TINY)


def _closing(distance: Tensor, push: Tensor) -> Tensor:
    """The move that covers a distance in time to stop gently, and exactly, at its end."""
    return (0.5 * push * distance).sqrt().minimum(distance)
