"""Statistics of per-seed scores, as pure functions.

Comparisons are t tests on per-seed differences. They assume neither equal variances nor any correlation between
the runs of one seed. `alpha` is always two-sided.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

ALPHA = 0.05
POWER = 0.8
Interval = tuple[float, float]


@dataclass(frozen=True)
class Spread:
    """One seed gives no SD."""

    n: int
    mean: float
    range: Interval
    sd: float | None = None
    sd_interval: Interval | None = None


@dataclass(frozen=True)
class Difference:
    """One seed gives nothing but the mean."""

    n: int
    mean: float
    sd: float | None = None
    interval: Interval | None = None
    p: float | None = None


def spread(scores: ArrayLike) -> Spread:
    """Of n scores."""
    values = np.asarray(scores, float)
    n, mean, extent = len(values), float(values.mean()), (float(values.min()), float(values.max()))
    if n < 2:
        return Spread(n, mean, extent)
    sd = float(values.std(ddof=1))
    low, high = sd * np.sqrt((n - 1) / special.chdtri(n - 1, [ALPHA / 2, 1 - ALPHA / 2]))
    return Spread(n, mean, extent, sd, (float(low), float(high)))


def critical_t(freedom: float, alpha: float) -> float:
    return float(-special.stdtrit(freedom, alpha / 2))


def paired(differences: ArrayLike, alpha: float = ALPHA, comparisons: int = 1) -> Difference:
    """Of n per-seed differences. The interval and p hold jointly for this many comparisons (Bonferroni)."""
    values = np.asarray(differences, float)
    n, mean = len(values), float(values.mean())
    if n < 2:
        return Difference(n, mean)
    sd = float(values.std(ddof=1))
    error = sd / math.sqrt(n)
    half = critical_t(n - 1, alpha / comparisons) * error
    p = 2 * float(special.stdtr(n - 1, -abs(mean) / error)) if error else float(mean == 0)
    return Difference(n, mean, sd, (mean - half, mean + half), min(1.0, p * comparisons))


def look_alpha(look: int) -> float:
    """The level of a sweep's nth verdict.

    The first calls a useless candidate better at most 2.5% of the time, and all later ones share another 2.5%.
    """
    return ALPHA if look == 1 else ALPHA / (look * (look - 1))


def detectable_gain(sd: float, n: int, alpha: float) -> float:
    """The smallest true gain that n seeds find 80% of the time, where per-seed differences have this SD."""
    return float(special.nctdtrinc(n - 1, 1 - POWER, critical_t(n - 1, alpha))) * sd / math.sqrt(n)


def seeds_to_settle(mean: float, sd: float, min_gain: float, alpha: float, options: range) -> int | None:
    """The first of `options` likely to put the interval above 0 or below `min_gain`, if mean and SD are the truth."""
    margin = max(mean, min_gain - mean)
    # The central t is a close and much cheaper stand-in for `detectable_gain`.
    n = np.asarray(options)
    reach = (special.stdtrit(n - 1, POWER) - special.stdtrit(n - 1, alpha / 2)) * sd / np.sqrt(n)
    enough = n[reach <= margin]
    return int(enough[0]) if len(enough) else None


def with_image_noise(difference: Difference, resampled: ArrayLike, images: int, alpha: float) -> Interval:
    """An interval over seeds and images, given the mean difference on each of B resamples of the images."""
    assert difference.sd is not None
    # Each part keeps its own t, so this is never narrower than the interval over seeds alone.
    over_seeds = critical_t(difference.n - 1, alpha) * difference.sd / math.sqrt(difference.n)
    over_images = critical_t(max(images - 1, 1), alpha) * float(np.std(np.asarray(resampled), ddof=1))
    half = math.hypot(over_seeds, over_images)
    return difference.mean - half, difference.mean + half


def axis_effect(levels: NDArray[np.float64]) -> tuple[int, int, Difference]:
    """From levels × seeds scores: the best level, the worst, and their gap, adjusted for every pair of levels."""
    order = np.argsort(-levels.mean(1), kind="stable")
    best, worst = int(order[0]), int(order[-1])
    return best, worst, paired(levels[best] - levels[worst], comparisons=math.comb(len(order), 2))


def interaction(both: ArrayLike, first: ArrayLike, second: ArrayLike, baseline: ArrayLike) -> Difference:
    """From per-seed scores: how far the gain of two parts together exceeds the sum of their own gains."""
    return paired(np.asarray(both, float) - np.asarray(first) - np.asarray(second) + np.asarray(baseline))


def trailing(scores: Sequence[Sequence[float]], risk: float) -> NDArray[np.bool_]:
    """From candidates × seeds scores: who lies below the leader by more than noise gives at this one-sided risk.

    The noise is pooled. That only steers the spending of runs; no verdict rests on it.
    """
    values = np.asarray(scores)
    candidates, seeds = values.shape
    freedom = (candidates - 1) * (seeds - 1)
    if not freedom:
        return np.zeros(candidates, bool)
    means = values.mean(1)
    residuals = values - means[:, None] - values.mean(0) + values.mean()
    error = math.sqrt((residuals**2).sum() / freedom * 2 / seeds)
    return np.asarray(means < means.max() - critical_t(freedom, 2 * risk) * error)
