"""Fitting a traffic model's traits to the encounters of a `train` split."""

from collections.abc import Sequence
from typing import cast

import torch

from trajsim._util import cache, noise
from trajsim._util.trees import map_tensors
from trajsim.datatypes.arrays import Array
from trajsim.evaluation.realism.encounters import ENCOUNTERS, Encounter, Source, find_encounters
from trajsim.evaluation.realism.replay import Stage
from trajsim.traffic.fitted import Fitted

LEAST, MOST = 30, 300  # encounters: a class with fewer takes the fit of all classes together
POPULATION, GENERATIONS = 4, 40  # of the differential evolution; candidates for each trait
SHAPED_BY = ("traffic", "evaluation/realism", "interfaces/traffic.py")


def fit(model: type[Fitted], source: Source) -> dict[str, dict[str, float]]:
    """By class, the traits with the least path error and mismatch of passing distances.

    The two count alike, in metres. The mismatch is the Wasserstein distance between the simulated
    and the real distributions. The result is cached.
    """

    def search() -> cache.Entry:
        found, classes = find_encounters(source, "train"), source.settings.classes
        pooled, traits = None, {}
        for kind, name in enumerate(classes):
            own = [each for each in found if each.kinds[0] == kind]
            if LEAST <= len(own) < len(found):
                traits[name] = _best(model, source, own)
            elif own or (classes[name] and source.name != ENCOUNTERS):
                traits[name] = pooled = pooled or _best(model, source, found)
        return {}, traits

    code = cache.code_stamp(*(cache.CORE / name for name in SHAPED_BY))
    identity = model.__name__, source.name, source.dataset.fingerprint
    return cache.cached("traits", identity, (code, source.settings, GENERATIONS), search)[1]


def _best(model: type[Fitted], source: Source, found: Sequence[Encounter]) -> dict[str, float]:
    from scipy.optimize import differential_evolution

    found = found[:: -(-len(found) // MOST)]
    truth, stage = (Stage(source, found, alone=True, real=real) for real in (True, False))
    real = truth.play(truth.cast("replay"), [0])
    simulators, bounds = stage.cast(model()), model.bounds(source.settings)
    # A few encounters are each played with several people, so that no lucky draw is fitted.
    seeds = [noise.key_of(seed) for seed in range(-(-MOST // len(found)))]
    real = map_tensors(lambda each: torch.cat([each] * len(seeds)), real)
    real_passing = real.passing().sort().values

    def loss(traits: Array) -> Array:
        candidates = torch.from_numpy(traits.T).float()
        for simulator, people in zip(simulators, stage.people, strict=True):
            fitted = cast(Fitted, simulator.engine.traffic)
            fitted.candidates = candidates.repeat_interleave(len(seeds) * len(people), 0)
        paths = stage.play(simulators, seeds * len(candidates))
        each = real._replace(person=real.person.repeat(len(candidates), 1, 1))
        passing = paths.passing().view(len(candidates), -1).sort().values
        mismatch = (passing - real_passing).abs().mean(1)
        return (paths.error(each).view(len(candidates), -1).mean(1) + mismatch).numpy()

    best = differential_evolution(
        loss,
        list(bounds.values()),
        popsize=POPULATION,
        maxiter=GENERATIONS,
        tol=0.002,
        strategy="currenttobest1bin",
        mutation=(0.4, 0.8),
        recombination=0.9,
        rng=0,
        polish=False,
        vectorized=True,
        updating="deferred",
    )
    return {name: float(f"{value:.3g}") for name, value in zip(bounds, best.x, strict=True)}
