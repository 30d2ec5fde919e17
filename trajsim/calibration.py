"""Conformal regions: how far from its forecasts the truth falls, for any predictor.

An agent's region at a step is the union of a disc round each future (in the air, a cylinder). The
radii are the predictor's own `spread`, or 1 if it has none, times a factor for the class and the
step. The factors are the quantiles at which the regions hold the truth often enough on `val`.
"""

import inspect
import math
from pathlib import Path

import torch
from torch import Tensor

from trajsim import registry
from trajsim.data import cache
from trajsim.data.benchmarks import Benchmark
from trajsim.data.dataset import Dataset
from trajsim.data.windows import Batch
from trajsim.errors import InputError, is_failure
from trajsim.predictor import Forecast, History, Predictor, checked_forecast, miss
from trajsim.tensors import to_device

LEVEL = 0.9
WINDOWS = 1500
LEAST_TRACKS = 10  # a class with fewer takes the factors of all classes together


class Calibrated(Predictor):
    """A predictor whose forecasts carry the `radius` of their regions."""

    def __init__(self, predictor: Predictor, factors: Tensor) -> None:
        self.predictor, self.factors = predictor, factors  # (classes, F)
        self.looks_ahead, self.capturable = predictor.looks_ahead, predictor.capturable
        self.built_in, self.__name__ = predictor.is_built_in(), registry.label(predictor)

    def is_built_in(self) -> bool:
        return self.built_in

    def predict(self, history: History, steps: int, samples: int) -> Forecast:
        made = checked_forecast(self.predictor, history, steps, samples)
        factors = self.factors[history.kind * history.valid][:, None, :, :steps]
        return made._replace(radius=factors * _spread(made), spread=None)


def calibrate(
    predictor: Predictor, benchmark: Benchmark, dataset: Dataset, samples: int, device: torch.device
) -> Predictor:
    """On the dataset's `val` split; with none, it stays as it is. Built-in ones are cached."""
    try:
        windows = benchmark.windows(dataset, "val")
    except InputError:
        return predictor

    def fit() -> cache.Entry:
        found = []
        for batch in windows.batches(WINDOWS):
            try:
                found.append(_scores(predictor, to_device(batch, device), samples))
            except Exception as error:  # it will fail the episodes in which it does this
                if not is_failure(error):
                    raise
        return {"factors": _factors(found, benchmark).numpy()}, {}

    if not predictor.is_built_in():
        return Calibrated(predictor, torch.from_numpy(fit()[0]["factors"]).to(device))
    weights = predictor.state_dict().values() if isinstance(predictor, torch.nn.Module) else ()
    model = cache.fingerprint(type(predictor), *(tensor.cpu().numpy() for tensor in weights))
    code = Path(__file__), Path(inspect.getfile(type(predictor))).parent, cache.CORE / "data"
    identity = (model, benchmark.task, benchmark.neighbours, dataset.fingerprint, samples)
    arrays, _ = cache.cached("regions", identity, cache.code_stamp(*code), fit)
    return Calibrated(predictor, torch.tensor(arrays["factors"], device=device))


@torch.no_grad()
def _scores(predictor: Predictor, batch: Batch, samples: int) -> tuple[Tensor, Tensor, Tensor]:
    """For each agent: the least factor (F,) that would hold it, NaN where unknown; class; track."""
    history = batch.history._replace(true_future=batch.future if predictor.looks_ahead else None)
    made = checked_forecast(predictor, history, batch.future.shape[2], samples)
    score = (miss(made.position - batch.future[:, None]) / _spread(made)).amin(1)
    counted = batch.scored.any(-1)
    track = batch.recording[:, None] * 2**32 + history.id
    columns = score.masked_fill(~batch.scored, torch.nan), history.kind, track
    return columns[0][counted].cpu(), columns[1][counted].cpu(), columns[2][counted].cpu()


def _factors(found: list[tuple[Tensor, Tensor, Tensor]], benchmark: Benchmark) -> Tensor:
    classes, steps = len(benchmark.task.classes), benchmark.task.horizon.future
    if not found:
        return torch.zeros(classes, steps)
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
    """The finite-sample one of split conformal prediction."""
    return scores.kthvalue(min(math.ceil((len(scores) + 1) * LEVEL), len(scores))).values


def _spread(made: Forecast) -> Tensor:
    return (
        torch.ones_like(made.position[..., 0])
        if made.spread is None
        else made.spread.clamp(min=1e-6)
    )
