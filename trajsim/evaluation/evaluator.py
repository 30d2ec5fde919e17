"""An agent and a predictor, set up to run a world's episodes a batch at a time."""

import platform
from collections.abc import Mapping
from copy import copy
from dataclasses import asdict, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic_core import to_jsonable_python

from trajsim import __version__
from trajsim._compile.compiler import should_compile
from trajsim._util.devices import device_here
from trajsim._util.errors import InputError, check_unused
from trajsim.config import registry
from trajsim.config.options import AgentLike, EnvOptions, Options, RunOptions
from trajsim.data.scenarios import scenario_file
from trajsim.datatypes.arrays import Array
from trajsim.dynamics.described import describe
from trajsim.engine.stages import Mode
from trajsim.episodes.world import World
from trajsim.evaluation.agents.loading import load_agent
from trajsim.evaluation.agents.policies import Policy
from trajsim.evaluation.metrics.names import title_of
from trajsim.evaluation.metrics.own import MetricsLike, load_metrics
from trajsim.evaluation.metrics.summary import summarise
from trajsim.evaluation.notes import latency_summary
from trajsim.evaluation.rollout import Crash, Rollout, Timing
from trajsim.evaluation.runs.run import SCORING, Run, Tables
from trajsim.evaluation.tables import join, tabulate, traffic_table
from trajsim.forecasting.benchmarks import loop_benchmark
from trajsim.forecasting.calibration import calibrate
from trajsim.forecasting.loading import load_predictor, name_of
from trajsim.interfaces.agent import Setup
from trajsim.interfaces.numpy_planner import OneByOne
from trajsim.interfaces.predictor import Predictor
from trajsim.simulator import Simulator


class Evaluator:
    """An agent and a predictor, set up to run a world's episodes.

    Args:
        options: Those by which `world` was loaded, or any with the same predictor and device.
        long: Whether so many episodes will be run that compiling the agent pays.
        parameters: The agent's.
        how: What to keep, and the time that the agent has.
    """

    has_run = False

    def __init__(
        self,
        world: World,
        options: Options,
        agent: AgentLike,
        seed: int = 0,
        metrics: MetricsLike = None,
        long: bool = False,
        parameters: Mapping[str, Any] | None = None,
        how: RunOptions | None = None,
    ) -> None:
        self.world, self.options, self.seed = world, options, int(seed)
        self.device = device = device_here(options.device)
        predictor, compile = options.predictor, options.compile
        self.how = how = how or RunOptions()
        self.agent = load_agent(agent, parameters, how.timeout)
        self.model = load_predictor(predictor, world.task, device)
        self.metrics, self.compiles = load_metrics(metrics), should_compile(compile, long, device)
        if not isinstance(self.agent, Policy):
            check_unused({"observation": options.observation}, "on a planner; it is for policies")
        name, layouts = name_of(predictor, self.model), world.layouts
        self.agent.start(
            Setup(world.settings, name, device, self.compiles, layouts, options.observation)
        )
        world.check_unseen(self.agent, f"the agent {registry.label(agent)}")
        world.check_unseen(self.model, f"the predictor {registry.label(predictor)}")
        path = scenario_file(options.scenario) if isinstance(options.scenario, str | Path) else None
        self.description = {
            "scenario": world.settings.name,
            "scenario_file": path and str(path.resolve()),
            "data": world.dataset.name,
            "data_fingerprint": world.dataset.fingerprint,
            "data_files": world.dataset.provenance,
            "cleaning": world.dataset.cleaning,
            "split": world.split,
            "suite": world.suite_name,
            "suite_fingerprint": world.suite_fingerprint,
            "scoring": SCORING,
            "recorded_clean_rate": world.recorded_clean_share,
            "agent": registry.label(agent),
            "parameters": to_jsonable_python(
                dict(parameters or {}), inf_nan_mode="strings", fallback=repr
            ),
            "predictor": registry.label(predictor),
            "traffic": registry.label(world.traffic),
            "robot": options.robot and registry.label(options.robot),
            "observation": options.observation and list(map(registry.label, options.observation)),
            "own_metrics": {k: title_of(m.title or k, m.unit) for k, m in self.metrics.items()},
            "sensing": {k: v for k, v in asdict(world.settings.sensing).items() if v},
            "looks_ahead": self.agent.looks_ahead or bool(self.model and self.model.looks_ahead),
            "seed": self.seed,
            "keep": how.keep,
            "deadline": how.deadline,
            "device": device.type,
            "compile": compile,
        }

    @cached_property
    def calibrated(self) -> Predictor | None:
        """The predictor, with regions fitted on `val` if the agent reads them."""
        if self.model is None or not self.agent.reads_regions:
            return self.model
        dataset, settings = self.world.dataset, self.world.settings
        benchmark = loop_benchmark(self.world.scenario, settings)
        return calibrate(self.model, benchmark, dataset, settings.samples, self.device, settings)

    @cached_property
    def simulator(self) -> Simulator:
        """The Simulator, with the calibrated predictor. It is made at its first use."""
        # The engine's share of an evaluation is too small to repay compiling, so only on request.
        options = EnvOptions(
            self.options.scenario,
            predictor=self.calibrated,
            device=self.device,
            compile=bool(self.options.compile),
        )
        mode = Mode(scoring=True, free_motion=self.agent.moves_freely)
        return Simulator.adapted(options, 1, mode, self.world)

    def on(self, world: World) -> Self:
        """A copy with the same agent and predictor, for other episodes of the same place."""
        evaluator = copy(self)
        evaluator.calibrated = self.calibrated
        vars(evaluator).pop("simulator", None)
        evaluator.world, evaluator.options = world, replace(self.options, compile=False)
        return evaluator

    def batch_sizes(self, usual: int) -> tuple[int, int | None]:
        """The episodes that suit the agent at once, or else `usual`; and the most that it takes."""
        if isinstance(self.agent, OneByOne):
            return self.agent.batch_sizes or (usual, None)
        return (1, 1) if self.how.deadline else (usual, None)  # a batch's time is not one robot's

    def batch_size(self, usual: int) -> int:
        """The episodes to run at once: as asked, or as suits the agent."""
        asked, (own, most) = self.how.batch, self.batch_sizes(usual)
        if asked and most and asked > most:
            raise InputError(f"--batch can be at most {most} with this agent and these options")
        return int(asked or own)

    def begin(self, index: Array, batch: int) -> Rollout:
        """A Rollout of these episodes at their first step, repeated to fill a batch."""
        padded = np.resize(index, batch).tolist()
        timing, self.has_run = Timing(self.how.deadline, is_warm=self.has_run), True
        return Rollout(self.simulator, self.agent, padded, len(index), self.seed, timing)

    def tables(self, index: Array, batch: int) -> Tables:
        """Run these episodes. If the batch raises, its halves are run, to find the ones that do."""
        try:
            trace, keep_all = self.begin(index, batch).finish(), self.how.keep == "all"
            return tabulate(self.world, index, trace, self.metrics, keep_all, self.how.deadline)
        except Crash:
            halves = np.array_split(index, 2)
        return join([self.tables(half, batch if self.compiles else len(half)) for half in halves])


def header(world: World, description: dict[str, Any]) -> dict[str, Any]:
    """The sections of a run's header that are known before it begins."""
    robot = describe(world.settings.robot)
    return {
        "summary": to_jsonable_python(description),
        "settings": to_jsonable_python(asdict(replace(world.settings, robot=robot))),
        "versions": _versions(),
        "layouts": [layout.to_text() for layout in world.layouts],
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
    } | latency_summary(tables["latency"])
    return Run(
        **header(
            world, description | summarise(tables["episodes"], description["own_metrics"]) | timings
        ),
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
