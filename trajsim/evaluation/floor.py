"""The blind floor: the best that a trick scores on a run's episodes, without looking."""

import warnings
from dataclasses import replace
from typing import Any, Protocol

import torch
from torch import Tensor

from trajsim._util import cache
from trajsim._util.errors import is_failure
from trajsim._util.trees import take_rows
from trajsim.config import fingerprints, registry
from trajsim.config.options import EnvOptions
from trajsim.config.settings import RewardWeights, Sensing, Settings
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.state import SUCCESS
from trajsim.datatypes.terrain import Terrain
from trajsim.dynamics.described import describe
from trajsim.engine.stages import Mode
from trajsim.episodes.tricks import Progress, Tricks, family
from trajsim.episodes.world import World
from trajsim.simulator import Simulator

ROWS_AT_ONCE = 4096
# Traffic that reacts is dear to run, so after each heat only the leading tricks go on.
HEATS = ((24, 20), (100, 6), (250, 3))  # the episodes so far, and the tricks that are kept


class Drivers(Protocol):
    """M blind ways to drive, as a NamedTuple of (M,) tensors."""

    def act(self, settings: Settings, terrain: Terrain, now: Progress) -> Tensor:
        """The action of one robot for each."""


def blind_floor(world: World, episodes: Array, device: torch.device) -> dict[str, Any] | None:
    """The highest `success_rate` and `clean_rate` of any trick on the episodes at these places.

    `trick` is the one that succeeds most. A robot with no `steer` has no floor.
    """
    settings = replace(world.settings, sensing=Sensing(), reward=RewardWeights())
    if not settings.robot.steers:
        return None

    def race() -> cache.Entry:
        return {}, _race(
            blind_simulator(replace(world, settings=settings), device), torch.tensor(episodes)
        )

    is_named = isinstance(world.traffic, str) and world.traffic in registry.TRAFFIC
    try:
        if world.perturbed or not (is_named and registry.is_built_in(settings.robot)):
            return race()[1]
        described = replace(settings, robot=describe(settings.robot))
        place = world.dataset.fingerprint, world.suite.fingerprint, episodes.tolist(), device.type
        identity = (*place, described, world.traffic)
        return cache.cached("floor", identity, fingerprints.of_trajsim(), race)[1]
    except Exception as error:  # the run itself is whole, and must not be lost to this
        if not is_failure(error):
            raise
        warnings.warn(f"there is no blind floor, as its episodes raised {error!r}", stacklevel=2)
        return None


def blind_simulator(world: World, device: torch.device) -> Simulator:
    """A Simulator of these episodes that forecasts nothing."""
    options = EnvOptions(world.scenario, predictor=None, device=device, compile=False)
    return Simulator.adapted(options, 1, Mode(history=False), world)


@torch.no_grad()
def wins(simulator: Simulator, drivers: Drivers, which: Tensor, episodes: Tensor) -> Tensor:
    """(len(which), 2) the successes and the clean episodes of each driver, among these episodes."""
    pairs = torch.cartesian_prod(torch.arange(len(which)), episodes).to(simulator.device)
    total = torch.zeros(len(which), 2, device=simulator.device)
    for place, episode in (part.T for part in pairs.split(ROWS_AT_ONCE)):
        state, seen = simulator.reset([0] * len(place), episode.tolist())
        own = take_rows(drivers, which.to(place.device)[place])
        while state.running.any():
            action = own.act(simulator.settings, seen.terrain, Progress.of(seen))
            was_running = state.running
            state, seen, step = simulator.step(state, action)
            won = torch.stack([was_running & (step.outcome == SUCCESS), step.clean], 1)
            total.index_add_(0, place, won.float())
            # A predictor that keeps state knows its episodes by their rows.
            if not (state.running.all() or simulator.stateful_predictors):
                rows = state.running.nonzero()[:, 0]
                state, seen, own, place = take_rows((state, seen, own, place), rows)
    return total.cpu()


def _race(simulator: Simulator, episodes: Tensor) -> dict[str, Any]:
    tricks, count = family(simulator.settings), len(episodes)
    drivers = Tricks.of(tricks, torch.zeros((), device=simulator.device))
    heats = () if simulator.engine.replays else [heat for heat in HEATS if heat[0] < count]
    which, total, done = torch.arange(len(tricks)), torch.zeros(len(tricks), 2), 0
    for upto, kept in (*heats, (count, len(tricks))):
        total += wins(simulator, drivers, which, episodes[done:upto])
        # The best at either score go on.
        rank = total.argsort(dim=0, descending=True, stable=True).argsort(dim=0).amin(1)
        leaders = rank.argsort(stable=True)[:kept]
        which, total, done = which[leaders], total[leaders], upto
    success, clean = (total.amax(0).double() / count).tolist()
    best = tricks[int(which[total[:, 0].argmax()])]
    return {"success_rate": success, "clean_rate": clean, "trick": str(best)}
