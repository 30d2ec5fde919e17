"""The one training loop: a cosine schedule, with validation, early stopping and resume."""

import copy
import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from trajsim._compile.compiler import Compiler, should_compile
from trajsim._compile.descent import Descent
from trajsim._util.devices import pick_device
from trajsim._util.errors import InputError, exit_as_error
from trajsim._util.locks import locks_out_folder
from trajsim._util.noise import key_of
from trajsim._util.progress import progress_bar
from trajsim._util.tensor_files import (
    RESUME_FILE,
    check_training_folder,
    read_tensors,
    restore_training,
    store_training,
)
from trajsim._util.trees import to_device
from trajsim._util.validation import parse
from trajsim._util.vectors import norm
from trajsim.data.leakage import training_record
from trajsim.forecasting.benchmarks import Benchmark, load_benchmark
from trajsim.forecasting.survey import site_for
from trajsim.forecasting.windows import Batch, Windows
from trajsim.interfaces.predictor import Task

from . import augment, checkpoint, optimisers
from .class_gru import NaiveGru
from .joint import Joint
from .layers import mixed_precision
from .learned import LearnedPredictor, Scales
from .schedule import Schedule, TrainingProgress, plan
from .shipped import WEIGHTS, find_weights
from .validation import Validation

SORTED_TOGETHER = 48  # batches drawn at once and regrouped by size, so that little is padding
STEPS_THAT_REPAY_COMPILING = 2000
NOISE_TEMPERATURES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.2)


@exit_as_error()
@locks_out_folder
def train(
    model_name: str,
    benchmark_name: str,
    out: str | Path,
    *,
    data: str | Path | None = None,
    start: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str | None = None,
    resume: bool = False,
    progress: bool = True,
) -> dict[str, Any]:
    """Train a predictor on `train`, and keep the weights that do best on `val`.

    Args:
        model_name: A predictor that learns, such as `joint`.
        benchmark_name: A benchmark; or a scenario or its file, for the windows of its loop.
        out: The folder to train into.
        data: Other recordings than the benchmark's usual ones.
        start: What to fine-tune: a checkpoint, or the model's name for its shipped weights.
        settings: Changes to the recipe: the fields of `Schedule`, and the model's options by name.
        seed: For the first weights and the batches.
        device: `cpu` or `cuda`; by default the best at hand.
        resume: Go on with the training that was begun in `out`.
        progress: Show a progress bar.

    Returns:
        The record of the training: its data, schedule, best step and error, and learning curve.
    """
    out, where, kind = Path(out), pick_device(device), checkpoint.find_model(model_name)
    benchmark = load_benchmark(benchmark_name)
    origin = None if start is None else _starting_point(start, model_name, benchmark.task)
    schedule = plan(model_name, benchmark, origin, settings or {}, _begun(out, model_name, resume))
    options: object = parse(kind.Options, schedule.options, model_name)
    check_training_folder(out, resume)
    dataset = benchmark.load(data or benchmark.dataset)
    training, held_out = (benchmark.windows(dataset, split) for split in ("train", "val"))
    partial = benchmark.partial_windows(dataset) if schedule.partial else training

    torch.manual_seed(key_of(seed))
    model = kind(benchmark.task, _scales(training, benchmark.task, origin), options)
    if origin:
        model.inherit(origin)
    model.to(where)
    for windows in (training, held_out, partial):
        windows.site = site_for(model, dataset, benchmark.task, windows.recordings, where)
    kept = copy.deepcopy(model) if schedule.average else model  # what is validated and saved
    weights = nn.ModuleList([model, kept]) if schedule.average else model
    optimiser = optimisers.make_optimiser(schedule.optimiser, model, schedule.weight_decay)
    step_weight = _step_weight(benchmark).to(where)
    in_loop = benchmark.planning_horizon is not None
    validation = Validation(held_out, schedule.validation_windows, step_weight, in_loop)
    source = {"model": model_name, "benchmark": benchmark_name, "dataset": benchmark.dataset}
    source |= {"data": Path(dataset.name).name, "fingerprint": dataset.fingerprint}
    run = {**source, "seed": seed, "schedule": asdict(schedule)}
    run |= {"started_from": origin.trained_on} if origin else {}
    state = TrainingProgress(**restore_training(out, run, weights, optimiser) if resume else {})

    def validate() -> float:
        error, scene, agent = validation.errors(kept)
        if not math.isfinite(error):
            raise InputError(f"training diverged by step {state.step}; lower the learning_rate")
        state.curve.append({"step": state.step, "scene_min_ade": scene, "agent_min_ade": agent})
        state.since_best += 1
        if error < state.best_error:
            state.best_error, state.best_step, state.since_best = error, state.step, 0
            kept.trained_on = {**run, "step": state.step, "val_error": error}
            kept.trained_on |= training_record(dataset)
            checkpoint.save(kept, out / checkpoint.FILE_NAME)
        return error

    if origin and not resume:
        state.first_error = validate()  # the weights to beat
    store_training(out, run, asdict(state), weights, optimiser)  # from here on it can be resumed

    remaining = 0 if schedule.minutes else schedule.steps - state.step
    pays = remaining >= STEPS_THAT_REPAY_COMPILING
    compiler = Compiler(should_compile(None, pays, where) if model.capturable else False, where)
    if where.type == "cpu":  # on a GPU, a graph of the whole step gains more, and at once
        model.fuse(compiler)
    padded = compiler.active and where.type == "cuda"

    def loss(batch: Batch, share: Tensor) -> Tensor:
        with mixed_precision(where):
            return model.train().loss(batch, step_weight, share)

    descend = Descent(loss, optimiser, schedule.clip, compiler)
    with progress_bar(f"training {model_name}", 100, progress) as show:
        while state.validations < schedule.validations and state.since_best < schedule.patience:
            torch.manual_seed(key_of((seed, state.step)))  # so that a resumed run is the same run
            whole, cut = (_draw(each, model, schedule, padded) for each in (training, partial))
            state.validations += 1
            while schedule.share(state) < state.validations / schedule.validations:
                began = time.process_time()
                share = schedule.share(state)
                batch = next(cut if torch.rand(()) < schedule.partial * (1 - share) else whole)
                arguments = to_device((batch, torch.tensor(share)), where)
                descend(schedule.learning_rate_at(share), *arguments)
                state.step += 1
                if schedule.average:
                    optimisers.blend(kept, model, 1 / max(schedule.average * state.step, 1))
                state.seconds += time.process_time() - began
                show(int(100 * share))
            error = validate()
            store_training(out, run, asdict(state), weights, optimiser)
            note = f"step {state.step}, val {error:.4g} m, best {state.best_error:.4g} m"
            show(int(100 * schedule.share(state)), note)
    _calibrate(out / checkpoint.FILE_NAME, validation)
    return {**run, **asdict(state), "out": str(out)}


def _starting_point(start: str | Path, model_name: str, task: Task) -> LearnedPredictor:
    """The model to fine-tune, from a path, its name, or a shipped file's (`joint.pedestrians`)."""
    path = Path(start)
    if start == model_name:
        if (nearest := find_weights(model_name, task)) is None:
            raise InputError(f"{model_name} ships no weights for {task.name} to start from")
        path = nearest
    elif not path.exists() and (shipped := WEIGHTS / f"{start}.safetensors").is_file():
        path = shipped
    origin = checkpoint.load(path)
    if origin.name != model_name:
        raise InputError(f"{start} holds weights for {origin.name}, not {model_name}")
    return origin


def _begun(out: Path, model_name: str, resume: bool) -> dict[str, Any] | None:
    """The schedule of the run of this model that is to be resumed, if there is one."""
    if not (resume and (out / RESUME_FILE).exists()):
        return None
    run = read_tensors(out / RESUME_FILE)[1].get("run", {})
    return run["schedule"] if run.get("model") == model_name else None


def _calibrate(path: Path, validation: Validation) -> None:
    """Make the best weights as sure of their futures as they deserve to be on `val`."""
    model = checkpoint.load(path).to(validation.step_weight.device)
    if "temperature" in model.trained_on:
        return
    if isinstance(model, Joint):
        model.temper(temperature := validation.temperature(model))
    elif isinstance(model, NaiveGru):
        # Real steps are mostly smooth, with rare jolts. A Gaussian fitted to them jolts at every
        # step, and the jolts add up to a random walk that strays farther than anyone does.
        options = model.options

        def energy(temperature: float) -> float:
            model.options = replace(options, temperature=temperature)
            return validation.energy(model)

        temperature = min(NOISE_TEMPERATURES, key=energy)
        model.options = replace(options, temperature=temperature)
    else:
        return
    model.trained_on["temperature"] = temperature
    if validation.in_loop and (regions := validation.regions(model)):
        model.trained_on["regions"] = regions
    checkpoint.save(model, path)


def _step_weight(benchmark: Benchmark) -> Tensor:
    """(F,) with mean 1. For a loop, steps past the planning horizon count for less and less."""
    horizon = benchmark.task.horizon
    seconds = torch.arange(1, horizon.future + 1) * horizon.dt
    weight = ((benchmark.planning_horizon or math.inf) / seconds).clamp(max=1) ** 3
    return weight / weight.mean()


def _scales(windows: Windows, task: Task, origin: LearnedPredictor | None) -> Scales:
    """The typical lengths of the windows, but for those that inherited weights depend on."""
    if origin and origin.shares_map(task):
        return origin.scales
    batch = windows.batch(windows.spread(1024))
    history, known = batch.history, batch.scored.any(-1)
    now = history.position[:, :, -1]

    def typical(vectors: Tensor) -> float:
        return max(float(norm(vectors).square().mean().sqrt()), 1e-3)

    scales = Scales(
        step=typical(history.displacements()[:, :, -1][known]),
        travel=typical((batch.future - now[:, :, None])[batch.scored]),
        extent=typical(now[known][:, :2] - torch.tensor(task.symmetry.centre)),
        altitude=float(now[known][:, 2:].sum(1).mean()),
    )
    return (
        replace(scales, step=origin.scales.step, travel=origin.scales.travel) if origin else scales
    )


def _draw(
    windows: Windows, model: LearnedPredictor, schedule: Schedule, padded: bool
) -> Iterator[Batch]:
    """Endless random batches. `padded` ones come in few shapes, as each needs a CUDA graph."""
    size = schedule.batch
    while True:
        index = torch.randint(len(windows), (SORTED_TOGETHER * size,))
        index = index[windows.size[index].argsort()].view(SORTED_TOGETHER, size)
        for rows in index[torch.randperm(SORTED_TOGETHER)]:
            batch = _padded(windows.batch(rows)) if padded else windows.batch(rows)
            batch = augment.shorten(augment.transform(batch, model.task.symmetry))
            if schedule.degraded:
                batch = augment.degrade(batch, schedule.degraded, model.scales.step)
            yield batch


def _padded(batch: Batch) -> Batch:
    """The batch with absent agents added, up to a power of two."""
    agents, history = batch.known.shape[1], batch.history

    def pad(values: Tensor) -> Tensor:
        absent = max(2 ** (agents - 1).bit_length(), 4) - agents
        return torch.cat([values, values.new_zeros(len(values), absent, *values.shape[2:])], 1)

    def with_padded(record: Any, *fields: str) -> Any:
        return record._replace(**{name: pad(getattr(record, name)) for name in fields})

    history = with_padded(history, "position", "seen", "id", "kind")
    return with_padded(batch, "future", "known", "scored")._replace(history=history)
