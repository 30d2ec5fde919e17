"""The one training loop: a cosine schedule, with validation, early stopping and resume."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from trajsim.checked import Checked, parse
from trajsim.data.benchmarks import Benchmark, load_benchmark
from trajsim.data.windows import Batch, Windows
from trajsim.engine.noise import key_of
from trajsim.errors import InputError
from trajsim.evaluation.forecast_metrics import best_of_samples, displacement_errors
from trajsim.progress import progress_bar
from trajsim.tensor_files import check_training_folder, restore_training, store_training
from trajsim.tensors import norm, pick_device, to_device

from . import augment, checkpoint
from .learned import LearnedPredictor, Scales
from .recipes import recipe

SORTED_TOGETHER = 8  # batches drawn at once and regrouped by size, so that little is padding


@dataclass(frozen=True)
class Schedule(Checked):
    steps: PositiveInt = 4000
    minutes: PositiveFloat | None = None  # a budget of processor time, instead of `steps`
    batch: PositiveInt = 128
    learning_rate: PositiveFloat = 2e-3
    weight_decay: NonNegativeFloat = 0.05
    optimiser: Literal["adamw", "rmsprop"] = "adamw"
    clip: PositiveFloat = 1.0  # the gradient's greatest norm
    validations: PositiveInt = 12  # spread evenly over the run
    validation_windows: PositiveInt = 2048
    patience: PositiveInt = 5  # validations in a row with no improvement before it stops
    options: dict[str, Any] = field(default_factory=dict)  # the model's own

    def share(self, state: "Progress") -> float:
        """How much of the run is done, from 0 to 1."""
        return state.seconds / (60 * self.minutes) if self.minutes else state.step / self.steps

    def learning_rate_at(self, share: float) -> float:
        return (
            self.learning_rate * min(1.0, 0.02 + share / 0.03) * (1 + math.cos(math.pi * share)) / 2
        )


@dataclass
class Progress:
    step: int = 0
    validations: int = 0
    best_step: int = 0
    since_best: int = 0  # validations
    best_error: float = math.inf  # metres, on `val`
    seconds: float = 0.0  # of processor time, without validation


def train(
    model_name: str,
    benchmark_name: str,
    out: str | Path,
    *,
    data: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    device: str | None = None,
    resume: bool = False,
    progress: bool = True,
) -> dict[str, Any]:
    """Train into the folder `out`, keeping the weights that validate best. Returns their record.

    `settings` override the recipe: the fields of `Schedule`, and the model's options by name.
    """
    out, where, kind = Path(out), pick_device(device), checkpoint.find_model(model_name)
    benchmark = load_benchmark(benchmark_name)
    schedule = _schedule(recipe(model_name, benchmark_name) | dict(settings or {}))
    options: object = parse(kind.Options, schedule.options, model_name)
    check_training_folder(out, resume)
    dataset = benchmark.load(data or benchmark.dataset)
    training, validation = (benchmark.windows(dataset, split) for split in ("train", "val"))

    torch.manual_seed(key_of(seed))
    model = kind(benchmark.task, _measure_scales(training, benchmark), options).to(where)
    optimiser = _optimiser(model, schedule)
    step_weight = _step_weight(benchmark).to(where)
    source = {"model": model_name, "benchmark": benchmark_name, "dataset": benchmark.dataset}
    source |= {"data": Path(dataset.name).name, "fingerprint": dataset.fingerprint}
    run = {**source, "seed": seed, "schedule": asdict(schedule)}
    state = Progress(**restore_training(out, run, model, optimiser) if resume else {})
    store_training(out, run, asdict(state), model, optimiser)  # from here on it can be resumed

    with progress_bar(f"training {model_name}", 100, progress) as show:
        while state.validations < schedule.validations and state.since_best < schedule.patience:
            torch.manual_seed(key_of((seed, state.step)))  # so that a resumed run is the same run
            batches = _draw(training, benchmark, schedule.batch)
            state.validations += 1
            while schedule.share(state) < state.validations / schedule.validations:
                began = time.process_time()
                _learn(
                    model, optimiser, next(batches), step_weight, schedule, schedule.share(state)
                )
                state.step, state.seconds = (
                    state.step + 1,
                    state.seconds + time.process_time() - began,
                )
                show(int(100 * schedule.share(state)))
            error = _validate(
                model, validation, step_weight, benchmark, schedule.validation_windows
            )
            if not math.isfinite(error):
                raise InputError(f"training diverged by step {state.step}; lower the learning_rate")
            state.since_best += 1
            if error < state.best_error:
                state.best_error, state.best_step, state.since_best = error, state.step, 0
                model.trained_on = {**run, "step": state.step, "val_error": error}
                checkpoint.save(model, out / checkpoint.FILE_NAME)
            store_training(out, run, asdict(state), model, optimiser)
            note = f"step {state.step}, val {error:.4g} m, best {state.best_error:.4g} m"
            show(int(100 * schedule.share(state)), note)
    return {**run, **asdict(state), "out": str(out)}


def _schedule(settings: dict[str, Any]) -> Schedule:
    ours = {name: settings.pop(name) for name in vars(Schedule()) if name in settings}
    return parse(Schedule, {**ours, "options": settings}, "training settings")


def _learn(
    model: LearnedPredictor,
    optimiser: torch.optim.Optimizer,
    batch: Batch,
    step_weight: Tensor,
    schedule: Schedule,
    share: float,
) -> None:
    for group in optimiser.param_groups:
        group["lr"] = schedule.learning_rate_at(share)
    with _mixed_precision(step_weight.device):
        loss = model.train().loss(to_device(batch, step_weight.device), step_weight, share)
    optimiser.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), schedule.clip, foreach=True)
    optimiser.step()


def _optimiser(model: LearnedPredictor, schedule: Schedule) -> torch.optim.Optimizer:
    if schedule.optimiser == "rmsprop":
        return torch.optim.RMSprop(
            model.parameters(), weight_decay=schedule.weight_decay, foreach=True
        )
    groups = [
        {"params": [p for p in model.parameters() if (p.ndim > 1) == decays], "weight_decay": decay}
        for decays, decay in ((True, schedule.weight_decay), (False, 0.0))
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)


def _mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it; emulated, it would be slower."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, native)


def _step_weight(benchmark: Benchmark) -> Tensor:
    """(F,) with mean 1. For a loop, steps past the planning horizon count for less and less."""
    horizon = benchmark.task.horizon
    seconds = torch.arange(1, horizon.future + 1) * horizon.dt
    weight = ((benchmark.planning_horizon or math.inf) / seconds).clamp(max=1) ** 3
    return weight / weight.mean()


def _measure_scales(windows: Windows, benchmark: Benchmark) -> Scales:
    batch = windows.batch(windows.spread(1024))
    history, known = batch.history, batch.scored.any(-1)
    now = history.position[:, :, -1]

    def typical(vectors: Tensor) -> float:
        return max(float(norm(vectors).square().mean().sqrt()), 1e-3)

    return Scales(
        step=typical(history.displacements()[:, :, -1][known]),
        travel=typical((batch.future - now[:, :, None])[batch.scored]),
        extent=typical(now[known][:, :2] - torch.tensor(benchmark.task.symmetry.centre)),
        altitude=float(now[known][:, 2:].sum(1).mean()),
    )


def _draw(windows: Windows, benchmark: Benchmark, size: int) -> Iterator[Batch]:
    while True:
        index = torch.randint(len(windows), (SORTED_TOGETHER * size,))
        index = index[windows.size[index].argsort()].view(SORTED_TOGETHER, size)
        for rows in index[torch.randperm(SORTED_TOGETHER)]:
            yield augment.shorten(augment.transform(windows.batch(rows), benchmark.task.symmetry))


@torch.no_grad()
def _validate(
    model: LearnedPredictor, windows: Windows, step_weight: Tensor, benchmark: Benchmark, most: int
) -> float:
    """Scene best-of-K ADE. A planner also needs each agent covered, so a loop adds the agent's."""
    ways = (True, False) if benchmark.planning_horizon else (True,)
    model.eval()
    total = agents = 0.0
    for batch in windows.batches(most):
        batch = to_device(batch, step_weight.device)
        with _mixed_precision(step_weight.device):
            forecast = model.predict(batch.history, len(step_weight), model.task.samples)
        weight = batch.scored * step_weight
        error = (displacement_errors(forecast, batch) * weight[:, None]).sum(-1)
        total += sum(float(best_of_samples(error, by_scene).sum()) for by_scene in ways) / len(ways)
        agents += float(weight.sum())
    return total / agents
