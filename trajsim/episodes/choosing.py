"""Choosing a suite's episodes from those that were found."""

from typing import NamedTuple

import numpy as np
import torch

from trajsim._util.trees import map_tensors, take_rows
from trajsim.datatypes.arrays import Array
from trajsim.episodes.filters import Candidates, Judge
from trajsim.episodes.tricks import PLAIN, Tricks

AIM, FLOOR = 0.05, 0.09  # the share of a hard suite that a trick may win: aimed at, and at most
PATIENCE = 3.0  # episodes over the aim, for each of which a trick's price grows by e
BONUS, OPENING = 3.0, 30.0  # off the cost of an episode that replaces, and of a stretch's first
FEWEST = 0.2  # of the wanted episodes, which are kept even if the tricks win more of them
SAMPLE, GENERATIONS, OFFSPRING, PARENTS = 150, 5, 48, 12  # for breeding the first tricks
# The tricks of each trial, and the candidates that stay in after it for each episode wanted.
TRIALS = ((6, 40), (10, 16), (32, 8), (48, 5), (60, 4), *[(32, 3)] * 5)
HEATS = ((6, 6), (16, 3), (42, 1))  # the same, for training


class Offer(NamedTuple):
    """C candidates, in a random order, and what a choice among them depends on."""

    candidates: Candidates
    stretch: Array  # (C,)
    twins: Array  # (C,) those with the same number are nearly one episode


def spread(offer: Offer, size: int) -> Candidates:
    """Up to `size`: those that replace first, and always from a stretch with the fewest so far."""
    inserted = ~offer.candidates.replaces.numpy()
    order = inserted.argsort(kind="stable")
    order = order[np.sort(np.unique(offer.twins[order], return_index=True)[1])]
    best = np.lexsort((_ranks(offer.stretch[order], inserted[order]), inserted[order]))
    return take_rows(offer.candidates, order[best[:size]])


def against_tricks(
    judge: Judge, offer: Offer, size: int, rng: np.random.Generator, thorough: bool
) -> Candidates:
    """Up to `size`, of which any one blind trick wins few.

    If `thorough`, tricks are bred against the candidates, and the suite is cut short rather than
    let one win more than FLOOR. Otherwise only the family is tried.
    """
    if thorough and len(offer.stretch) > 2 * size:
        offer, successes = _sifted(judge, offer, size, rng)
    else:
        offset = take_rows(judge.family, slice(PLAIN, None))
        successes = judge.successes(offer.candidates, offset).numpy()
    # An episode that a trick or its owner gets through is known to be fair.
    if (is_fair := successes.any(1) | offer.candidates.replaces.numpy()).any():
        offer, successes = take_rows(offer, is_fair), successes[is_fair]
    chosen = _cheapest(offer, successes, size)
    if thorough:
        chosen = _pruned(chosen, successes, round(FEWEST * size))
    return take_rows(offer.candidates, chosen)


def hardest(judge: Judge, offer: Offer, size: int, rng: np.random.Generator) -> Candidates:
    """Up to `size` that the fewest tricks win. It is quick, but holds no one trick down."""
    tried, done = _strongest(judge, take_rows(offer.candidates, slice(SAMPLE)), rng), 0
    wins = np.zeros(len(offer.stretch))
    for count, shortlist in HEATS:
        some, done = take_rows(tried, slice(done, done + count)), done + count
        wins = wins + judge.successes(offer.candidates, some).numpy().sum(1)
        rows = _shortlist(offer, wins, shortlist * size)
        offer, wins = take_rows(offer, rows), wins[rows]
    return offer.candidates


def _sifted(judge: Judge, offer: Offer, size: int, rng: np.random.Generator) -> tuple[Offer, Array]:
    """The candidates that stand up best through the TRIALS, and (C, tricks) which tricks win each.

    The last trials are of offspring of the tricks that do best against the choice so far.
    """
    tried = _strongest(judge, take_rows(offer.candidates, slice(SAMPLE)), rng)
    successes = np.zeros((len(offer.stretch), 0), bool)
    for count, shortlist in TRIALS:
        if (done := successes.shape[1]) >= len(tried.first):
            # Tricks that were chosen against still show their strength on the rest.
            strength = successes.mean(0) + successes[_cheapest(offer, successes, size)].mean(0)
            tried = _with_offspring(judge, tried, strength, count, rng)
        some = take_rows(tried, slice(done, done + count))
        successes = np.hstack([successes, judge.successes(offer.candidates, some).numpy()])
        rows = _shortlist(offer, successes.sum(1), shortlist * size)
        offer, successes = take_rows(offer, rows), successes[rows]
    return offer, successes


def _strongest(judge: Judge, sample: Candidates, rng: np.random.Generator) -> Tricks:
    """Tricks bred to win on a sample, each the best where those before it lose; then the family."""
    tricks = judge.family
    if judge.settings.contact.height:  # a long approach has room for a third offset
        tricks = tricks._replace(last=0.6 * tricks.last)
    successes = judge.successes(sample, tricks).numpy()
    for _ in range(GENERATIONS):
        tricks = _with_offspring(judge, tricks, successes.mean(0), OFFSPRING, rng)
        young = take_rows(tricks, slice(-OFFSPRING, None))
        successes = np.hstack([successes, judge.successes(sample, young).numpy()])
    order: list[int] = []
    for _ in range(2 * OFFSPRING):
        gain = 4096 // (1 + successes[:, order].sum(1)) @ successes
        gain[order] = -1
        order.append(int(gain.argmax()))
    rest = [i for i in range(PLAIN, len(judge.family.first)) if i not in order]
    return take_rows(tricks, torch.tensor(order + rest))


def _with_offspring(
    judge: Judge, tricks: Tricks, strength: Array, count: int, rng: np.random.Generator
) -> Tricks:
    parents = np.resize((-strength).argsort(kind="stable")[:PARENTS], count)
    young = take_rows(tricks, parents).varied(judge.settings, rng)
    return map_tensors(lambda *each: torch.cat(each), tricks, young)


def _pruned(chosen: Array, successes: Array, fewest: int) -> Array:
    """Drop the episodes that the leading tricks win, until none of them is over FLOOR."""
    while len(chosen) > max(fewest, 1):
        wins = successes[chosen].sum(0)
        if wins.max() <= FLOOR * len(chosen):
            break
        chosen = np.delete(chosen, (successes[chosen] @ wins**2).argmax())
    return chosen


def _shortlist(offer: Offer, wins: Array, size: int) -> Array:
    """The indices of those that the fewest tricks win, with some of every stretch."""
    # Twins stand behind their best, since only one of them can be taken.
    behind = _ranks(offer.twins, wins)
    cost = (wins + 1) * (1 + behind / 2)
    rank = _ranks(offer.stretch, cost)
    share = size / (4 * len(np.unique(offer.stretch)))
    return np.sort(np.lexsort((cost * (1 + rank / (40 * share)), rank >= share))[:size])


def _cheapest(offer: Offer, successes: Array, size: int) -> Array:
    """Up to `size` indices, chosen one by one.

    Each trick has a price, which grows as it wins more than its share. The next episode is the
    one whose winners cost least, with one more for each that its stretch has given already.
    """
    wins_of, wins = successes.astype(np.float32), np.zeros(successes.shape[1])
    burden = -BONUS * offer.candidates.replaces.numpy().astype(float) - OPENING
    opened: set[int] = set()
    chosen: list[int] = []
    while len(chosen) < size and np.isfinite(burden).any():
        excess = (wins - AIM * len(chosen)) / PATIENCE
        # Small whole numbers add up exactly, in any order and on any machine.
        price = (np.exp(excess - excess.max()) * 4096).round().astype(np.float32)
        cost = wins_of @ price * (np.exp(min(excess.max(), 20)) * 64 / len(wins) / 4096)
        chosen.append(best := int((cost + burden).argmin()))
        wins += wins_of[best]
        stretch = int(offer.stretch[best])
        burden += (offer.stretch == stretch) * (1 if stretch in opened else 1 + OPENING)
        burden[offer.twins == offer.twins[best]] = np.inf
        opened.add(stretch)
    return np.array(chosen)


def _ranks(group: Array, cost: Array) -> Array:
    """(C,) each one's place by cost among those of its group, from 0."""
    order = np.lexsort((cost, group))
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order)) - np.searchsorted(group[order], group[order])
    return rank
