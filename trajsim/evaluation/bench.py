"""An agent and a predictor, set up to run a world's episodes a batch at a time."""

import platform
from copy import copy
from dataclasses import asdict
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from pydantic_core import to_jsonable_python

from trajsim import __version__, registry
from trajsim.agent import AgentLike, Setup, load_agent
from trajsim.calibration import calibrate
from trajsim.data.benchmarks import loop_benchmark
from trajsim.data.recording import Array
from trajsim.engine.accelerate import should_compile
from trajsim.engine.loop import Loop, as_it_is
from trajsim.engine.observation import Observation
from trajsim.evaluation.rollout import Crash, Rollout
from trajsim.evaluation.run import Run, Tables
from trajsim.evaluation.summary import summarise
from trajsim.evaluation.tables import join, tabulate, traffic_table
from trajsim.predictor import Predictor, PredictorLike, load_predictor, name_of
from trajsim.world import World


class Bench:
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
        self.world, self.seed, self.device, self.compile = world, int(seed), device, compile
        self.agent, self.model = load_agent(agent), load_predictor(predictor, world.task, device)
        self.compiles = should_compile(compile, long, device)
        name, layouts = name_of(predictor, self.model), world.dataset.layouts
        self.agent.start(Setup(world.settings, name, device, self.compiles, layouts))
        world.check_unseen(self.agent, f"the agent {registry.label(agent)}")
        world.check_unseen(self.model, f"the predictor {registry.label(predictor)}")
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
            "traffic": world.traffic,
            "sensing": {k: v for k, v in asdict(world.settings.sensing).items() if v},
            "looks_ahead": self.agent.looks_ahead or bool(self.model and self.model.looks_ahead),
            "seed": self.seed,
            "device": device.type,
            "compile": compile,
        }

    @cached_property
    def calibrated(self) -> Predictor | None:
        if self.model is None or not self.agent.reads_regions:
            return self.model
        dataset, settings = self.world.dataset, self.world.settings
        benchmark = loop_benchmark(self.world.scenario, settings)
        return calibrate(self.model, benchmark, dataset, settings.samples, self.device, settings)

    @cached_property
    def loop(self) -> Loop[Observation]:
        # The engine's share of an evaluation is too small to repay compiling, so only on request.
        return self.world.loop(
            self.calibrated,
            as_it_is,
            self.device,
            compile=bool(self.compile),
            history=True,
            free_motion=self.agent.looks_ahead,
        )

    def on(self, world: World) -> Self:
        """The same agent and predictor, for other episodes of the same place."""
        bench = copy(self)
        bench.calibrated = self.calibrated
        vars(bench).pop("loop", None)
        bench.world, bench.compile = world, False
        return bench

    def begin(self, index: Array, batch: int) -> Rollout:
        padded = torch.from_numpy(np.resize(index, batch)).to(self.device)
        return Rollout(self.loop, self.agent, padded, len(index), self.seed)

    def tables(self, index: Array, batch: int) -> Tables:
        """Run these episodes. If the batch raises, its halves are run, to find the ones that do."""
        try:
            return tabulate(self.world, index, self.begin(index, batch).finish())
        except Crash:
            halves = np.array_split(index, 2)
        return join([self.tables(half, batch if self.compiles else len(half)) for half in halves])


def header(world: World, description: dict[str, Any]) -> dict[str, Any]:
    """All that is known of a run before it begins."""
    return {
        "summary": to_jsonable_python(description),
        "settings": to_jsonable_python(asdict(world.settings)),
        "versions": _versions(),
        "layouts": [layout.to_text() for layout in world.dataset.layouts],
        "files": world.dataset.files,
    }


def assemble(world: World, description: dict[str, Any], parts: list[Tables]) -> Run:
    """A run from its batches, in whatever order they came."""
    place, tables = {id: index for index, id in enumerate(world.suite.ids)}, join(parts)
    laps = tables.pop("laps").groupby("what")["seconds"].median()
    tables = {name: _in_order(table, place) for name, table in tables.items()}
    timings = {
        f"{what}_ms_per_step": 1000 * float(laps[what]) if what in laps else None
        for what in ("planner", "predictor")
    }
    return Run(
        **header(world, description | summarise(tables["episodes"]) | timings),
        traffic=traffic_table(world, tables["episodes"]),
        **tables,
    )


def _in_order(table: pd.DataFrame, place: dict[str, int]) -> pd.DataFrame:
    table = table.sort_values("episode", key=lambda ids: ids.map(place), kind="stable")
    ids = dict.fromkeys({"hidden_agent", "contact_with"} & set(table), "Int64")
    return table.astype(ids).reset_index(drop=True)


@cache
def _versions() -> dict[str, Any]:
    libraries = {name: version(name) for name in ("torch", "numpy", "gymnasium", "shapely")}
    return {"trajsim": __version__, "python": platform.python_version(), **libraries}
