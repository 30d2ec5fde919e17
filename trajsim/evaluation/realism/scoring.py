"""`trajsim.realism`: a traffic model's reactions beside real ones, and beside three baselines."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trajsim._util import noise
from trajsim._util.errors import check_count, exit_as_error
from trajsim._util.intervals import mean_interval, median_interval
from trajsim._util.progress import progress_bar
from trajsim.config import registry
from trajsim.datatypes.arrays import Array
from trajsim.evaluation.realism.encounters import Encounter, Source, find_encounters, gaps
from trajsim.evaluation.realism.fitting import fit
from trajsim.evaluation.realism.replay import Paths, Stage
from trajsim.interfaces.scenario import Scenario
from trajsim.traffic.classic import Orca, SocialForces
from trajsim.traffic.loading import load_traffic

REAL, BASELINES = "real", ("no reaction", "ORCA", "social forces")
MEDIANS = ("passing_distance", "reaction_time")  # the other measures are means
REACTING = 0.3  # personal spaces from the straight path at which a reaction has begun


@exit_as_error()
def realism(
    source: str | Path | Scenario = "encounters",
    *,
    traffic: Any = "reactive",
    data: str | Path | None = None,
    split: str = "test",
    draws: int = 4,
    seed: int = 0,
    progress: bool = False,
) -> dict[str, Any]:
    """Score traffic models on real encounters.

    The robot is replayed. The model gets the other's path straightened, as its recording, and what
    it makes of that is compared with the real path.

    Args:
        source: `encounters`, in which people met a robot or a cart; or a scenario, in whose
            recordings agents met each other.
        traffic: A traffic model, or a list of them.
        data: Other recordings than the usual ones, which for a scenario are its demo traffic.
        split: `test`, `val` or `train`. The baselines are fitted on `train`.
        draws: Times that each encounter is played, with another person drawn.
        seed: For those draws.
        progress: Show a progress bar.

    Returns:
        Plain JSON values. `rows` has each model's measures, which docs/traffic.md defines.
    """
    check_count("draws", draws, most=100)
    given = traffic if isinstance(traffic, list | tuple) else [traffic]
    for each in given:
        load_traffic(each)
    with progress_bar("finding encounters", None, progress):
        place = Source.load(source, data)
        found = find_encounters(place, split)
    with progress_bar("fitting the baselines, once", None, progress):
        classic = [model(fit(model, place)) for model in (Orca, SocialForces)]
    models = dict(zip(BASELINES, ["replay", *classic], strict=True))
    for each in given:
        name = registry.label(each)
        models[f"{name} ({len(models)})" if name in (*models, REAL) else name] = each

    truth, stage = (Stage(place, found, real=real) for real in (True, False))
    real, straight = (each.play(each.cast("replay"), [0]) for each in (truth, stage))
    seeds = [noise.key_of((seed, draw)) for draw in range(draws)]
    values = {REAL: _measure(place, found, real, real, straight)}
    with progress_bar("replaying", len(models), progress) as show:
        for done, (name, model) in enumerate(models.items(), 1):
            simulators, own = stage.cast(model), seeds[:1] if name in BASELINES else seeds
            plays = [
                _measure(place, found, stage.play(simulators, [s]), real, straight) for s in own
            ]
            values[name] = {key: np.concatenate([each[key] for each in plays]) for key in plays[0]}
            show(done)
    stretch = np.array([each.stretch(place.settings) for each in found])
    classes, counts = np.unique([each.kinds[0] for each in found], return_counts=True)
    names = list(place.settings.classes)
    return {
        "source": place.name,
        "data": place.dataset.name,
        "data_fingerprint": place.dataset.fingerprint,
        "data_files": place.dataset.provenance,
        "split": split,
        "looks_ahead": False,
        "seed": seed,
        "encounters": len(found),
        "stretches": len(set(stretch)),
        "classes": {names[kind]: int(count) for kind, count in zip(classes, counts, strict=True)},
        "rows": {name: _summary(name, values, stretch) for name in values},
    }


def _measure(
    source: Source, found: Sequence[Encounter], paths: Paths, real: Paths, straight: Paths
) -> dict[str, Array]:
    """Each measure's value (E,) in each encounter; NaN where it has none."""
    settings, stride, within = source.settings, source.settings.stride, paths.within

    def mean(values: Tensor) -> Tensor:
        counts = within[:, -values.shape[1] :]
        return (values * counts).sum(1) / counts.sum(1)

    def rate(values: Tensor) -> Tensor:
        return (values[:, stride:] - values[:, :-stride]) / settings.forecast.dt

    radii = torch.tensor(list(settings.classes.values()))
    reach = radii[torch.tensor([each.kinds for each in found])].sum(1, keepdim=True)
    layout = torch.tensor([each.recording.layout for each in found])
    offset, velocity = paths.person - paths.robot, rate(paths.person[..., :2])
    astray = (paths.person - straight.person)[..., :2].norm(dim=-1)
    began = (astray < REACTING * settings.contact.personal_space).cumprod(1).sum(1)
    lead = (offset[..., :2].norm(dim=-1).argmin(1) - began) * settings.dt
    measures = {
        "path_error": paths.error(real),
        "passing_distance": paths.passing(),
        "reaction_time": torch.where(began < astray.shape[1], lead, torch.nan),
        "speed": mean(velocity.norm(dim=-1)),
        "acceleration": mean(rate(velocity).square().sum(-1)).sqrt(),
        "contact": (gaps(settings, offset, reach) < 0).any(1),
        "bystander_contact": mean(paths.bystander < 0),
        "off_map": mean(source.terrain.clearance(layout, paths.person) < 0),
    }
    return {name: each.double().numpy() for name, each in measures.items()}


def _summary(name: str, values: dict[str, dict[str, Array]], stretch: Array) -> dict[str, Any]:
    """A model's measures with their intervals, and its path error less each baseline's."""
    row: dict[str, Any] = {"intervals": {}}
    for key, each in values[name].items():
        known, stretches = each[~np.isnan(each)], np.resize(stretch, len(each))
        middle, interval = (
            (np.median, median_interval) if key in MEDIANS else (np.mean, mean_interval)
        )
        row[key] = float(middle(known)) if len(known) else None
        row["intervals"][key] = (ends := interval(each, stretches)) and list(ends)
    if name not in (REAL, *BASELINES):
        error = values[name]["path_error"].reshape(-1, len(stretch)).mean(0)
        changes = {other: error - values[other]["path_error"] for other in BASELINES}
        row["path_error_against"] = {
            other: {
                "difference": float(each.mean()),
                "interval": (e := mean_interval(each, stretch)) and list(e),
            }
            for other, each in changes.items()
        }
    return row
