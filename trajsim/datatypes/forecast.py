"""What a predictor reads and gives."""

from typing import NamedTuple

import torch
from torch import Tensor

from trajsim._util import noise
from trajsim._util.vectors import norm
from trajsim.datatypes.site import Newcomers, Site

HEIGHT_GAIN = 5.0  # aircraft keep five times as far apart across as they do in height


class History(NamedTuple):
    """What is known of N agents in each of B scenes. Masked slots may hold anything, even NaN."""

    position: Tensor  # (B, N, H, D) metres, world frame, oldest first; the last is the present
    seen: Tensor  # (B, N, H) bool; a slot holds an agent if it is seen at present
    id: Tensor  # (B, N)
    kind: Tensor  # (B, N) index into the scenario's classes
    context: Tensor  # (B, C): the wind in m/s in the air, else C = 0
    key: Tensor  # (B,) for `trajsim.engine.noise`, so that sampling is reproducible
    dt: float  # seconds between steps
    true_future: Tensor | None = None  # (B, N, F, D), only for predictors that look ahead
    environment: Tensor | None = None  # (B,) in a loop: which environment each scene is of
    step: Tensor | None = None  # (B,) in a loop: how far into its episode
    window: Tensor | None = None  # (B,) out of a loop: which window each scene is
    site: Site | None = None  # for predictors that read it
    # (B, N, F, D) metres, NaN where free: future points to assume, for `conditional` predictors
    given: Tensor | None = None

    @property
    def valid(self) -> Tensor:
        """(B, N) which slots hold an agent."""
        return self.seen[..., -1]

    def normal(self, *shape: int) -> Tensor:
        """`(B, N, *shape)` standard normal noise, independent of an agent's slot and batch."""
        return noise.normal(noise.mix(self.key[:, None], self.id.long()), *shape)

    def filled(self) -> Tensor:
        """(B, N, H, D) positions in which each unseen step repeats the next; empty slots are 0."""
        next_seen = next_known(self.seen).clamp(max=self.seen.shape[-1] - 1)
        position = self.position.gather(2, next_seen[..., None].expand_as(self.position))
        return torch.where(self.valid[..., None, None], position, 0)

    def displacements(self) -> Tensor:
        """(B, N, H - 1, D) metres moved in each step; 0 unless both of its ends were seen."""
        both = self.seen[..., 1:] & self.seen[..., :-1] & self.valid[..., None]
        return torch.where(both[..., None], self.position.diff(dim=2), 0)


class Forecast(NamedTuple):
    """K joint futures of N agents. Sample k is one consistent future of the whole scene."""

    position: Tensor  # (B, K, N, F, D) metres, world frame; step f is (f + 1) dt after its making
    weight: Tensor  # (B, K), sums to 1
    valid: Tensor  # (B, N)
    dt: float  # seconds between future steps
    # (B, K, N, F, P, D) metres, from pattern models: the P steps foreseen before each future step
    patterns: Tensor | None = None
    # (B, K, N, F) metres, from models that know when they are unsure: the `miss` to expect of this
    # future if it is the agent's nearest. Only proportions matter; calibration sets the scale.
    spread: Tensor | None = None
    # (B, K, N, F) metres, set by calibration: 9 times in 10 the truth is this near to some future
    radius: Tensor | None = None
    # (B, K, N), sums to 1 over K: the probability of each future for that agent taken alone
    own_weight: Tensor | None = None
    newcomers: Newcomers | None = None

    @property
    def weight_by_agent(self) -> Tensor:
        """(B, K, N) `own_weight`; from a predictor that gives none, the scene's weights."""
        if self.own_weight is None:
            return self.weight[..., None].expand(self.position.shape[:3])
        return self.own_weight

    @property
    def sub_goals(self) -> Tensor | None:
        """(B, K, N, F, D) where each pattern ends."""
        return None if self.patterns is None else self.patterns[..., -1, :]

    @classmethod
    def certain(cls, position: Tensor, history: History) -> "Forecast":
        """A forecast with a single future.

        Args:
            position: (B, N, F, D) metres.
            history: The input that it was made from.

        Returns:
            A Forecast with K = 1.
        """
        return cls.sampled(position[:, None], history)

    @classmethod
    def sampled(cls, position: Tensor, history: History, mode_first: bool = False) -> "Forecast":
        """A forecast with K equally likely futures.

        Args:
            position: (B, K, N, F, D) metres.
            history: The input that it was made from.
            mode_first: The first future is free of noise, and weighs a trifle more, so that it
                counts as the likeliest.

        Returns:
            A Forecast whose weights sum to 1.
        """
        weight = position.new_ones(position.shape[:2])
        weight[:, 0] += 1e-3 * mode_first
        return cls(position, weight / weight.sum(1, keepdim=True), history.valid, history.dt)


class ForecastCache(NamedTuple):
    """The latest forecast in each environment, and whom it was made for."""

    position: Tensor  # (B, K, N, F, D) metres
    weight: Tensor  # (B, K)
    slot: Tensor  # (B, N); -1 where there was nobody
    step: Tensor  # (B,) when it was made
    patterns: Tensor | None  # (B, N, P, D) metres: a pattern model's next steps, for drawing
    radius: Tensor | None = None  # (B, K, N, F) metres, from a calibrated predictor
    own_weight: Tensor | None = None  # (B, K, N)
    newcomers: Newcomers | None = None


def miss(offset: Tensor) -> Tensor:
    """(..., D) to (...) metres: the size of the least disc, or upright cylinder, that holds it."""
    if offset.shape[-1] == 2:
        return norm(offset)
    return torch.maximum(norm(offset), HEIGHT_GAIN * offset[..., 2].abs())


def next_known(known: Tensor) -> Tensor:
    """(..., T) bool to the first step from each on that is known, or T if there is none."""
    count = known.shape[-1]
    steps = torch.arange(count, device=known.device)
    # `cummin` has no counterpart in ONNX.
    return torch.where(known[..., None, :] & (steps >= steps[:, None]), steps, count).amin(-1)


def last_move(position: Tensor, seen: Tensor) -> Tensor:
    """(..., H, D) to (..., D) metres a step, from the latest earlier sighting to the present."""
    count = seen.shape[-1]
    number = torch.arange(1, count, device=seen.device)
    latest = (seen[..., :-1] * number).amax(-1, keepdim=True)  # counted from 1; 0 is never
    # `take_along_dim` would fix the batch size in compiled code.
    index = (latest - 1).clamp(min=0)[..., None].expand(*position.shape[:-2], 1, position.shape[-1])
    earlier = position.gather(-2, index)[..., 0, :]
    move = (position[..., -1, :] - earlier) / (count - latest)
    return torch.where((latest > 0) & seen[..., -1:], move, 0)


def extrapolate(position: Tensor, velocity: Tensor, seconds: Tensor) -> Tensor:
    """Constant velocity: (..., D) and (..., D) to (..., F, D), at `seconds` (..., F) from now."""
    return position[..., None, :] + velocity[..., None, :] * seconds[..., None]


def continue_after_end(position: Tensor, present: Tensor) -> Tensor:
    """(..., 2 + F, D) from the step before now on, to (..., F, D): an ended track goes straight."""
    steps = torch.arange(position.shape[-2], device=position.device)
    last = (present * steps).amax(-1, keepdim=True).clamp(min=1)
    index = last[..., None].expand(*last.shape, position.shape[-1])
    end = position.gather(-2, index)
    step = (end - position.gather(-2, index - 1)) * present.gather(-1, last - 1)[..., None]
    onward = end + step * (steps - last)[..., None]
    return torch.where(present[..., None], position, onward)[..., 2:, :]
