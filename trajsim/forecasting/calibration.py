"""Conformal regions: how far from its forecasts the truth falls, for any predictor.

An agent's region at a step is the union of a disc round each future (in the air, a cylinder). The
radii are the predictor's own `spread`, or 1 if it has none, times a factor for the class and the
step. The factors are the quantiles at which the regions hold the truth often enough on `val`,
when the predictor sees it through the run's own sensor.
"""

import inspect
import math
import warnings
from pathlib import Path

import torch
from torch import Tensor

from trajsim._util import cache
from trajsim._util.errors import InputError, is_failure
from trajsim._util.trees import replaced, take_rows, to_device
from trajsim.config import fingerprints, registry
from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.dataset import Dataset
from trajsim.datatypes.forecast import Forecast, History, miss
from trajsim.forecasting.benchmarks import Benchmark
from trajsim.forecasting.checks import checked_forecast, shaped_forecast
from trajsim.forecasting.survey import site_for
from trajsim.forecasting.windows import Batch, Windows
from trajsim.interfaces.predictor import Predictor, Task

LEVEL = 0.9
WINDOWS = 1500
LEAST_TRACKS = 10  # a class with fewer takes the factors of all classes together
SHAPED_BY = ("forecasting", "data", "datatypes", "sensors/sensor.py", "_util/noise.py")


class Calibrated(Predictor):
    """A predictor whose forecasts carry the `radius` of their regions."""

    def __init__(self, predictor: Predictor, factors: Tensor) -> None:
        self.predictor, self.factors = predictor, factors  # (classes, F)
        self.looks_ahead, self.capturable = predictor.looks_ahead, predictor.capturable
        self.compiles, self.__name__ = predictor.compiles, registry.label(predictor)
        self.reads_site, self.conditional = predictor.reads_site, predictor.conditional

    def is_built_in(self) -> bool:
        return self.predictor.is_built_in()

    def predict(self, history: History, steps: int, samples: int) -> Forecast:
        made = shaped_forecast(self.predictor, history, steps, samples)
        factors = self.factors[history.kind * history.valid][:, None, :, :steps]
        return replaced(made, radius=factors * _spread(made), spread=None)


def calibrate(
    predictor: Predictor,
    benchmark: Benchmark,
    dataset: Dataset,
    samples: int,
    device: torch.device,
    sensed_by: Settings | None = None,
) -> Predictor:
    """The predictor with regions, fitted on the dataset's `val` split; with none, it has none.

    `sensed_by` gives the sensing to fit under, which is otherwise perfect. The factors of built-in
    predictors are cached.
    """

    def fit() -> cache.Entry:
        try:
            windows = benchmark.windows(dataset, "val", sensed_by)
        except InputError:
            return {}, {}
        windows.site = site_for(predictor, dataset, benchmark.task, windows.recordings, device)
        factors = fit_factors(predictor, windows, benchmark.task._replace(samples=samples), device)
        return {} if factors is None else {"factors": factors.numpy()}, {}

    def calibrated(arrays: dict[str, Array]) -> Predictor:
        factors = arrays.get("factors")
        return (
            predictor
            if factors is None
            else Calibrated(predictor, torch.tensor(factors).to(device))
        )

    if not predictor.is_built_in():
        return calibrated(fit()[0])
    code = [Path(inspect.getfile(type(predictor))).parent]
    code += [cache.CORE / name for name in SHAPED_BY]
    identity = (
        type(predictor),
        fingerprints.of_object(predictor),
        benchmark.task,
        benchmark.neighbours,
        dataset.fingerprint,
        samples,
        sensed_by and sensed_by.sensing,
    )
    return calibrated(cache.cached("regions", identity, cache.code_stamp(*code), fit)[0])


def with_stored_regions(predictor: Predictor, task: Task) -> Predictor:
    """The predictor with the regions that its training fitted with no map, if it has any."""
    stored = getattr(predictor, "trained_on", {}).get("regions")
    if stored is None:
        return predictor
    return Calibrated(predictor, torch.tensor([stored[name] for name in task.classes]))


def fit_factors(
    predictor: Predictor, windows: Windows, task: Task, device: torch.device, most: int = WINDOWS
) -> Tensor | None:
    """(classes, F) the factors that hold the truth in these windows; None if none can be had."""
    found, errors = [], []
    for batch in windows.batches(most):
        batch = take_rows(batch, batch.scored.flatten(1).any(1))
        if not len(batch.future):
            continue
        try:
            found.append(_scores(predictor, to_device(batch, device), task.samples))
        except Exception as error:  # it will fail the episodes in which it does this
            if not is_failure(error):
                raise
            errors.append(error)
    if len(errors) > len(found):
        warnings.warn(
            f"{registry.label(predictor)} has no regions, as on val's windows, which hold no "
            f"robot, it raised {errors[0]!r}",
            stacklevel=2,
        )
        return None
    return _factors(found, task) if found else None


@torch.no_grad()
def _scores(predictor: Predictor, batch: Batch, samples: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each agent's least factor (F,) that would hold it (NaN if unknown), class and track."""
    history = batch.history._replace(true_future=batch.future if predictor.looks_ahead else None)
    made = checked_forecast(predictor, history, batch.future.shape[2], samples)
    score = (miss(made.position - batch.future[:, None]) / _spread(made)).amin(1)
    counted = batch.scored.any(-1)
    track = batch.recording[:, None] * 2**32 + history.id
    columns = score.masked_fill(~batch.scored, torch.nan), history.kind, track
    return columns[0][counted].cpu(), columns[1][counted].cpu(), columns[2][counted].cpu()


def _factors(found: list[tuple[Tensor, Tensor, Tensor]], task: Task) -> Tensor:
    classes, steps = len(task.classes), task.horizon.future
    score, kind, track = (torch.cat(column) for column in zip(*found, strict=True))
    factors = torch.zeros(classes, steps)
    for step in range(steps):
        known = ~score[:, step].isnan()
        for each in range(classes):
            own = known & (kind == each)
            values = score[own if len(track[own].unique()) >= LEAST_TRACKS else known, step]
            # Where no track lasts so long, the step before stands in.
            factors[each, step] = _quantile(values) if len(values) else factors[each, step - 1]
    return factors


def _quantile(scores: Tensor) -> Tensor:
    """The finite-sample quantile of split conformal prediction, at `LEVEL`."""
    return scores.kthvalue(min(math.ceil((len(scores) + 1) * LEVEL), len(scores))).values


def _spread(made: Forecast) -> Tensor:
    return (
        torch.ones_like(made.position[..., 0])
        if made.spread is None
        else made.spread.clamp(min=1e-6)
    )
