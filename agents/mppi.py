"""A sampling planner: try many manoeuvres against every forecast future, and take the cheapest."""

import torch
from torch import Tensor

from trajsim._compile.compiler import Compiler
from trajsim._util.trees import map_tensors, take_rows
from trajsim._util.vectors import norm
from trajsim.datatypes.observation import Observation
from trajsim.datatypes.route import Route
from trajsim.engine import bodies, conduct, route
from trajsim.interfaces.agent import Agent, Setup

from . import manoeuvres
from .foresight import Boxes, Encounters, Given, PlanEnds, advance, knots, risk
from .manners import Manners
from .manoeuvres import CLIMB, COURSE, SECONDS

SIGHT = 2.6  # planning horizons that a plan lasts, if the forecast does
SHOWN = 8  # rejected paths kept for playback
PAIRS = 4  # at once in eager code on the CPU, to stay in the cache
GAPS = 2**24  # measured at once otherwise, which bounds the memory
WAYPOINTS = 32  # routes are padded to a multiple of this, so that suites share compiled code
TURNING = 1.0  # m/s: a forecast that is any slower says nothing of where a body will face

# Costs, in units of one horizon of travel time.
OUT_OF_BOUNDS, TIMEOUT = 50.0, 25.0
TIGHT, SLACK = 8.0, 0.3  # for no time in hand; it falls by e with this share of a horizon in hand
LATENESS, SWERVING, CLIMBING = 20.0, 0.3, 0.03  # for a whole horizon of each
SPARE = 0.25  # what lies past the horizon will not go perfectly, so it is given this much longer

LEAST = 0.75  # personal spaces of margin round a forecast that is certain
FALLS = 5.0  # times by which the risk falls by e across a margin
VAGUE = 1.5  # the power by which a wider margin thins the risk at any one place


class Mppi(Agent):
    """A sampling planner that keeps gaps which follow the forecast's calibrated regions.

    A `margin` (a, b) replaces those with a + b t metres at t seconds ahead.
    """

    def __init__(self, samples: int = 256, margin: tuple[float, float] | None = None) -> None:
        self.samples, self.margin = samples, margin

    def start(self, setup: Setup) -> None:
        self.settings = settings = setup.settings
        self.horizon, self.temper = settings.planning.horizon, manoeuvres.temper_of(settings)
        self.sight = min(SIGHT * self.horizon, settings.forecast.dt * settings.forecast.future)
        steps = torch.arange(settings.steps(self.sight) + 1, device=setup.device)
        self.seconds = steps * settings.dt
        self.discount = (self.seconds[1:] * (-self.temper.discount / self.horizon)).exp()
        every = knots(len(steps), torch.zeros((), dtype=torch.long))
        self.knots = every[every < len(steps)].to(setup.device)
        self.outline = bodies.outline_of(settings, self.seconds)
        self.manners = Manners(settings, len(self.discount), setup.device)
        self.compiler = compiler = Compiler(setup.compile, setup.device)
        with_robot = compiler.for_parts([settings.robot])
        self.advance = with_robot.compile(advance, settings)
        self.risk = compiler.compile(risk, settings)
        self.plan = with_robot.capture(self._plan)

    def reset(self, observation: Observation) -> None:
        self.best = manoeuvres.flat_out(observation.pace)

    def act(self, observation: Observation) -> Tensor:
        action, self.best, self.plans = self.plan(observation._replace(history=None), self.best)
        return action

    def _plan(self, observation: Observation, last: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The action, the best plan as it will be a step on, and paths to draw."""
        # On the CPU, episodes that are over are left out. On a GPU, choosing them would wait.
        running = observation.running
        rows = running.nonzero()[:, 0] if running.is_cpu else slice(None)
        own = take_rows(observation, rows)
        plans = manoeuvres.sample(last[rows], own.key, self.samples, self.sight)
        end, paths, velocities, headings = self._roll_out(own, plans)
        rest = self._rest(own, end)
        size = SWERVING * plans[:, :2, COURSE].abs() + CLIMBING * plans[:, :2, CLIMB].abs()
        cost = self._delay(own, end, rest) + (size * plans[:, :2, SECONDS]).sum(1) / self.horizon
        cost += OUT_OF_BOUNDS * end.outside
        cost += self.manners.cost(own, velocities, end.steps, rest, end.worst)
        if own.forecast is not None:
            cost += self.temper.collision * self._risk(own, paths, headings, end.steps)
        each, best = torch.arange(len(cost), device=cost.device), cost.argmin(1)
        paths = paths.permute(0, 3, 2, 1)
        shown = torch.cat([paths[each, best, None], paths[:, :: -(-self.samples // SHOWN)]], 1)
        chosen, drawn = last.clone(), shown.new_zeros(len(last), *shown.shape[1:])
        chosen[rows], drawn[rows] = plans[each, :, :, best], shown
        now = observation.target, observation.robot, self.seconds[0]
        action = manoeuvres.action(self.settings, chosen, *now)
        return action, manoeuvres.shifted(chosen, self.settings.dt), drawn[:, :, 1:]

    def _roll_out(
        self, observation: Observation, plans: Tensor
    ) -> tuple[PlanEnds, Tensor, Tensor, list[Tensor]]:
        """Where each plan ends, its path and velocities (B, D, T + 1, M), and T headings (B, M)."""
        table = observation.route.table
        padded = torch.arange(-(-table.shape[1] // WAYPOINTS) * WAYPOINTS, device=table.device)
        way = Route(table[:, padded.clamp(max=table.shape[1] - 1)])
        outline = None if self.outline is None else self.outline.expand(len(plans), -1, -1)
        given = Given(observation.terrain, observation.layout, way, plans, outline)
        zero = torch.zeros_like(observation.pace)
        assert observation.conduct is not None
        lapses = observation.conduct.tally[:, conduct.LAPSES]
        so_far = observation.waypoint, zero + 1, zero, zero, lapses, 0 * lapses
        start = PlanEnds(*observation.robot, *so_far)
        ends = map_tensors(lambda t: t[..., None].repeat_interleave(self.samples, -1), start)
        path, velocities, headings = [ends.position], [ends.velocity], []
        for seconds, discount in zip(self.seconds, self.discount, strict=False):
            ends = self.advance(given, seconds, discount, ends)
            path.append(ends.position)
            velocities.append(ends.velocity)
            headings.append(ends.heading)
        return ends, torch.stack(path, 2), torch.stack(velocities, 2), headings

    def _rest(self, observation: Observation, end: PlanEnds) -> Tensor:
        """(B, M) the least seconds from each plan's end to the goal."""
        position, target = end.position.mT, observation.route.at(end.waypoint)
        offset, distance = (target.position - position)[..., :2], route.remaining(target, position)
        speed = (end.velocity.mT[..., :2] * offset).sum(-1) / norm(offset).clamp(min=1e-3)
        return self.settings.robot.least_time(distance, speed) * end.going

    def _delay(self, observation: Observation, end: PlanEnds, rest: Tensor) -> Tensor:
        """(B, M) the cost of the time that each plan takes to the goal."""
        seconds = end.steps * self.settings.dt
        late = seconds + (1 + SPARE) * rest - observation.time_left[:, None]
        cost = (seconds + rest + LATENESS * late.clamp(min=0)) / self.horizon
        tight = (late.clamp(max=0) / (SLACK * self.horizon)).exp()
        return cost + TIMEOUT * (late > 0) + TIGHT * tight

    def _risk(
        self, observation: Observation, paths: Tensor, headings: list[Tensor], steps: Tensor
    ) -> Tensor:
        """(B, M) each plan's risk of a collision or a fast pass, summed over the others."""
        assert observation.forecast is not None
        others, seconds = observation.others, self.seconds[self.knots]
        paths = paths[:, :, self.knots]
        futures = observation.futures(seconds).permute(0, 2, 4, 1, 3)  # (B, N, D, K, T + 1)
        margin = self._margin(observation, seconds[1:]).expand_as(
            futures[:, :, 0, :, 1:].transpose(1, 2)
        )
        margin, solid = margin.transpose(1, 2), others.radius > 0
        reach = others.radius + self.settings.robot_reach
        if paths.is_cpu:
            row, other = (solid & _within_reach(paths, futures, margin, reach)).nonzero().unbind(1)
        else:  # choosing would wait for the GPU
            every = torch.arange(solid.numel(), device=solid.device)
            row, other = every // solid.shape[1], every % solid.shape[1]
        weight = observation.forecast.weight_by_agent[row, :, other]
        falloff, reach = FALLS / margin[row, other], reach[row, other]
        vagueness = (falloff * reach[:, None, None]).reciprocal().log1p()
        danger = -VAGUE * vagueness - self.temper.discount / self.horizon * seconds[1:]
        rest = futures[row, other], weight, reach, danger, falloff
        if others.size is not None:
            heading = torch.stack(headings, 1)[:, self.knots[1:] - 1]
            ours = torch.stack([heading.cos(), heading.sin()], 1)
            theirs = self._facing(observation, futures)[row, other], others.size[row, other] / 2
        size = max(GAPS // (falloff.shape[1:].numel() * self.samples), 1)
        size = PAIRS if paths.is_cpu and not self.compiler.active else size
        risks = steps.new_empty(len(row), self.samples)
        for first in range(0, len(row), size):
            some = slice(first, first + size)
            boxes = (
                None if others.size is None else Boxes(ours[row[some]], *take_rows(theirs, some))
            )
            pairs = Encounters(paths[row[some]], steps[row[some]], *take_rows(rest, some), boxes)
            risks[some] = self.risk(pairs)
        if paths.is_cpu:
            return torch.zeros_like(steps).index_add_(0, row, risks)
        # On a GPU, adding by index would round differently in every run.
        return torch.where(solid[..., None], risks.view(*solid.shape, -1), 0).sum(1)

    def _facing(self, observation: Observation, futures: Tensor) -> Tensor:
        """(B, N, 2, K, T) unit vectors: the way that each future goes, or else the heading."""
        heading, move = observation.others.heading, futures.diff()
        assert heading is not None
        now = torch.stack([heading.cos(), heading.sin()], 2)[..., None, None]
        length = move.square().sum(2, keepdim=True).sqrt()
        return torch.where(length > TURNING * self.seconds[self.knots].diff(), move / length, now)

    def _margin(self, observation: Observation, seconds: Tensor) -> Tensor:
        """The gap to keep in metres, as (B, K, N, T) or just (T,)."""
        space = self.settings.contact.personal_space
        if self.margin:
            return self.margin[0] + self.margin[1] * seconds
        if observation.forecast is not None and observation.forecast.radius is None:
            return torch.full_like(seconds, space)
        return LEAST * space + self.temper.growth * observation.regions(seconds)


def _within_reach(paths: Tensor, futures: Tensor, margin: Tensor, reach: Tensor) -> Tensor:
    """(B, N) whether, at some step, a future comes near the box round all the plans."""
    low, high = paths[:, None, :2, None].aminmax(dim=-1)
    start, end = futures[:, :, :2, :, :-1], futures[:, :, :2, :, 1:]
    below = low[..., :-1].minimum(low[..., 1:]) - start.maximum(end)
    above = start.minimum(end) - high[..., :-1].maximum(high[..., 1:])
    apart = below.maximum(above).amax(2)
    return (apart < margin + reach[..., None, None]).flatten(2).any(2)
