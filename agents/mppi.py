"""A sampling planner: try many manoeuvres against every forecast future, and take the cheapest."""

from collections.abc import Callable

import torch
from torch import Tensor

from trajsim._compile.compiler import Compiler
from trajsim._util.errors import check_count
from trajsim._util.trees import take_rows, where_rows
from trajsim.datatypes.observation import Observation
from trajsim.interfaces.agent import Agent, Setup

from . import manoeuvres
from .pricing import Pricing
from .tuning import tuned_temper

SHOWN = 8  # rejected paths kept for playback
# Plans (B, 3, 5, M) to their costs (B, M), and their paths (B, D, T + 1, M).
Price = Callable[[Tensor], tuple[Tensor, Tensor]]


class Mppi(Agent):
    """A sampling planner that keeps gaps which follow the forecast's calibrated regions.

    Args:
        samples: The plans that it tries at each step.
        margin: (a, b), to keep a + b t metres at t seconds ahead in place of those gaps.
        collision: The cost of one, in planning horizons of travel time.
        discount: A risk at the horizon counts exp(-discount) times as much as one now.
        growth: The metres of gap for each metre of a region's radius.

    The last three are by default those that were tuned for the scenario and the predictor.
    """

    shares_plan = True

    def __init__(
        self,
        samples: int = 256,
        margin: tuple[float, float] | None = None,
        collision: float | None = None,
        discount: float | None = None,
        growth: float | None = None,
    ) -> None:
        check_count("samples", samples, least=SHOWN, most=2**14)
        self.samples, self.margin = samples, margin
        chosen = {"collision": collision, "discount": discount, "growth": growth}
        self.changes = {name: float(value) for name, value in chosen.items() if value is not None}

    def start(self, setup: Setup) -> None:
        self.settings = settings = setup.settings
        temper = tuned_temper(settings, setup.predictor)._replace(**self.changes)
        compiler = Compiler(setup.compile, setup.device)
        self.pricing = Pricing(settings, temper, self.margin, compiler)
        self.plan = compiler.for_parts([settings.robot]).capture(self._plan)

    def reset(self, observation: Observation) -> None:
        self.best = manoeuvres.flat_out(observation.pace)

    def restart(self, observation: Observation, marked: Tensor) -> None:
        self.best = where_rows(marked, manoeuvres.flat_out(observation.pace), self.best)

    def act(self, observation: Observation) -> Tensor:
        seen = observation._replace(history=None, episode=None)
        action, self.best, self.plans = self.plan(seen, self.best)
        return action

    def search(self, price: Price, last: Tensor, key: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The plans (B, 3, 5, M) to choose from, their costs and their paths.

        Args:
            price: Tries plans out.
            last: (B, 3, 5) what is left of the last step's best.
            key: (B,) for noise.
        """
        plans = manoeuvres.sample(last, key, self.samples, self.pricing.sight)
        return plans, *price(plans)

    def _plan(self, observation: Observation, last: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The action, the best plan as it will be a step on, and paths to draw."""
        # On the CPU, episodes that are over are left out. On a GPU, choosing them would wait.
        running = observation.running
        rows = running.nonzero()[:, 0] if running.is_cpu else slice(None)
        own = take_rows(observation, rows)
        plans, cost, paths = self.search(self.pricing.at(own), last[rows], own.key)
        each, best = torch.arange(len(cost), device=cost.device), cost.argmin(1)
        paths = paths.permute(0, 3, 2, 1)
        shown = torch.cat([paths[each, best, None], paths[:, :: -(-cost.shape[1] // SHOWN)]], 1)
        chosen, drawn = last.clone(), shown.new_zeros(len(last), *shown.shape[1:])
        chosen[rows], drawn[rows] = plans[each, :, :, best], shown
        now = observation.target, observation.robot, self.pricing.lookahead.seconds[0]
        action = manoeuvres.action(self.settings, chosen, *now)
        return action, manoeuvres.shifted(chosen, self.settings.dt), drawn[:, :, 1:]
