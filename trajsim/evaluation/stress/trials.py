"""Running the changes that a stress search proposes, and judging how they end."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
import torch

from trajsim._util.workers import Map
from trajsim.config.settings import Settings
from trajsim.datatypes.arrays import Array
from trajsim.engine import bodies
from trajsim.episodes.encounters import Crowds
from trajsim.episodes.perturbations import Perturbation, PerturbedSuite
from trajsim.episodes.suite import time_limit
from trajsim.episodes.world import World
from trajsim.evaluation import jobs
from trajsim.evaluation.stress.memory import Memory
from trajsim.evaluation.stress.search import RandomSearch, Trial

DRAWS = 8  # times that a round tries again for the changes that came out unfit
# The greatest changes: in planning horizons, as shares, and in robot radii.
DELAY, TEMPO, SPEED, SHIFT = 0.2, 0.15, 0.2, 1.0


class Trials:
    """Runs a search's proposals with the planner, and its failures with the reference planner."""

    def __init__(
        self,
        world: World,
        planner: jobs.Job,
        reference: jobs.Job,
        size: int,
        run_all: Map,
        memory: Memory | None,
    ) -> None:
        self.world, self.planner, self.reference = world, planner, reference
        self.size, self.run_all, self.memory = size, run_all, memory
        self.passed_unchanged = self.tried = self.failed = 0
        self.found: list[tuple[PerturbedSuite, str]] = []  # one perturbation each, and its outcome

    def round(self, searcher: RandomSearch, count: int) -> bool:
        """Try up to `count` of the search's proposals. False if none was fit to try."""
        proposed: list[tuple[int, Array]] = []
        for _ in range(DRAWS):
            if missing := count - len(proposed):
                offered = searcher.propose(missing)
                proposed += (fit := self._fit(offered))
                searcher.set_aside(offered, fit)
        if not proposed:
            return False
        perturbed = self._perturbed(proposed)
        results = self.outcomes(self.planner, perturbed, np.arange(len(proposed)))
        failed = np.flatnonzero(results["outcome"] != "success")
        avoidable = np.zeros(len(proposed), bool)
        if len(failed):
            others = self.outcomes(
                self.reference, perturbed.take(failed.tolist()), np.arange(len(failed))
            )
            avoidable[failed] = others["outcome"] == "success"
        for row, safety in enumerate(safety_of(self.world.settings, results)):
            if searcher.learn(Trial(*proposed[row], safety, avoidable[row])):
                self.found.append((perturbed.take([row]), results["outcome"].iloc[row]))
        self.tried, self.failed = self.tried + len(proposed), self.failed + len(failed)
        return True

    def outcomes(
        self, job: jobs.Job, perturbed: PerturbedSuite | None, places: Array
    ) -> pd.DataFrame:
        """The `episodes` table of those at these places, in that order."""
        suite = perturbed.suite if perturbed else self.world.suite
        ids = [suite.ids[place] for place in places]
        batches = [places[each] for each in jobs.cut(suite.duration[places], self.size)]
        run = partial(self._run, job, perturbed, batches, ids)
        return self.memory.recalled((job is self.planner, ids), run) if self.memory else run()

    def _run(
        self, job: jobs.Job, perturbed: PerturbedSuite | None, batches: list[Array], ids: list[str]
    ) -> pd.DataFrame:
        tasks = [
            jobs.Batch(job, np.arange(len(rows)), self.size, perturbed.take(rows.tolist()))
            if perturbed
            else jobs.Batch(job, rows, self.size)
            for rows in batches
        ]
        table = pd.concat(tables["episodes"] for _, tables in self.run_all(jobs.perform, tasks))
        return table.drop_duplicates("episode").set_index("episode").loc[ids]

    def rows(self) -> list[tuple[str, str, Perturbation]]:
        """The id, outcome and change of each failure that was kept."""
        return [(one.suite.ids[0], outcome, one.changes[0]) for one, outcome in self.found]

    def _perturbed(self, proposed: Sequence[tuple[int, Array]]) -> PerturbedSuite:
        world, changes = self.world, [_change(self.world.settings, p) for _, p in proposed]
        return PerturbedSuite.of(
            world.settings,
            world.suite,
            world.recordings,
            [e for e, _ in proposed],
            changes,
            () if world.is_on_site else world.layouts,
        )

    def _fit(self, proposed: list[tuple[int, Array]]) -> list[tuple[int, Array]]:
        """The proposals that lie within their recordings, and start clear and in bounds."""
        world, settings, suite = self.world, self.world.settings, self.world.suite
        within = []
        for episode, point in proposed:
            change, steps = (
                _change(settings, point),
                world.recordings[suite.recording[episode]].step,
            )
            start = suite.start[episode] + settings.steps(change.delay)
            end = start + time_limit(settings, suite.duration[episode]) * change.tempo
            if start > steps.min() and end <= steps.max():
                within.append((episode, point))
        if not within:
            return []
        perturbed = self._perturbed(within)
        rows = [row for row, recording in enumerate(perturbed.recordings) if len(recording)]
        if not rows:
            return []
        changed = world.with_perturbed(perturbed.take(rows))
        episodes = changed.episodes
        start, heading = episodes.start.position, episodes.start.heading
        crowds = Crowds(settings, changed.timeline)
        clear = crowds.starts_clear(start, heading, episodes.frame, episodes.hidden)
        pose = start[:, None], heading[:, None], bodies.outline_of(settings, start)
        clear &= bodies.clearance(world.terrain(), episodes.layout, *pose)[:, 0] >= 0
        return [within[rows[row]] for row in torch.nonzero(clear)[:, 0].tolist()]


def _change(settings: Settings, point: Array) -> Perturbation:
    delay, tempo, ahead, left, speed = point.tolist()
    steps = settings.steps(delay * DELAY * settings.planning.horizon)
    shift = SHIFT * settings.contact.robot_radius
    values = (
        steps * settings.dt,
        1 + tempo * TEMPO,
        ahead * shift,
        left * shift,
        1 + speed * SPEED,
    )
    return Perturbation(*(round(value, 3) for value in values))


def safety_of(settings: Settings, episodes: pd.DataFrame) -> list[float]:
    """Each episode's margin from a collision or a timeout: 0 for a failure, up to 1."""
    gap = episodes["closest_approach"].fillna(np.inf) / settings.contact.personal_space
    spare = (1 - episodes["time"] / episodes["time_limit"]) / 0.1
    safety = 1 - 0.99 / (1 + np.minimum(gap, spare + 0.2).clip(lower=0))
    return safety.where(episodes["outcome"] == "success", 0.0).tolist()
