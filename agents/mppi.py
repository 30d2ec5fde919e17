"""A sampling planner: try many manoeuvres against every forecast future, and take the cheapest."""

from functools import partial

import torch
from torch import Tensor

from trajsim.agent import Agent, Setup
from trajsim.engine import route
from trajsim.engine.accelerate import compiled
from trajsim.engine.observation import Observation
from trajsim.tensors import map_tensors, norm, take_rows

from . import manoeuvres
from .foresight import Ahead, Given, Progress, advance
from .manoeuvres import CLIMB, COURSE, SECONDS

SHOWN = 8  # rejected paths kept for playback
WAYPOINTS = 32  # routes are padded to a multiple of this, so that suites share compiled code

# Costs, in units of one horizon of travel time.
INTRUSION, OUT_OF_BOUNDS, TIMEOUT = 25.0, 15.0, 0.5
LATENESS, SWERVING, CLIMBING = 20.0, 1.0, 0.2  # for a whole horizon of each
DISCOUNT = 2.0  # risks at the horizon count exp(-DISCOUNT) times as much as those now
FLOOR, SHARE, SAT, GAMMA, SPARE = 0.4, 0.6, 2.0, 0.0, 0.15


class Mppi(Agent):
    """It keeps gaps that follow the forecast's calibrated regions.

    A `margin` (a, b) replaces those with a + b t metres at t seconds ahead.
    """

    def __init__(self, samples: int = 128, margin: tuple[float, float] | None = None) -> None:
        self.samples, self.margin = samples, margin

    def start(self, setup: Setup) -> None:
        self.settings = settings = setup.settings
        self.horizon = settings.planning.horizon
        steps = torch.arange(settings.steps(self.horizon) + 1, device=setup.device)
        self.seconds = steps * settings.dt
        self.discount = (self.seconds[1:] * (-DISCOUNT / self.horizon)).exp()
        bind = partial(compiled, device=setup.device) if setup.compile else partial
        self.advance = bind(advance, settings)

    def reset(self, observation: Observation) -> None:
        self.best = manoeuvres.flat_out(observation.pace)

    def act(self, observation: Observation) -> Tensor:
        # On the CPU, episodes that are over are left out. On a GPU, choosing them would wait.
        running = observation.running
        rows = running.nonzero()[:, 0] if running.is_cpu else slice(None)
        own = take_rows(observation._replace(history=None), rows)
        plans = manoeuvres.sample(self.best[rows], own.key, self.samples, self.horizon)
        cost, paths = self._roll_out(own, plans)
        each, best = torch.arange(len(cost), device=cost.device), cost.argmin(1)
        shown = torch.cat([paths[each, best, None], paths[:, :: -(-self.samples // SHOWN)]], 1)
        self.plans = shown.new_zeros(len(running), *shown.shape[1:])
        self.plans[rows], self.best[rows] = shown, plans[each, :, :, best]
        now = observation.target, observation.robot, self.seconds[0]
        action = manoeuvres.action(self.settings, self.best, *now)
        self.best = manoeuvres.shifted(self.best, self.settings.dt)
        return action

    def _roll_out(self, observation: Observation, plans: Tensor) -> tuple[Tensor, Tensor]:
        """Each plan's cost (B, M) and path (B, M, T, D)."""
        futures, weight, reach, margin = self._obstacles(observation)
        steepness = 1 / (margin + self.settings.contact.robot_radius)
        steepness = steepness * (self.settings.contact.robot_radius * steepness) ** GAMMA
        table = observation.route.table
        padded = torch.arange(-(-table.shape[1] // WAYPOINTS) * WAYPOINTS, device=table.device)
        way = route.Route(table[:, padded.clamp(max=table.shape[1] - 1)])
        given = Given(observation.terrain, observation.layout, way, plans, reach)

        def spread(tensor: Tensor) -> Tensor:
            return tensor[:, None].repeat_interleave(self.samples, 1)

        zeros = spread(torch.zeros_like(observation.pace))
        progress = Progress(
            *map_tensors(spread, (observation.robot, observation.waypoint)),
            going=zeros == 0,
            seconds=zeros.clone(),
            outside=zeros.clone(),
            risk=zeros[:, None].repeat(1, weight.shape[1], 1),
        )
        path = []
        steps = self.seconds, self.discount, futures, futures[1:], margin, steepness
        for ahead in zip(*steps, strict=False):
            progress = self.advance(given, Ahead(*ahead), progress)
            path.append(progress.robot.position)
        risk = (weight[..., None] * progress.risk).sum(1)
        cost = self._delay(observation, progress) + OUT_OF_BOUNDS * progress.outside
        size = SWERVING * plans[:, :2, COURSE].abs() + CLIMBING * plans[:, :2, CLIMB].abs()
        detour = (size * plans[:, :2, SECONDS]).sum(1) / self.horizon
        return cost + detour + INTRUSION * risk, torch.stack(path, 2)

    def _delay(self, observation: Observation, end: Progress) -> Tensor:
        """(B, M) the cost of the time that each plan takes to the goal."""
        dynamics, robot = self.settings.robot, end.robot
        distance = route.remaining(observation.route.at(end.waypoint), robot.position)
        slowness = 1 - norm(robot.velocity) / dynamics.max_speed
        catching_up = slowness.square() * (dynamics.max_speed / (2 * dynamics.acceleration))
        arrival = end.seconds + (distance / dynamics.max_speed + catching_up) * end.going
        # What lies past the horizon will not go perfectly, so keep some time in hand for it.
        late = arrival + SPARE * (arrival - end.seconds) - observation.time_left[:, None]
        return (arrival + LATENESS * late.clamp(min=0)) / self.horizon + TIMEOUT * (late > 0)

    def _obstacles(self, observation: Observation) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Futures (T + 1, B, D, K, N), weights (B, K), reach (B, N) and margins (T, B, K, N)."""
        others, forecast = observation.others, observation.forecast
        reach = others.radius + self.settings.contact.robot_radius
        if forecast is None:
            futures = others.position[:, None, :1, None].expand(-1, -1, -1, len(self.seconds), -1)
            weight, reach = torch.zeros_like(reach[:, :1]), reach[:, :1]
        else:
            solid = (others.radius > 0)[:, None, :, None, None]
            futures = torch.where(solid, observation.futures(self.seconds), 1e7)
            weight = forecast.weight
        margin = self._margin(observation).expand_as(futures[..., 1:, 0])
        return (
            futures.permute(3, 0, 4, 1, 2).contiguous(),
            weight,
            reach,
            margin.permute(3, 0, 1, 2).contiguous(),
        )

    def _margin(self, observation: Observation) -> Tensor:
        """Metres, as (B, K, N, T) or just (T,)."""
        seconds, space = self.seconds[1:], self.settings.contact.personal_space
        if self.margin:
            return self.margin[0] + self.margin[1] * seconds
        if observation.forecast is None or observation.forecast.radius is None:
            return torch.full_like(seconds, space)
        solid = (observation.others.radius > 0)[:, None, :, None]
        region = SHARE * torch.where(solid, observation.regions(seconds), 0)
        return FLOOR * space + region / (
            1 + region / (SAT * 2 * self.settings.contact.robot_radius)
        )
