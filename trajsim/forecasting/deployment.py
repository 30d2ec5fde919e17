"""A predictor made ready for use outside the simulator, with its site and its regions."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from trajsim._util.errors import InputError, check_choice, check_unused
from trajsim.config import registry
from trajsim.config.options import DEMO, PredictorLike
from trajsim.data.scenarios import load_dataset, load_scenario
from trajsim.datatypes.dataset import Dataset
from trajsim.datatypes.site import Site
from trajsim.forecasting.benchmarks import loop_benchmark
from trajsim.forecasting.calibration import calibrate, with_stored_regions
from trajsim.forecasting.loading import load_predictor
from trajsim.forecasting.survey import CPU, survey
from trajsim.interfaces.predictor import Predictor, Task
from trajsim.interfaces.scenario import Scenario


class Deployment(NamedTuple):
    """A predictor on the CPU, and what it needs to forecast at one place."""

    model: Predictor  # as it was loaded
    predictor: Predictor  # the same with regions, if any could be had
    task: Task
    site: Site | None  # of one row


def deploy(
    predictor: PredictorLike,
    scenario: str | Path | Scenario,
    data: str | Path | None,
    recording: str | None,
) -> Deployment:
    """Load a predictor for a scenario's task. `Forecaster` describes the arguments."""
    scenario = load_scenario(scenario)
    task = scenario.task()
    model = load_predictor(predictor, task, CPU)
    if model is None or model.looks_ahead:
        raise InputError(f"{registry.label(predictor)} cannot forecast live tracks")
    # Generated traffic says nothing of a real place, but a scenario file's own tracks do.
    if data is None and not task.name.startswith(registry.OWN):
        check_unused({"recording": recording}, "with no data")
        return Deployment(model, with_stored_regions(model, task), task, None)
    dataset, site = load_dataset(scenario, data or DEMO), None
    if model.reads_site:
        place = place_of(dataset, recording)
        site = survey(place, task, CPU).site(place.recordings[:1])
        site = site._replace(source=torch.tensor([-1]))  # live tracks are of no recording
    else:
        check_unused(
            {"recording": recording}, f"on {registry.label(predictor)}, which reads no map"
        )
    calibrated = calibrate(model, loop_benchmark(scenario), dataset, task.samples, CPU)
    return Deployment(model, calibrated, task, site)


def place_of(dataset: Dataset, recording: str | None) -> Dataset:
    """The part of a dataset that shares a map with the recording of this name."""
    layouts = {each.name: each.layout for each in dataset.recordings}
    if recording is None and len(dataset.layouts) == 1:
        return dataset
    if recording is None:
        raise InputError(
            f"{dataset.name} has {len(dataset.layouts)} maps; name the place by one of its "
            f"recordings, such as recording={next(iter(layouts))!r}"
        )
    check_choice("recording", recording, layouts)
    chosen, grids = layouts[recording], dataset.grids
    return replace(
        dataset,
        recordings=[replace(r, layout=0) for r in dataset.recordings if r.layout == chosen],
        layouts=[dataset.layouts[chosen]],
        grids=grids and grids._replace(distance=grids.distance[chosen, None]),
    )
