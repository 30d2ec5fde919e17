"""95% intervals that respect correlation: whole stretches are resampled, not single episodes."""

import math

import numpy as np
from scipy import special

RESAMPLES = 2000
Z = special.ndtri(0.975)  # scipy.stats would take a second to import
Interval = tuple[float, float]


def mean_interval(
    values: np.ndarray, stretch: np.ndarray, weight: np.ndarray | None = None
) -> Interval | None:
    """A 95% bootstrap interval for the mean of the values that are not NaN.

    Args:
        values: (n,) one for each episode or window.
        stretch: (n,) the stretch that each belongs to; stretches are resampled whole.
        weight: (n,) weights of the mean; equal by default.

    Returns:
        (low, high), or None with fewer than two stretches.
    """
    known = ~np.isnan(values)
    _, group = np.unique(stretch[known], return_inverse=True)
    weight = np.ones(len(group)) if weight is None else weight[known]
    sums, counts = np.bincount(group, values[known] * weight), np.bincount(group, weight)
    if len(counts) < 2:
        return None
    picks = np.random.default_rng(0).integers(len(counts), size=(RESAMPLES, len(counts)))
    means = sums[picks].sum(1) / counts[picks].sum(1)
    return _percentiles(means, len(counts))


def median_interval(values: np.ndarray, stretch: np.ndarray) -> Interval | None:
    """A 95% bootstrap interval for the median; see `mean_interval`."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    names, group = np.unique(stretch[order], return_inverse=True)
    if (count := len(names)) < 2:
        return None
    times = np.random.default_rng(0).multinomial(count, [1 / count] * count, RESAMPLES)
    ranks = (each[group].cumsum() for each in times)
    return _percentiles(values[order[[np.searchsorted(r, r[-1] / 2) for r in ranks]]], count)


def _percentiles(resampled: np.ndarray, stretches: int) -> Interval:
    # A plain percentile interval is too narrow with few stretches; this is Hesterberg's remedy.
    reach = special.stdtrit(stretches - 1, 0.975) * math.sqrt(stretches / (stretches - 1))
    low, high = np.quantile(resampled, special.ndtr([-reach, reach]))
    return float(low), float(high)


def rate_interval(happened: np.ndarray, stretch: np.ndarray) -> Interval | None:
    """A 95% interval for the share of (n,) booleans that are true; see `mean_interval`.

    It is never narrower than Wilson's, which holds near 0 and 1.
    """
    resampled = mean_interval(happened.astype(float), stretch)
    if resampled is None:
        return None
    count, share = len(happened) + Z * Z, happened.mean()
    middle = (happened.sum() + Z * Z / 2) / count
    reach = Z * math.sqrt(len(happened) * share * (1 - share) + Z * Z / 4) / count
    return max(min(resampled[0], middle - reach), 0.0), min(max(resampled[1], middle + reach), 1.0)


def paired_rate_interval(change: np.ndarray, stretch: np.ndarray) -> Interval:
    """A 95% interval for the mean of (n,) paired differences, each from -1 to 1.

    It is never narrower than Agresti and Min's, which holds when few episodes differ.
    """
    count = len(change) + 2
    mean, square = change.sum() / count, ((change**2).sum() + 1) / count
    reach = Z * math.sqrt((square - mean**2) / count)
    low, high = mean_interval(change, stretch) or (mean, mean)
    return float(max(min(low, mean - reach), -1)), float(min(max(high, mean + reach), 1))
