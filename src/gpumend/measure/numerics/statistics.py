"""Intervals for timings, and the comparison of two things that are measured in turn."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist, fmean, median, stdev

from gpumend.model.results import Conclusion, Difference

_CONFIDENCE = 0.95


def median_interval(samples: Sequence[float]) -> tuple[float, float, float]:
    """Gives the median, and two samples that enclose it with 95% confidence.

    That holds for any distribution. With fewer than six samples the confidence is less.
    """
    ordered, count = sorted(samples), len(samples)
    outside, below = 0, 1 / 2**count
    while (below := below + math.comb(count, outside + 1) / 2**count) <= (1 - _CONFIDENCE) / 2:
        outside += 1
    return median(ordered), ordered[outside], ordered[-1 - outside]


def _student(freedom: int) -> float:
    """The two-sided quantile, by Fisher's expansion: within 0.2% from 4 degrees of freedom on."""
    z = NormalDist().inv_cdf((1 + _CONFIDENCE) / 2)
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))


def compare(
    name: str, unit: str, a: Callable[[], float], b: Callable[[], float], pairs: int
) -> Difference:
    """The order alternates, so that a steady drift cancels; a first pair warms up, and is dropped.
    The measures must be positive.
    """
    rounds = [(a(), b()) if turn % 2 else (b(), a())[::-1] for turn in range(pairs + 1)][1:]
    logs = [math.log(second / first) for first, second in rounds]
    mean, margin = fmean(logs), _student(pairs - 1) * stdev(logs) / math.sqrt(pairs)
    conclusion: Conclusion = "B is higher" if mean > 0 else "A is higher"
    if abs(mean) <= margin:
        conclusion = "no difference shown"
    return Difference(
        name,
        unit,
        median(first for first, _ in rounds),
        median(second for _, second in rounds),
        math.exp(mean),
        math.exp(mean - margin),
        math.exp(mean + margin),
        pairs,
        conclusion,
    )
