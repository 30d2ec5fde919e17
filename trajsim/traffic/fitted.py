"""The base of traffic models whose traits differ by class, and are fitted to real encounters."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from trajsim.config.settings import Settings
from trajsim.interfaces.traffic import Traffic, TrafficModel

Traits = Mapping[str, Mapping[str, float]]  # by class, then by name
TINY = 1e-9


class Fitted(TrafficModel):
    """A model with some numbers for each class, in the order of its `bounds`."""

    candidates: Tensor | None = None  # (B, traits): while it is being fitted, each scene's own

    def __init__(self, traits: Traits | None = None) -> None:
        self.traits = traits

    @staticmethod
    @abstractmethod
    def bounds(settings: Settings) -> dict[str, tuple[float, float]]:
        """The range within which each trait is fitted, in SI units."""

    def usual(self, settings: Settings, name: str) -> Mapping[str, float]:
        """The traits of a class for which none were given."""
        return {trait: sum(ends) / 2 for trait, ends in self.bounds(settings).items()}

    def start(self, settings: Settings, device: torch.device) -> None:
        self.settings, given = settings, self.traits or {}
        rows = (given.get(name) or self.usual(settings, name) for name in settings.classes)
        table = [[row[trait] for trait in self.bounds(settings)] for row in rows]
        self.table = torch.tensor(table, device=device).T.contiguous()

    def traits_of(self, traffic: Traffic) -> Sequence[Tensor]:
        """Each trait of each agent, as (B, S) or (B, 1)."""
        if self.candidates is not None:
            return self.candidates[..., None].unbind(1)
        return by_class(self.table, traffic.kind)


def by_class(table: Tensor, kind: Tensor) -> Sequence[Tensor]:
    """The rows of a table (V, classes) at each agent's class (B, S)."""
    if not torch.compiler.is_compiling():
        return table[:, kind].unbind()
    # Compiled code looks values up one at a time, but chooses among them a vector at a time.
    rows = [row[0].expand_as(kind) for row in table]
    for each in range(1, table.shape[1]):
        rows = [
            torch.where(kind == each, row[each], old) for row, old in zip(table, rows, strict=True)
        ]
    return rows


def length(x: Tensor, y: Tensor) -> Tensor:
    """The length of a vector, which is never quite zero."""
    return (x * x + y * y).sqrt().clamp(min=TINY)


def closest_approach(
    x: Tensor, y: Tensor, dx: Tensor, dy: Tensor, most: Tensor | float
) -> tuple[Tensor, Tensor, Tensor]:
    """The step, up to `most`, at which a moving offset is least; and that offset."""
    when = ((x * dx + y * dy) / (-TINY - dx * dx - dy * dy)).clamp(min=0).clamp(max=most)
    return when, x + when * dx, y + when * dy
