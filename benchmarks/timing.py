"""One way of timing for trajsim and its peers alike."""

import time
from collections.abc import Callable
from statistics import median

SECONDS, REPEATS = 0.6, 5


def rate(step: Callable[[], object], each: int = 1) -> float:
    """Units of work a second, where a call does `each`: the median of five runs, once warm."""
    for _ in range(5):
        step()
    rates = []
    for _ in range(REPEATS):
        calls, began = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - began) < SECONDS or calls < 2:
            step()
            calls += 1
        rates.append(calls * each / elapsed)
    return median(rates)
