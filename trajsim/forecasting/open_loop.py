"""`trajsim.forecast`: a predictor's errors on a benchmark's windows."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from trajsim._util import noise
from trajsim._util.devices import pick_device
from trajsim._util.errors import InputError, check_count, check_unused, exit_as_error
from trajsim._util.intervals import mean_interval
from trajsim._util.progress import progress_bar
from trajsim._util.trees import to_device
from trajsim.config import registry
from trajsim.config.options import DEMO, PredictorLike
from trajsim.data.leakage import check_other_cuts, check_unseen
from trajsim.datatypes.arrays import Array
from trajsim.datatypes.forecast import Forecast
from trajsim.forecasting import coverage, metrics
from trajsim.forecasting.benchmarks import UNITS, Benchmark, folds_of, load_benchmark
from trajsim.forecasting.calibration import calibrate
from trajsim.forecasting.checks import checked_forecast
from trajsim.forecasting.exchange import Predictions
from trajsim.forecasting.loading import load_predictor
from trajsim.forecasting.survey import site_for
from trajsim.forecasting.window_dataset import WindowDataset
from trajsim.forecasting.windows import Batch, Windows
from trajsim.interfaces.predictor import Predictor

BASELINE = "constant-velocity-sampled"
LENGTHS = (
    *("scene_min_ade", "scene_min_fde"),
    *("agent_min_ade", "agent_min_fde"),
    *("most_likely_ade", "most_likely_fde"),
)
OTHERS = ("miss_rate", "nll", "collision_rate", "true_collision_rate")
NEAR = ("near_most_likely_ade", "near_agent_min_ade")  # of loops, which are scored in metres
CROWDED = 4  # agents in a window
STRETCH = 20.0  # seconds of a ground recording that are resampled together


@exit_as_error()
def forecast(
    benchmark: str,
    *,
    predictor: PredictorLike = "joint",
    predictions: str | Path | None = None,
    data: str | Path | None = None,
    split: str = "test",
    samples: int | None = None,
    windows: int | None = None,
    seed: int = 0,
    device: str | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Score a predictor open loop, on a benchmark's windows.

    Args:
        benchmark: A benchmark's name; or a scenario or its file, for the windows of its loop.
        predictor: A built-in name, a checkpoint, `file.py:Name`, a Predictor or a function.
        predictions: In its place, a file of forecasts that were made elsewhere.
        data: Other recordings than the benchmark's usual ones; for a scenario, `demo` too.
        split: `test`, `val` or `train`.
        samples: Futures in a forecast; by default the benchmark's.
        windows: Score only so many, evenly spread.
        seed: For the predictor's sampling.
        device: `cpu` or `cuda`; by default the best at hand.
        progress: Show a progress bar.

    Returns:
        Plain JSON values, with lengths in `unit`. docs/metrics.md defines them.
    """
    if predictions is not None:
        check_unused({"predictor": predictor != "joint", "samples": samples}, "with predictions")
    elif folds := folds_of(benchmark):
        options: dict[str, Any] = {"data": data, "split": split, "samples": samples, "seed": seed}
        options |= {"device": device, "progress": progress, "windows": windows}
        return _mean_of_folds(
            benchmark, [forecast(f, predictor=_in_fold(predictor, f), **options) for f in folds]
        )
    protocol, where = load_benchmark(benchmark), pick_device(device)
    dataset = protocol.load(data or protocol.dataset)
    numbered, most = WindowDataset(protocol, dataset, split), windows
    cut, index = numbered.cut, numbered.spread(most)
    if predictions is not None:
        predictor = Predictions(Path(predictions).expanduser(), numbered, index)
        samples = predictor.samples
    samples = protocol.task.samples if samples is None else samples
    check_count("samples", samples, most=256)
    model, baseline = (load_predictor(each, protocol.task, where) for each in (predictor, BASELINE))
    if model is None or baseline is None:
        raise InputError("name a predictor to score; `none` makes no forecasts")
    trained_on = getattr(model, "trained_on", {})
    if data != DEMO:
        check_other_cuts(model, "this predictor", protocol.dataset, protocol.task.name)
    check_unseen(model, f"the predictor {registry.label(predictor)}", dataset, split)
    cut.site, sizes = (
        site_for(model, dataset, protocol.task, cut.recordings, where),
        cut.size[index],
    )
    with progress_bar("calibrating", None, progress):
        calibrated = model if predictions else calibrate(model, protocol, dataset, samples, where)

    ours, theirs, regions, done, future = [], [], [], 0, protocol.task.horizon.future
    with progress_bar("forecasting", len(sizes), progress) as show, torch.no_grad():
        for batch in cut.batches(most):
            batch = to_device(_prepared(batch, model, seed), where)
            made = checked_forecast(calibrated, batch.history, future, samples)
            if made.weight.shape[1] > 1:  # a model may have fewer; the baseline gets as many
                samples = made.weight.shape[1]
            ours.append(_score(made, batch, cut, protocol, in_full=True))
            regions.append(coverage.of_windows(made, batch, stretches(batch, cut, protocol)))
            made = checked_forecast(baseline, batch.history, future, samples)
            theirs.append(_score(made, batch, cut, protocol, in_full=False))
            show(done := done + len(batch.future))
    tracks, unit = pd.concat(ours), UNITS[protocol.unit]
    names = (*LENGTHS, *OTHERS, *(NEAR if protocol.planning_horizon else ()))
    covered, ends = coverage.summarise(pd.concat(regions), unit)
    crowded = tracks[tracks["agents"] >= CROWDED]
    return {
        "benchmark": protocol.task.name,
        "data": dataset.name,
        "data_fingerprint": dataset.fingerprint,
        "data_files": dataset.provenance,
        "split": split,
        "predictor": registry.label(predictor),
        "trained_on": trained_on.get("benchmark"),
        "looks_ahead": model.looks_ahead,
        "samples": samples,
        "seed": seed,
        "unit": protocol.unit,
        "windows": len(sizes),
        **_means(tracks, names, unit),
        **covered,
        "intervals": {name: _interval(tracks, name, unit) for name in names} | {"coverage": ends},
        "crowded": {
            "windows": int((sizes >= CROWDED).sum()),
            **_means(crowded, LENGTHS, unit),
        },
        "by_class": {
            protocol.task.classes[k]: _of_class(rows, unit) for k, rows in tracks.groupby("kind")
        },
        "by_horizon": _by_horizon(tracks, protocol, unit),
        "by_stretch": _by_stretch(tracks, protocol, unit),
        "baseline": {"predictor": BASELINE, **_means(pd.concat(theirs), LENGTHS, unit)},
        "files": dataset.files,
    }


def _prepared(batch: Batch, model: Predictor, seed: int) -> Batch:
    history = batch.history._replace(key=noise.mix(batch.history.key, noise.key_of(seed)))
    return batch._replace(
        history=history._replace(true_future=batch.future if model.looks_ahead else None)
    )


def _score(
    made: Forecast, batch: Batch, windows: Windows, protocol: Benchmark, in_full: bool
) -> pd.DataFrame:
    """A row for each track that is known to its window's end. Lengths are in metres."""
    whole = batch.scored.all(-1)
    batch = batch._replace(scored=batch.scored & whole[..., None])
    error = metrics.displacement_errors(made, batch)
    columns = {}
    for name, each in (("ade", error.mean(-1)), ("fde", error[..., -1])):
        columns[f"scene_min_{name}"] = metrics.best_of_samples(each, by_scene=True)
        columns[f"agent_min_{name}"] = metrics.best_of_samples(each, by_scene=False)
        columns[f"most_likely_{name}"] = metrics.likeliest(each, made.weight)
    if protocol.planning_horizon:
        near = error[..., : round(protocol.planning_horizon / made.dt)].mean(-1)
        columns |= zip(NEAR, (metrics.likeliest(near, made.weight), near.amin(1)), strict=True)
    if in_full:
        touches = metrics.collides(made.position, batch.scored, protocol.touching)
        truly = metrics.collides(batch.future[:, None], batch.scored, protocol.touching)
        best = error.mean(-1).sum(2).argmin(1)[:, None, None, None]
        columns |= {
            "miss_rate": columns["agent_min_fde"] > protocol.miss,
            "nll": metrics.surprise(made, batch),
            "collision_rate": (touches * made.weight[..., None]).sum(1),
            "true_collision_rate": truly[:, 0],
            "kind": batch.history.kind,
            "agents": whole.sum(1, keepdim=True).expand_as(whole),
            **{
                f"step_{f}": e for f, e in enumerate(error.take_along_dim(best, 1)[:, 0].unbind(-1))
            },
        }
    table = pd.DataFrame({name: column[whole].cpu().numpy() for name, column in columns.items()})
    window = whole.nonzero()[:, 0].cpu().numpy()
    pixel = np.array([windows.recordings[i].pixel or np.nan for i in batch.recording.tolist()])
    return table.assign(stretch=stretches(batch, windows, protocol)[window], pixel=pixel[window])


def stretches(batch: Batch, windows: Windows, protocol: Benchmark) -> Array:
    """(B,) the name of each window's stretch."""
    sources = [windows.recordings[i] for i in batch.recording.tolist()]
    seconds = batch.frame.cpu().numpy() * windows.recordings[0].dt
    parts = seconds // STRETCH if protocol.task.dimensions == 2 else 0 * seconds
    return np.array([s.group or f"{s.name} {p}" for s, p in zip(sources, parts, strict=True)])


def _means(tracks: pd.DataFrame, names: tuple[str, ...], unit: float) -> dict[str, Any]:
    means = {
        name: tracks[name].astype(float).mean() / (unit if name in LENGTHS else 1) for name in names
    }
    return {
        "tracks": len(tracks),
        **{k: None if np.isnan(v) else float(v) for k, v in means.items()},
    }


def _interval(tracks: pd.DataFrame, name: str, unit: float) -> list[float] | None:
    values = tracks[name].to_numpy(float) / (unit if name in LENGTHS else 1)
    ends = mean_interval(values, tracks["stretch"].to_numpy())
    return ends and list(ends)


def _of_class(tracks: pd.DataFrame, unit: float) -> dict[str, Any]:
    result = _means(tracks, LENGTHS, unit)
    result["intervals"] = {name: _interval(tracks, name, unit) for name in LENGTHS}
    if tracks["pixel"].notna().all():
        result["pixels"] = _means(tracks[list(LENGTHS)].div(tracks["pixel"], axis=0), LENGTHS, 1)
    return result


def _by_horizon(tracks: pd.DataFrame, protocol: Benchmark, unit: float) -> dict[str, list[float]]:
    """The error at each step, under the future with the scene's best ADE."""
    steps, dt = range(protocol.task.horizon.future), protocol.task.horizon.dt
    return {
        "seconds": [round((step + 1) * dt, 6) for step in steps],
        "error": [float(tracks[f"step_{step}"].mean()) / unit for step in steps],
    }


def _by_stretch(tracks: pd.DataFrame, protocol: Benchmark, unit: float) -> dict[str, list[Any]]:
    """Columns with a row for each stretch and class, from which two predictors can be paired."""
    groups = tracks.groupby(["stretch", "kind"])
    table = groups[["scene_min_ade", "most_likely_ade"]].mean().astype(float) / unit
    table = table.round(6).assign(tracks=groups.size()).reset_index()
    table["class"] = [protocol.task.classes[kind] for kind in table.pop("kind")]
    return {str(name): column.tolist() for name, column in table.items()}


def _in_fold(predictor: PredictorLike, fold: str) -> PredictorLike:
    """The predictor's folder for this fold, if it was trained on all; else the predictor."""
    nested = isinstance(predictor, str | Path) and Path(predictor, fold).is_dir()
    return Path(str(predictor), fold) if nested else predictor


def _mean_of_folds(name: str, folds: list[dict[str, Any]]) -> dict[str, Any]:
    """The mean of the folds' results. Each counts the same, as in the papers."""

    def mean(results: list[dict[str, Any]], names: tuple[str, ...]) -> dict[str, float | None]:
        values = {name: [result[name] for result in results] for name in names}
        return {
            name: None if None in each else float(np.mean(each)) for name, each in values.items()
        }

    shared = ("data", "data_files", "split", "predictor", "looks_ahead", "samples", "seed", "unit")
    return {
        "benchmark": name,
        **{key: folds[0][key] for key in shared},
        **{key: sum(fold[key] for fold in folds) for key in ("windows", "tracks")},
        **mean(folds, (*LENGTHS, *OTHERS)),
        "baseline": {"predictor": BASELINE, **mean([fold["baseline"] for fold in folds], LENGTHS)},
        "folds": {fold["benchmark"]: fold for fold in folds},
    }
