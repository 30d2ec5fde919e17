"""An imperfect sensor: limited range, position noise, dropped detections and latency."""

from typing import NamedTuple

import torch
from torch import Tensor

from trajsim._util import noise
from trajsim.config.settings import Settings
from trajsim.datatypes.state import Readings, State
from trajsim.datatypes.timeline import AGE, AGENT


class Percept(NamedTuple):
    """The others as they are known now."""

    trail: Tensor  # (B, L, D, S) metres
    tags: Tensor  # (B, 3, S); one that is not detected at present has age -1
    detected: Tensor | None  # (B, L, S); None if everyone always is


def perceive(state: State) -> Percept:
    """The others as the robot knows them: the readings that have arrived, or else the truth."""
    if state.readings is None:
        return Percept(state.trail, state.tags, None)
    (position, detected, tags), length = state.readings, state.trail.shape[1]
    age = tags[:, 0, AGE].masked_fill(~detected[:, length - 1], -1)
    tags = torch.cat([age[:, None], tags[:, 0, AGE + 1 :]], 1)
    return Percept(position[:, :length], tags, detected[:, :length])


class Sensor:
    """Takes noisy, lossy and delayed readings of the others.

    Each reading is taken once, and kept for as long as the latency and the history need it.
    """

    def __init__(self, settings: Settings, trail: int, device: torch.device) -> None:
        self.rules, self.latency = settings.sensing, settings.latency
        self.offsets = torch.arange(1 - trail - self.latency, 1, device=device)

    def begin(
        self,
        key: Tensor,
        others: Tensor,
        tags: Tensor,
        robot: Tensor,
        in_sight: Tensor | None = None,
    ) -> Readings:
        """An episode's first readings.

        They are of the others (B, T, D, S) from the robot (B, T, D) at `offsets`; `tags` are the
        present ones. Whoever is not `in_sight` (B, S) now has not been before.
        """
        position, detected = self._read(key, self.offsets[None], others, tags, robot, in_sight)
        age = (tags[:, None, AGE] + self.offsets[-1 - self.latency :, None]).clamp(min=-1).int()
        rest = tags[:, None, AGE + 1 :].expand(-1, 1 + self.latency, -1, -1)
        return Readings(position, detected, torch.cat([age[:, :, None], rest], 2))

    def advance(
        self,
        old: Readings,
        key: Tensor,
        step: Tensor,
        others: Tensor,
        tags: Tensor,
        robot: Tensor,
        in_sight: Tensor | None,
    ) -> Readings:
        """The readings with a new one of the others (B, D, S) added, and the oldest dropped."""
        new = (
            *self._read(key, step[:, None], others[:, None], tags, robot[:, None], in_sight),
            tags[:, None],
        )
        return Readings(*(torch.cat([a[:, 1:], b], 1) for a, b in zip(old, new, strict=True)))

    def _read(
        self,
        key: Tensor,
        step: Tensor,
        others: Tensor,
        tags: Tensor,
        robot: Tensor,
        in_sight: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        rules = self.rules
        key = noise.mix(noise.mix(key, noise.SENSOR)[:, None], step)
        key = noise.mix(key[..., None], tags[:, None, AGENT].long())  # (B, T, S)
        detected = torch.ones_like(key, dtype=torch.bool)
        if rules.range is not None:
            x, y, *_ = (others - robot[..., None]).unbind(2)
            detected = x * x + y * y <= rules.range**2
        if in_sight is not None:
            detected = detected & in_sight[:, None]
        if rules.dropout:
            detected = detected & (noise.uniform(noise.mix(key, 1), 1)[..., 0] >= rules.dropout)
        if rules.noise:
            others = others + rules.noise * noise.normal(key, others.shape[2]).mT
        return others, detected
