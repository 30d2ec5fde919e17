"""`trajsim.evaluate`: an agent, a predictor and a suite in; a Run out."""

import platform
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pydantic_core import to_jsonable_python

from trajsim import __version__, registry
from trajsim.agent import AgentLike, Setup, load_agent
from trajsim.data.recording import Array
from trajsim.engine.accelerate import should_compile
from trajsim.errors import check_count
from trajsim.evaluation.rollout import Rollout, Stopwatch
from trajsim.evaluation.run import Run, check_vacant
from trajsim.evaluation.summary import summarise
from trajsim.evaluation.tables import tabulate, traffic_table
from trajsim.predictor import PredictorLike, load_predictor, name_of
from trajsim.progress import progress_bar
from trajsim.scenario import DEMO, Scenario
from trajsim.tensors import pick_device
from trajsim.world import World

CPU_BATCH, GPU_BATCH = 50, 500
COMPILING_PAYS_FROM = 200  # episodes


def evaluate(
    scenario: str | Path | Scenario,
    *,
    agent: AgentLike = "mppi",
    predictor: PredictorLike = "joint",
    data: str | Path = DEMO,
    split: str = "test",
    suite: str = "hard",
    traffic: str = "replay",
    episodes: int | None = None,
    seed: int = 0,
    device: str | None = None,
    compile: bool | None = None,
    neighbours: int | None = None,
    samples: int | None = None,
    forecast_every: int | None = None,
    batch: int | None = None,
    out: str | Path | None = None,
    progress: bool = False,
) -> Run:
    """Run the first `episodes` of a suite, all by default, and save them to any `out`."""
    where = pick_device(device)
    batch = batch if batch is not None else CPU_BATCH if where.type == "cpu" else GPU_BATCH
    check_count("batch", batch)
    check_count("seed", seed, least=0, most=2**64 - 1)
    if episodes is not None:
        check_count("episodes", episodes)
    if out is not None:
        check_vacant(out)
    with progress_bar(f"preparing {data}", None, progress):
        world = World.load(
            scenario,
            data,
            split,
            suite,
            traffic=traffic,
            neighbours=neighbours,
            samples=samples,
            forecast_every=forecast_every,
        )
    count = min(episodes or len(world.suite), len(world.suite))
    bench = Bench(world, agent, predictor, seed, where, compile, long=count >= COMPILING_PAYS_FROM)

    # Episodes of like length share a batch, so that few sit idle while the last one ends.
    order, batch = np.argsort(world.suite.duration[:count], kind="stable"), min(batch, count)
    parts = []
    with progress_bar("evaluating", count, progress) as show:
        for done in range(0, count, batch):
            index = order[done : done + batch]
            parts.append(tabulate(world, index, bench.begin(index, batch).finish()))
            show(done + len(index))
    run = bench.run(parts)
    timings = {
        f"{what}_ms_per_step": _median_ms(laps) for what, laps in bench.stopwatch.laps.items()
    }
    run.summary.update({"batch": int(batch), **summarise(run.episodes), **timings})
    if out is not None:
        run.save(out)
    return run


class Bench:
    """An agent and a predictor, set up to run a world's episodes."""

    def __init__(
        self,
        world: World,
        agent: AgentLike,
        predictor: PredictorLike,
        seed: int,
        device: torch.device,
        compile: bool | None = False,
        long: bool = False,
    ) -> None:
        self.world, self.seed, self.stopwatch = world, int(seed), Stopwatch(device)
        self.agent, model = load_agent(agent), load_predictor(predictor, world.task, device)
        compile_agent = should_compile(compile, long, device)
        self.agent.start(Setup(world.settings, name_of(predictor, model), device, compile_agent))
        # The engine's share of an evaluation is too small to repay compiling, so only on request.
        self.loop = world.loop(
            model,
            lambda observation: observation,
            device,
            compile=bool(compile),
            history=True,
            free_motion=self.agent.looks_ahead,
        )
        self.description = {
            "scenario": world.settings.name,
            "data": world.dataset.name,
            "data_fingerprint": world.dataset.fingerprint,
            "data_files": world.dataset.provenance,
            "cleaning": world.dataset.cleaning,
            "split": world.split,
            "suite": world.suite_name,
            "suite_fingerprint": world.suite.fingerprint,
            "agent": registry.label(agent),
            "predictor": registry.label(predictor),
            "traffic": "replay",
            "looks_ahead": self.agent.looks_ahead or (model is not None and model.looks_ahead),
            "seed": self.seed,
            "device": str(device),
            "compile": compile,
        }

    def begin(self, index: Array, batch: int) -> Rollout:
        padded = torch.from_numpy(np.resize(index, batch)).to(self.loop.engine.device)
        return Rollout(self.loop, self.agent, padded, len(index), self.seed, self.stopwatch)

    def run(self, parts: list[dict[str, pd.DataFrame]]) -> Run:
        """From what `tabulate` gave for each batch. Its summary has no metrics yet."""
        world = self.world
        tables = {name: _in_suite_order([part[name] for part in parts], world) for name in parts[0]}
        return Run(
            summary=dict(self.description),
            settings=to_jsonable_python(asdict(world.settings)),
            versions=_versions(),
            layouts=[layout.to_text() for layout in world.dataset.layouts],
            traffic=traffic_table(world, tables["episodes"]),
            files=world.dataset.files,
            **tables,
        )


def _in_suite_order(parts: list[pd.DataFrame], world: World) -> pd.DataFrame:
    filled = [part for part in parts if len(part)]
    if not filled:
        return pd.DataFrame({"episode": pd.Series(dtype=str), "step": pd.Series(dtype=int)})
    place = {id: index for index, id in enumerate(world.suite.ids)}
    table = pd.concat(filled).sort_values("episode", key=lambda ids: ids.map(place), kind="stable")
    ids = dict.fromkeys({"hidden_agent", "contact_with"} & set(table), "Int64")
    return table.astype(ids).reset_index(drop=True)


def _median_ms(laps: list[float]) -> float | None:
    return 1000 * float(np.median(laps)) if laps else None


@cache
def _versions() -> dict[str, Any]:
    libraries = {name: version(name) for name in ("torch", "numpy", "gymnasium", "shapely")}
    return {"trajsim": __version__, "python": platform.python_version(), **libraries}
