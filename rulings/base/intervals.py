"""Confidence intervals for shares, which hold up with few trials and with shares near 0 or 1."""

from math import hypot, sqrt
from statistics import NormalDist
from typing import NamedTuple

CONFIDENCE = 0.95


class Interval(NamedTuple):
    low: float
    high: float


def wilson(hits: float, trials: float) -> Interval:
    """Return Wilson's score interval for one share. With no trials, the share could be anything."""
    if not trials:
        return Interval(0.0, 1.0)
    z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
    centre = (hits + z * z / 2) / (trials + z * z)
    reach = z * sqrt(hits * (trials - hits) / trials + z * z / 4) / (trials + z * z)
    return Interval(centre - reach if hits else 0.0, centre + reach if hits < trials else 1.0)


def newcombe(hits: float, trials: float, other_hits: float, other_trials: float, *, scale: float = 1) -> Interval:
    """Return the interval for the first share less `scale` times the other.

    This is method 10 of Newcombe, Statistics in Medicine 17 (1998), 873-890.
    """
    if not (trials and other_trials):
        return Interval(-scale, 1.0)
    share, other_share = hits / trials, scale * other_hits / other_trials
    one = wilson(hits, trials)
    other = Interval(*(scale * end for end in wilson(other_hits, other_trials)))
    return Interval(
        share - other_share - hypot(share - one.low, other.high - other_share),
        share - other_share + hypot(one.high - share, other_share - other.low),
    )
