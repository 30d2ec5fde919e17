"""Choosing which changes of which episodes to try next. A change is a point in [-1, 1]^5."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from trajsim.data.recording import Array
from trajsim.episodes.variants import Change

AXES = len(Change._fields)
MOST_AN_EPISODE = 5  # failures kept from one episode, so that a suite is not one case many times
LEAST_APART = 0.5  # between two of those; two random changes are about 1.8 apart
NEAR_A_FAILURE, NEAR_A_SCARE = 0.3, 0.55  # standard deviations of a step
PATIENCE = 0.12  # what each try of an episode takes off its promise


class Trial(NamedTuple):
    episode: int
    point: Array  # (AXES,)
    danger: float  # 0 is a comfortable success, 1 a failure
    found: bool = False  # a failure that could have been avoided


class RandomSearch:
    """The yardstick: any episode, any change."""

    def __init__(self, unchanged: list[Trial], seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.trials = {trial.episode: [trial] for trial in unchanged}
        self.kept: dict[int, list[Array]] = defaultdict(list)

    def propose(self, count: int) -> list[tuple[int, Array]]:
        episodes = self.rng.choice(self.open(), count).tolist()
        return [(episode, self.rng.uniform(-1, 1, AXES)) for episode in episodes]

    def learn(self, trial: Trial) -> bool:
        """Whether this is a failure worth keeping."""
        self.trials[trial.episode].append(trial)
        new = trial.found and self.is_new(trial.episode, trial.point)
        if new := new and len(self.kept[trial.episode]) < MOST_AN_EPISODE:
            self.kept[trial.episode].append(trial.point)
        return new

    def open(self) -> list[int]:
        return [episode for episode in self.trials if len(self.kept[episode]) < MOST_AN_EPISODE]

    def is_new(self, episode: int, point: Array) -> bool:
        return all(np.linalg.norm(point - kept) >= LEAST_APART for kept in self.kept[episode])


class GuidedSearch(RandomSearch):
    """Returns to the episodes that failed or nearly did, and steps from their worst change."""

    def propose(self, count: int) -> list[tuple[int, Array]]:
        promise = {episode: self._promise(self.trials[episode]) for episode in self.open()}
        proposed = []
        for _ in range(count):
            episode = max(promise, key=promise.__getitem__)
            promise[episode] -= 2 * PATIENCE  # a round's tries cannot learn from each other
            proposed.append((episode, self._step(episode)))
        return proposed

    def _promise(self, trials: list[Trial]) -> float:
        """Its likely danger: the mean of its trials', with failures counted twice."""
        worth = [2.0 if t.found else t.danger if t.danger < 1 else 0.3 for t in trials]
        return (sum(worth) + max(worth)) / (len(trials) + 1) - PATIENCE * np.log(len(trials))

    def _step(self, episode: int) -> Array:
        trials = self.trials[episode]
        failures = [trial for trial in trials if trial.found]
        scare = max(trials, key=lambda trial: trial.danger * (trial.danger < 1))
        start = failures[self.rng.integers(len(failures))] if failures else scare
        steps = self.rng.normal(size=(32, AXES)) * (NEAR_A_FAILURE if failures else NEAR_A_SCARE)
        points = (start.point + steps).clip(-1, 1)
        return next((point for point in points if self.is_new(episode, point)), points[0])
