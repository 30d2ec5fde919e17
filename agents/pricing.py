"""What a plan costs: time, lateness, the bounds, swerving, conduct and risk."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from trajsim._compile.compiler import Compiler
from trajsim._util.trees import take_rows
from trajsim._util.vectors import norm
from trajsim.config.settings import Settings
from trajsim.datatypes.observation import Observation
from trajsim.datatypes.site import Newcomers

from .foresight import risk
from .lookahead import LEAST, Lookahead, Outlook, Trial, every_pair
from .manners import Manners
from .manoeuvres import CLIMB, COURSE, SECONDS, Temper
from .sequencing import held_up

SIGHT = 2.6  # planning horizons that a plan lasts, if the forecast does
PAIRS = 4  # at once in eager code on the CPU, to stay in the cache; compiled, four times as many
GAPS = 2**24  # measured at once on a GPU, which bounds the memory
ENTRANCES = 4  # the nearest to the robot, whose newcomers are heeded

# Costs, in units of one horizon of travel time.
OUT_OF_BOUNDS, TIMEOUT = 50.0, 25.0
TIGHT, SLACK = 8.0, 0.3  # for no time in hand; it falls by e with this share of a horizon in hand
LATENESS, SWERVING, CLIMBING = 20.0, 0.3, 0.03  # for a whole horizon of each
WAITING = 2.0  # for a horizon of being held up behind another aircraft
SPARE = 0.25  # what lies past the horizon will not go perfectly, so it is given this much longer
SURPRISE = 0.5  # of the newcomers that cross a plan: those that could not be dodged once seen


class Pricing:
    """The costs of plans.

    Args:
        margin: (a, b), for gaps of a + b t metres in place of those that follow the regions.
    """

    def __init__(
        self,
        settings: Settings,
        temper: Temper,
        margin: tuple[float, float] | None,
        compiler: Compiler,
    ) -> None:
        self.settings, self.temper, self.margin, self.compiler = settings, temper, margin, compiler
        self.horizon = settings.planning.horizon
        self.sight = min(SIGHT * self.horizon, settings.forecast.dt * settings.forecast.future)
        steps = settings.steps(self.sight)
        self.lookahead = Lookahead(settings, temper, steps, compiler.device)
        self.seconds = self.lookahead.seconds[self.lookahead.knots]
        self.manners = Manners(settings, steps, compiler.device)
        self.step, self.risk = self.lookahead.stepper(compiler), compiler.compile(risk, settings)

    def at(self, seen: Observation) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
        """The function from plans (B, 3, 5, M) to their costs (B, M) and paths (B, D, T + 1, M)."""
        outlook = seen.forecast and self.lookahead.outlook(seen, self._doubt(seen))
        return partial(self._price, seen, outlook)

    def _price(
        self, seen: Observation, outlook: Outlook | None, plans: Tensor
    ) -> tuple[Tensor, Tensor]:
        trial = self.lookahead.roll_out(self.step, seen, plans)
        end, rest = trial.end, self.lookahead.rest(seen, trial.end)
        size = SWERVING * plans[:, :2, COURSE].abs() + CLIMBING * plans[:, :2, CLIMB].abs()
        cost = (size * plans[:, :2, SECONDS]).sum(1) / self.horizon
        cost += self._delay(seen, end.steps, rest) + OUT_OF_BOUNDS * end.outside
        cost += self.manners.cost(seen, trial.velocity, end.steps, rest, end.worst)
        if outlook is None or seen.forecast is None:
            return cost, trial.path
        cost += self.temper.collision * self._risk(seen, trial, outlook)
        if seen.forecast.newcomers is not None:
            cost += self.temper.collision * self._surprise(seen, trial, seen.forecast.newcomers)
        if self.settings.contact.height and self.settings.route.goal_angle:
            span = self.seconds[-1] - self.seconds[-2]
            cost += WAITING / self.horizon * held_up(seen, outlook, end, span, rest)
        return cost, trial.path

    def _delay(self, seen: Observation, steps: Tensor, rest: Tensor) -> Tensor:
        """(B, M) the cost of the time that each plan takes to the goal."""
        seconds = steps * self.settings.dt
        late = seconds + (1 + SPARE) * rest - seen.time_left[:, None]
        cost = (seconds + rest + LATENESS * late.clamp(min=0)) / self.horizon
        tight = (late.clamp(max=0) / (SLACK * self.horizon)).exp()
        return cost + TIMEOUT * (late > 0) + TIGHT * tight

    def _doubt(self, seen: Observation) -> Tensor:
        """The gap to keep beyond the least, in metres, as (B, K, N, T) or just (T,)."""
        seconds, space = self.seconds[1:], self.settings.contact.personal_space
        if self.margin:
            return self.margin[0] + self.margin[1] * seconds - LEAST * space
        if seen.forecast is not None and seen.forecast.radius is None:
            return torch.full_like(seconds, (1 - LEAST) * space)
        return self.temper.growth * seen.regions(seconds)

    def _risk(self, seen: Observation, trial: Trial, outlook: Outlook) -> Tensor:
        """(B, M) each plan's risk of a collision or a fast pass, summed over the others."""
        solid, steps = seen.others.radius > 0, trial.end.steps
        if steps.is_cpu:
            near = _within_reach(trial.path[:, :, self.lookahead.knots], outlook)
            row, other = (solid & near).nonzero().unbind(1)
        else:  # choosing would wait for the GPU
            row, other = every_pair(seen)
        size = max(GAPS // (outlook.margin.shape[2:].numel() * steps.shape[1]), 1)
        few = PAIRS * (4 if self.compiler.active else 1) if steps.is_cpu else size
        size = 32 * PAIRS if steps.is_cpu else size
        risks = steps.new_empty(len(row), steps.shape[1])
        for first in range(0, len(row), size):
            some = slice(first, first + size)
            pairs = self.lookahead.encounters(seen, trial, outlook, row[some], other[some])
            for part in (slice(start, start + few) for start in range(0, len(pairs.reach), few)):
                risks[some][part] = self.risk(take_rows(pairs, part))
        if steps.is_cpu:
            return torch.zeros_like(steps).index_add_(0, row, risks)
        # On a GPU, adding by index would round differently in every run.
        return torch.where(solid[..., None], risks.view(*solid.shape, -1), 0).sum(1)

    def _surprise(self, seen: Observation, trial: Trial, newcomers: Newcomers) -> Tensor:
        """(B, M) the collisions to expect with agents that have yet to appear.

        Each entrance's are taken to be spread round where they first can be hit.
        """
        contact, knots = self.settings.contact, self.lookahead.knots
        place = newcomers.position + newcomers.velocity * (1.5 * contact.newcomer_time)
        apart = norm(place - seen.robot.position[:, None]).where(newcomers.rate > 0, torch.inf)
        nearest = apart.topk(min(ENTRANCES, apart.shape[1]), largest=False).indices
        rows = torch.arange(len(place), device=place.device)[:, None]
        place, velocity, radius, rate = take_rows((place, *newcomers[1:]), (rows, nearest))
        width = radius + norm(velocity) * (contact.newcomer_time / 2) + contact.personal_space
        offset = trial.path[:, None, :2, knots[1:]] - place[..., :2, None, None]
        density = (offset.square().sum(2) / -width[..., None, None].square()).exp()  # (B, E, T, M)
        hit = rate * (2 * self.settings.robot_reach / width).clamp(max=1)
        spent = self.seconds.diff() * self.lookahead.discount[knots[1:] - 1]
        spent = spent[:, None] * (knots[:-1, None] < trial.end.steps[:, None])
        return SURPRISE * ((density * hit[..., None, None]).sum(1) * spent).sum(1)


def _within_reach(paths: Tensor, outlook: Outlook) -> Tensor:
    """(B, N) whether, at some step, a future comes near the box round all the plans."""
    low, high = paths[:, None, :2, None].aminmax(dim=-1)
    start, end = outlook.futures[:, :, :2, :, :-1], outlook.futures[:, :, :2, :, 1:]
    below = low[..., :-1].minimum(low[..., 1:]) - start.maximum(end)
    above = start.minimum(end) - high[..., :-1].maximum(high[..., 1:])
    apart = below.maximum(above).amax(2)
    return (apart < outlook.margin + outlook.reach[..., None, None]).flatten(2).any(2)
