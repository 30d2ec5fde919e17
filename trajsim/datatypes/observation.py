"""What an agent sees: batched, in the world frame and in SI units."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from trajsim.datatypes.arrays import Array
from trajsim.datatypes.forecast import Forecast, History, extrapolate
from trajsim.datatypes.robot import Robot
from trajsim.datatypes.route import Route, Waypoint
from trajsim.datatypes.state import Conduct
from trajsim.datatypes.terrain import Terrain

if TYPE_CHECKING:
    from trajsim.config.settings import Settings


class Others(NamedTuple):
    """The N nearest agents, nearest first. Slots that are not valid hold zeros."""

    valid: Tensor  # (B, N) bool
    id: Tensor  # (B, N)
    kind: Tensor  # (B, N) index into the scenario's classes
    radius: Tensor  # (B, N) metres; 0 for what cannot be hit, such as the ball
    position: Tensor  # (B, N, D) metres
    velocity: Tensor  # (B, N, D) m/s over the last step; 0 for one that has just appeared
    # Only where the robot or some class is a box. `radius` is then that of a disc round the body.
    heading: Tensor | None = None  # (B, N) radians
    size: Tensor | None = None  # (B, N, 2) length and width in metres


class Observation(NamedTuple):
    """All that an agent may know of B episodes, in the world frame and in SI units."""

    settings: "Settings"  # the step, the robot's limits and dynamics, the rules
    terrain: Terrain
    layout: Tensor  # (B,) which of the terrain's maps
    step: Tensor  # (B,) 0 at the start of an episode
    time_left: Tensor  # (B,) seconds
    key: Tensor  # (B,) for `trajsim.engine.noise`: a hash of seed, episode and step
    robot: Robot
    route: Route
    route_length: Tensor  # (B,) metres from the start
    waypoint: Tensor  # (B,) index of the one to head for
    pace: Tensor  # (B,) m/s that covers the route in the recorded agent's time
    wind: Tensor  # (B, 2) m/s in the air, else (B, 0)
    others: Others
    history: History | None  # of the others; environments with no predictor keep none
    forecast: Forecast | None  # of the others; None with no predictor
    forecast_age: Tensor  # (B,) seconds since the forecast was made
    running: Tensor  # (B,) bool; false for episodes that are over
    # (B, steps, D) the path of the route's owner, only for an agent that `looks_ahead`
    recorded: Tensor | None = None
    lidar: Tensor | None = None  # (B, rays) metres, from right to left; None with no lidar
    conduct: Conduct | None = None  # the robot's own so far, which a WorldModel goes on from
    episode: Array | None = None  # (B,) the episodes' ids, for an Agent

    @property
    def target(self) -> Waypoint:
        """The waypoint that each robot is heading for."""
        return self.route.at(self.waypoint)

    def clearance(self, position: Tensor) -> Tensor:
        """Metres from (B, M, D) positions to the bounds; negative outside."""
        return self.terrain.clearance(self.layout, position)

    def futures(self, seconds: Tensor) -> Tensor:
        """(B, K, N, T, D) the forecast at (T,) seconds from now, allowing for its age."""
        assert self.forecast is not None, "there is no predictor"
        return self._at(seconds, self.forecast.position, self.others.position)

    def expected(self, seconds: Tensor) -> Tensor:
        """(B, K, N, T, D) the `futures`; with no predictor, one at constant velocity."""
        if self.forecast is not None:
            return self.futures(seconds)
        return extrapolate(self.others.position, self.others.velocity, seconds)[:, None]

    def regions(self, seconds: Tensor) -> Tensor:
        """(B, K, N, T) metres: radii round the `futures` that hold the truth 9 times in 10."""
        assert self.forecast is not None and self.forecast.radius is not None, "not calibrated"
        now = torch.zeros_like(self.others.position[..., :1])
        return self._at(seconds, self.forecast.radius[..., None], now)[..., 0]

    def _at(self, seconds: Tensor, values: Tensor, now: Tensor) -> Tensor:
        """Interpolate (B, K, N, F, C) values. Up to their first step, go from `now` (B, N, C)."""
        dt, age = self.settings.forecast.dt, self.forecast_age[:, None]
        scenes, _, _, steps, _ = values.shape
        along = (seconds + age) / dt - 1  # (B, T) in steps of the forecast
        index = along.long().clamp(0, steps - 2)
        rows = torch.arange(scenes, device=index.device)[:, None]
        before, after = (values[rows, :, :, i].permute(0, 2, 3, 1, 4) for i in (index, index + 1))
        early = (along < 0)[:, None, None, :, None]
        share = torch.where(along < 0, seconds / (dt - age).clamp(min=1e-6), along - index)
        start = torch.where(early, now[:, None, :, None], before)
        return torch.lerp(start, torch.where(early, before, after), share[:, None, None, :, None])
