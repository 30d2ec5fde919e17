"""Batches of episodes as tasks, which any process can do from their description alone."""

import threading
import uuid
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trajsim._util.devices import pick_device
from trajsim._util.errors import InputError, check_unused
from trajsim.config import fingerprints
from trajsim.config.options import AgentLike, Options, RunOptions
from trajsim.datatypes.arrays import Array
from trajsim.episodes.perturbations import PerturbedSuite
from trajsim.episodes.world import World, check_forecast_options
from trajsim.evaluation.agents.process import command_of
from trajsim.evaluation.evaluator import Evaluator
from trajsim.evaluation.metrics.own import MetricsLike, entries
from trajsim.evaluation.runs.grids import Cell
from trajsim.evaluation.runs.run import Tables
from trajsim.traffic.loading import driver_of

CPU_BATCH, GPU_BATCH = 50, 500
COMPILING_PAYS_FROM = 200  # episodes
EVALUATORS_KEPT = 2  # a stress search alternates between two

_kept: dict[int, dict[str, Evaluator]] = defaultdict(dict)  # by thread, and then by job


@dataclass(frozen=True, eq=False)
class Job:
    """One agent, predictor and seed in one world."""

    options: Options
    agent: AgentLike
    seed: int
    episodes: int  # in all, so that every process makes the same choice of whether to compile
    metrics: MetricsLike = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    how: RunOptions = field(default_factory=RunOptions)
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    sources: dict[str, str | None] = field(default_factory=dict)  # as at the first set-up

    def evaluator(self, world: World | None = None) -> Evaluator:
        """The job's Evaluator, set up once in each process. A given world is not loaded again."""
        kept = _kept[threading.get_ident()]
        if self.token not in kept:
            # An object can be started for only one job at a time.
            shared = [t for t, evaluator in kept.items() if evaluator.agent is self.agent]
            for token in {*shared, *list(kept)[: 1 - EVALUATORS_KEPT]}:
                _close(kept.pop(token))
            kept[self.token] = Evaluator(
                world or World.load(self.options),
                self.options,
                self.agent,
                self.seed,
                self.metrics,
                long=self.episodes >= COMPILING_PAYS_FROM,
                parameters=self.parameters,
                how=self.how,
            )
            self._check_sources()
        return kept[self.token]

    def _check_sources(self) -> None:
        """Fingerprint the job's parts, and refuse a name whose code has changed since it began."""
        options, traffic = self.options, self.options.traffic
        parts = {"agent": self.agent, "predictor": options.predictor}
        parts["traffic"] = driver_of(traffic) or traffic
        parts |= {"robot": options.robot} if options.robot else {}
        parts |= {f"observation {i}": block for i, block in enumerate(options.observation or ())}
        parts |= {f"metric {i}": each for i, (_, each) in enumerate(entries(self.metrics))}
        for role, given in parts.items():
            if role not in self.sources or isinstance(given, str | Path):
                found = fingerprints.of(given)
                if self.sources.setdefault(role, found) != found:
                    raise InputError(f"{given} has changed since this run began")
        self.sources.setdefault("trajsim", fingerprints.of_trajsim())


class Batch(NamedTuple):
    """One task for a worker: some episodes of a job, run as a batch of `size`."""

    job: Job
    episodes: Array  # places in the suite
    size: int
    perturbed: PerturbedSuite | None = None  # in place of the job's own suite


def perform(batch: Batch) -> Tables:
    """Run a batch in this process, and give its rows of the run's tables."""
    evaluator = batch.job.evaluator()
    if batch.perturbed:
        evaluator.has_run = True  # its copy will
        evaluator = evaluator.on(evaluator.world.with_perturbed(batch.perturbed))
    return evaluator.tables(batch.episodes, batch.size)


def forget(tokens: Collection[str]) -> None:
    """Release the Evaluators that this process has kept for these jobs, and close their agents."""
    with ExitStack() as stack:
        for kept in list(_kept.values()):
            for token in kept.keys() & set(tokens):
                stack.callback(_close, kept.pop(token))


def _close(evaluator: Evaluator) -> None:
    if evaluator.has_run:  # one that was only set up for checking will be set up again
        evaluator.agent.close()


def load_world(options: Options, cells: Sequence[Cell]) -> World:
    """The world that these cells run in. Options that none of them would use are refused."""
    runs = [cell.applied_to(options) for cell in cells]
    check_forecast_options(runs)
    return World.load(runs[0])


def usual_batch(options: Options) -> int:
    """The episodes to run at once, as suits the device."""
    return CPU_BATCH if pick_device(options.device).type == "cpu" else GPU_BATCH


def check_timeout(how: RunOptions, agents: Sequence[AgentLike]) -> None:
    """Refuse a timeout, unless some agent is a program."""
    if not any(map(command_of, agents)):
        check_unused({"timeout": how.timeout}, "on a planner in this process")


def cut(duration: Array, size: int) -> list[Array]:
    """Split episodes into batches of like length, so that few sit idle while the last one ends."""
    order = np.argsort(duration, kind="stable")
    return [order[first : first + size] for first in range(0, len(order), size)]
