"""The one training loop: AdamW on a cosine schedule, with validation, early stopping and resume."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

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
from trajsim.tensors import norm, pick_device, to_device

from . import augment, checkpoint
from .learned import LearnedPredictor, Scales
from .recipes import recipe

RESUME_FILE = "resume.safetensors"
VALIDATION_WINDOWS = 2048
SORTED_TOGETHER = 8  # batches drawn at once and regrouped by size, so that little is padding


@dataclass(frozen=True)
class Schedule(Checked):
    steps: PositiveInt = 4000
    batch: PositiveInt = 128
    learning_rate: PositiveFloat = 2e-3
    weight_decay: NonNegativeFloat = 0.05
    validate_every: PositiveInt = 250
    patience: PositiveInt = 12  # validations in a row with no improvement before it stops
    options: dict[str, Any] = field(default_factory=dict)  # the model's own


@dataclass
class Progress:
    step: int = 0
    best_step: int = 0
    best_error: float = math.inf  # metres, on `val`
    seconds: float = 0.0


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
    options = parse(kind.Options, schedule.options, model_name)
    if resume and not (out / RESUME_FILE).exists():
        raise InputError(f"{out} holds no training to resume")
    if not resume and out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty; add --resume to go on there, or choose another")
    dataset = benchmark.load(data or benchmark.dataset)
    training, validation = (benchmark.windows(dataset, split) for split in ("train", "val"))

    torch.manual_seed(key_of(seed))
    model = kind(benchmark.task, _measure_scales(training, benchmark), options).to(where)
    optimiser = _optimiser(model, schedule)
    step_weight = _step_weight(benchmark).to(where)
    source = {"model": model_name, "benchmark": benchmark_name, "dataset": benchmark.dataset}
    source |= {"data": Path(dataset.name).name, "fingerprint": dataset.fingerprint}
    run = {**source, "seed": seed, "schedule": asdict(schedule)}
    state = _restore(out / RESUME_FILE, run, model, optimiser) if resume else Progress()

    patience = schedule.patience * schedule.validate_every
    with progress_bar(f"training {model_name}", schedule.steps, progress) as show:
        while state.step < schedule.steps and state.step - state.best_step < patience:
            began = time.perf_counter()
            torch.manual_seed(key_of((seed, state.step)))  # so that a resumed run is the same run
            model.train()
            count = min(schedule.validate_every, schedule.steps - state.step)
            for batch in _draw(training, benchmark, schedule.batch, count):
                for group in optimiser.param_groups:
                    group["lr"] = _learning_rate(schedule, state.step)
                with torch.autocast(where.type, torch.bfloat16, _has_fast_bfloat16(where)):
                    loss = model.loss(to_device(batch, where), step_weight)
                optimiser.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
                optimiser.step()
                state.step += 1
                show(state.step)
            error = _validate(model, validation, step_weight, benchmark)
            if not math.isfinite(error):
                raise InputError(f"training diverged by step {state.step}; lower the learning_rate")
            state.seconds += time.perf_counter() - began
            if error < state.best_error:
                state.best_error, state.best_step = error, state.step
                model.trained_on = {**run, "step": state.step, "val_error": error}
                checkpoint.save(model, out / checkpoint.FILE_NAME)
            _store(out / RESUME_FILE, run, state, model, optimiser)
            show(state.step, f"val {error:.4g} m, best {state.best_error:.4g} m")
    return {**run, **asdict(state), "out": str(out)}


def _schedule(settings: dict[str, Any]) -> Schedule:
    ours = {name: settings.pop(name) for name in vars(Schedule()) if name in settings}
    return parse(Schedule, {**ours, "options": settings}, "training settings")


def _learning_rate(schedule: Schedule, step: int) -> float:
    warm_up = min(1.0, (step + 1) / (0.03 * schedule.steps))
    return schedule.learning_rate * warm_up * (1 + math.cos(math.pi * step / schedule.steps)) / 2


def _optimiser(model: LearnedPredictor, schedule: Schedule) -> torch.optim.Optimizer:
    groups = [
        {"params": [p for p in model.parameters() if (p.ndim > 1) == decays], "weight_decay": decay}
        for decays, decay in ((True, schedule.weight_decay), (False, 0.0))
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _step_weight(benchmark: Benchmark) -> Tensor:
    """(F,) with mean 1. For a loop, steps past the planning horizon count for less and less."""
    horizon = benchmark.task.horizon
    seconds = torch.arange(1, horizon.future + 1) * horizon.dt
    weight = ((benchmark.planning_horizon or math.inf) / seconds).clamp(max=1) ** 3
    return weight / weight.mean()


def _measure_scales(windows: Windows, benchmark: Benchmark) -> Scales:
    batch = next(windows.batches(1024, most=1024))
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


def _draw(windows: Windows, benchmark: Benchmark, size: int, count: int) -> Iterator[Batch]:
    for done in range(0, count, SORTED_TOGETHER):
        batches = min(SORTED_TOGETHER, count - done)
        index = torch.randint(len(windows), (batches * size,))
        index = index[windows.size[index].argsort()].view(batches, size)
        for rows in index[torch.randperm(batches)]:
            yield augment.shorten(augment.transform(windows.batch(rows), benchmark.task.symmetry))


@torch.no_grad()
def _validate(
    model: LearnedPredictor, windows: Windows, step_weight: Tensor, benchmark: Benchmark
) -> float:
    """Scene best-of-K ADE. A planner also needs each agent covered, so a loop adds the agent's."""
    ways = (True, False) if benchmark.planning_horizon else (True,)
    model.eval()
    total = agents = 0.0
    for batch in windows.batches(128, most=VALIDATION_WINDOWS):
        batch = to_device(batch, step_weight.device)
        forecast = model.predict(batch.history, len(step_weight), model.task.samples)
        weight = batch.scored * step_weight
        error = (displacement_errors(forecast, batch) * weight[:, None]).sum(-1)
        total += sum(float(best_of_samples(error, by_scene).sum()) for by_scene in ways) / len(ways)
        agents += float(weight.sum())
    return total / agents


def _store(
    path: Path,
    run: dict[str, Any],
    state: Progress,
    model: LearnedPredictor,
    optimiser: torch.optim.Optimizer,
) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": tensor for name, tensor in moments.items()}
    checkpoint.write_tensors(path, tensors, {"run": run, "progress": asdict(state)})


def _restore(
    path: Path, run: dict[str, Any], model: LearnedPredictor, optimiser: torch.optim.Optimizer
) -> Progress:
    tensors, fields = checkpoint.read_tensors(path)
    for key, value in run.items():
        if fields["run"][key] != value:
            raise InputError(f"{path.parent} was trained with {key} {fields['run'][key]}, not {value}")
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in tensors.items():
        owner, _, name = key.partition("/")
        groups.setdefault(owner, {})[name] = tensor
    model.load_state_dict(groups.pop("model"))
    moments = {int(index): group for index, group in groups.items()}
    optimiser.load_state_dict({**optimiser.state_dict(), "state": moments})
    return Progress(**fields["progress"])
