"""Choosing which changes of which episodes to try next. A change is a point in [-1, 1]^5."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from trajsim.datatypes.arrays import Array
from trajsim.episodes.perturbations import Perturbation

AXES = len(Perturbation._fields)
MOST_AN_EPISODE = 8  # failures kept from one episode, so that a suite is not one case many times
LEAST_APART = 0.5  # between two of those; two random changes are about 1.8 apart
CANDIDATES = 96  # changes of an episode that are weighed in a round
TRIES_A_ROUND = 4  # of one episode, since they cannot learn from each other

# The Gaussian process of an episode's safety. The axes differ in how much they matter.
RELEVANCE = np.array([1.0, 1.0, 0.5, 0.7, 0.6])
TREND, WIGGLE, NOISE = 0.1, 0.15, 0.08  # standard deviations
FAILED, HOPELESS = -0.3, 0.3  # the safety given to a failure, and to one that was bound to be


class Trial(NamedTuple):
    """One change of one episode, and how it turned out."""

    episode: int
    point: Array  # (AXES,)
    safety: float  # 0 is a failure, 1 a comfortable success
    found: bool = False  # a failure that could have been avoided


class RandomSearch:
    """A search that draws episodes and changes uniformly: the yardstick for `GuidedSearch`."""

    def __init__(self, unchanged: list[Trial], seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.trials = {trial.episode: [trial] for trial in unchanged}
        self.kept: dict[int, list[Array]] = defaultdict(list)
        self.waiting: dict[int, list[Array]] = defaultdict(list)  # offered, with no result yet

    def propose(self, count: int) -> list[tuple[int, Array]]:
        """Up to `count` (episode, change) pairs to try next."""
        episodes = self.rng.choice(self.open(), count).tolist()
        return [(episode, self.rng.uniform(-1, 1, AXES)) for episode in episodes]

    def learn(self, trial: Trial) -> bool:
        """Record a trial, and return whether it is a failure worth keeping."""
        self.trials[trial.episode].append(trial)
        self.waiting.clear()
        kept = self.kept[trial.episode]
        differs = all(np.linalg.norm(trial.point - point) >= LEAST_APART for point in kept)
        if new := bool(trial.found) and differs and len(kept) < MOST_AN_EPISODE:
            kept.append(trial.point)
        return new

    def set_aside(self, offered: list[tuple[int, Array]], fit: list[tuple[int, Array]]) -> None:
        """Note the changes that gave no episode. Those that did are not offered again meanwhile."""
        taken = {id(point) for _, point in fit}
        for episode, point in offered:
            if id(point) in taken:
                self.waiting[episode].append(point)
            else:
                self.trials[episode].append(Trial(episode, point, 0.0))

    def open(self) -> list[int]:
        """The episodes from which more failures may still be kept."""
        return [episode for episode in self.trials if len(self.kept[episode]) < MOST_AN_EPISODE]


class GuidedSearch(RandomSearch):
    """Models each episode's safety from its trials, and tries the changes likeliest to fail."""

    def propose(self, count: int) -> list[tuple[int, Array]]:
        offers = [offer for episode in self.open() for offer in self._offers(episode)]
        return [offer[1:] for offer in sorted(offers, key=lambda offer: -offer[0])[:count]]

    def _offers(self, episode: int) -> Iterator[tuple[float, int, Array]]:
        """An episode's best few changes, each with its chance of failing."""
        trials, kept, waiting = self.trials[episode], self.kept[episode], self.waiting[episode]
        points = self.rng.uniform(-1.3, 1.3, (CANDIDATES, AXES))  # so that many lie on the edge
        if kept:
            near = np.array(kept)[self.rng.integers(len(kept), size=CANDIDATES // 2)]
            points[: len(near)] = near + self.rng.normal(0, 0.7 * LEAST_APART, near.shape)
        points = points.clip(-1, 1)
        chance = _chance_of_failing(trials, points) * 0.75 ** len(waiting)
        for taken in (*kept, *waiting):
            chance[np.linalg.norm(points - taken, axis=1) < LEAST_APART] = 0
        for _ in range(min(TRIES_A_ROUND, MOST_AN_EPISODE - len(kept)) - len(waiting)):
            best = chance.argmax()
            yield chance[best], episode, points[best]
            chance = 0.75 * chance * (np.linalg.norm(points - points[best], axis=1) >= LEAST_APART)


def _chance_of_failing(trials: list[Trial], points: Array) -> Array:
    """The probability that safety is under zero at each point. Trial 0 is the unchanged episode."""
    tried = np.array([trial.point for trial in trials])
    safety = np.array([FAILED if t.found else t.safety or HOPELESS for t in trials])
    prior = (safety[0] + 0.3) / 2
    between = _covariance(tried, tried) + NOISE**2 * np.eye(len(tried))
    weights = np.linalg.solve(between, across := _covariance(tried, points))
    mean = prior + (safety - prior) @ weights
    own = TREND**2 * ((points * RELEVANCE) ** 2).sum(1) + WIGGLE**2 + NOISE**2
    return ndtr(-mean / np.sqrt(own - (weights * across).sum(0)))


def _covariance(first: Array, second: Array) -> Array:
    first, second = first * RELEVANCE, second * RELEVANCE
    squared = ((first[:, None] - second) ** 2).sum(-1)
    return TREND**2 * first @ second.T + WIGGLE**2 * np.exp(-squared / 2)
