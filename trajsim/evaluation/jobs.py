"""Batches of episodes as tasks, which any process can do from their description alone."""

import threading
import uuid
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trajsim import sources
from trajsim.agent import AgentLike
from trajsim.data.recording import Array
from trajsim.episodes.variants import Variants
from trajsim.errors import InputError, check_count
from trajsim.evaluation.bench import Bench
from trajsim.evaluation.run import Tables
from trajsim.predictor import PredictorLike
from trajsim.tensors import pick_device
from trajsim.workers import device_here
from trajsim.world import World

CPU_BATCH, GPU_BATCH = 50, 500
COMPILING_PAYS_FROM = 200  # episodes
BENCHES_KEPT = 2  # a stress search alternates between two

_local = threading.local()


@dataclass(frozen=True, eq=False)
class Job:
    """One agent, predictor and seed in one world."""

    world: dict[str, Any]  # the arguments of `World.load`
    agent: AgentLike
    predictor: PredictorLike
    seed: int
    device: str | None
    compile: bool | None
    episodes: int  # in all, so that every process makes the same choice of whether to compile
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    sources: dict[str, str | None] = field(default_factory=dict)  # as at the first set-up

    def bench(self, world: World | None = None) -> Bench:
        """Set up once in each process. A world that is at hand need not be loaded again."""
        kept = vars(_local).setdefault("benches", {})
        if self.token not in kept:
            # An object can be started for only one job at a time.
            shared = [t for t, bench in kept.items() if bench.agent is self.agent]
            for token in {*shared, *list(kept)[: 1 - BENCHES_KEPT]}:
                del kept[token]
            kept[self.token] = Bench(
                world or World.load(**self.world),
                self.agent,
                self.predictor,
                self.seed,
                device_here(self.device),
                self.compile,
                long=self.episodes >= COMPILING_PAYS_FROM,
            )
            self._check_sources()
        return kept[self.token]

    def _check_sources(self) -> None:
        """A name is looked up anew at each set-up, and must still mean the same."""
        driver = str(self.world.get("traffic", "")).partition(":")[2] or None
        for role, given in (
            ("agent", self.agent),
            ("predictor", self.predictor),
            ("traffic", driver),
        ):
            if role not in self.sources or isinstance(given, str | Path):
                found = sources.of(given)
                if self.sources.setdefault(role, found) != found:
                    raise InputError(f"{given} has changed since this run began")
        self.sources.setdefault("trajsim", sources.of_trajsim())


class Batch(NamedTuple):
    job: Job
    episodes: Array  # places in the suite
    size: int
    variants: Variants | None = None  # in place of the job's own suite


def perform(batch: Batch) -> Tables:
    bench = batch.job.bench()
    if batch.variants:
        bench = bench.on(bench.world.with_variants(batch.variants))
    return bench.tables(batch.episodes, batch.size)


def forget_benches() -> None:
    vars(_local).clear()


def batch_size(asked: int | None, device: str | None) -> int:
    if asked is None:
        return CPU_BATCH if pick_device(device).type == "cpu" else GPU_BATCH
    check_count("batch", asked)
    return int(asked)


def cut(duration: Array, size: int) -> list[Array]:
    """Episodes of like length share a batch, so that few sit idle while the last one ends."""
    order = np.argsort(duration, kind="stable")
    return [order[first : first + size] for first in range(0, len(order), size)]
