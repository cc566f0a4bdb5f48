"""Statistics of per-seed scores, as pure functions. Scores run from 0 to 1.

Comparisons are t tests on per-seed differences. They assume neither equal variances nor any correlation between
the runs of one seed. `alpha` is always two-sided.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

ALPHA = 0.05
POWER = 0.8
LARGEST_SD = 0.5  # that scores from 0 to 1 can have
Interval = tuple[float, float]


@dataclass(frozen=True)
class Spread:
    """How a set of scores varies. One score has no SD."""

    n: int
    mean: float
    range: Interval
    sd: float | None = None
    sd_interval: Interval | None = None


@dataclass(frozen=True)
class Difference:
    """A mean difference over n seeds, with its uncertainty. `sd` is that of the per-seed differences."""

    n: int
    mean: float
    sd: float
    interval: Interval
    p: float


def spread(scores: ArrayLike) -> Spread:
    """Describe one or more scores: their mean, their range, and their SD with its 95% interval."""
    values = np.asarray(scores, float)
    n, mean = len(values), float(values.mean())
    extent = (float(values.min()), float(values.max()))
    if n < 2:
        return Spread(n, mean, extent)
    sd = float(values.std(ddof=1))
    low, high = sd * np.sqrt((n - 1) / special.chdtri(n - 1, [ALPHA / 2, 1 - ALPHA / 2]))
    return Spread(n, mean, extent, sd, (min(float(low), LARGEST_SD), min(float(high), LARGEST_SD)))


def critical_t(freedom: float, alpha: float) -> float:
    """The t that is exceeded, in either direction, with the probability `alpha`."""
    return float(-special.stdtrit(freedom, alpha / 2))


def paired(differences: ArrayLike, alpha: float = ALPHA, comparisons: int = 1) -> Difference:
    """Test whether per-seed differences have a mean of 0.

    Args:
        differences: At least two.
        alpha: The interval misses the true mean with this probability.
        comparisons: The interval and p hold jointly for this many comparisons (Bonferroni).
    """
    values = np.asarray(differences, float)
    n, mean, sd = len(values), float(values.mean()), float(values.std(ddof=1))
    standard_error = sd / math.sqrt(n)
    half_width = critical_t(n - 1, alpha / comparisons) * standard_error
    p = 2 * float(special.stdtr(n - 1, -abs(mean) / standard_error)) if standard_error else float(mean == 0)
    return Difference(n, mean, sd, (mean - half_width, mean + half_width), min(1.0, p * comparisons))


def within_reach(interval: Interval, baseline_mean: float) -> Interval:
    """Cut an interval to the changes that are possible: no score can fall below 0 or rise above 1."""
    return max(interval[0], -baseline_mean), min(interval[1], 1 - baseline_mean)


def compare(scores: ArrayLike, baseline: ArrayLike, alpha: float = ALPHA, comparisons: int = 1) -> Difference:
    """Compare two sets of scores, seed by seed. It is `paired`, with the interval cut to what is possible."""
    difference = paired(np.subtract(scores, baseline), alpha, comparisons)
    return replace(difference, interval=within_reach(difference.interval, float(np.mean(np.asarray(baseline)))))


def look_alpha(look: int) -> float:
    """The alpha of a question's first, second or later verdict.

    The first calls a useless candidate better at most 2.5% of the time, and all later ones share another 2.5%.
    """
    return ALPHA if look == 1 else ALPHA / (look * (look - 1))


def detectable_gain(sd: float, n: int, alpha: float) -> float:
    """The smallest true gain that n seeds find 80% of the time.

    `sd` is the SD of the per-seed differences, as estimated from n seeds. Such an estimate is often too low,
    and the result allows for that.
    """
    return _detectable_in_standard_errors(n - 1, alpha) * sd / math.sqrt(n)


@cache
def _detectable_in_standard_errors(freedom: int, alpha: float) -> float:
    quantiles = (np.arange(200) + 0.5) / 200
    estimated_over_true = np.sqrt(special.chdtri(freedom, quantiles) / freedom)  # equally likely ratios of SDs
    threshold = critical_t(freedom, alpha)

    def power(standard_errors: float) -> float:
        missed = special.nctdtr(freedom, standard_errors * estimated_over_true, threshold)
        return 1 - float(np.nan_to_num(missed).mean())  # SciPy gives NaN where the chance is too small to compute

    low, high = 0.0, 10 * (threshold + 1)
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if power(middle) < POWER else (low, middle)
    return high


def seeds_to_settle(mean: float, sd: float, min_gain: float, alpha: float, options: range) -> int | None:
    """The first seed count among `options` that would probably put the interval above 0 or below `min_gain`.

    It takes `mean` and `sd` for the truth. Returns None if no option is enough.
    """
    margin = max(mean, min_gain - mean)
    counts = np.asarray(options)
    standard_errors = special.stdtrit(counts - 1, POWER) - special.stdtrit(counts - 1, alpha / 2)
    enough = counts[standard_errors * sd / np.sqrt(counts) <= margin]
    return int(enough[0]) if len(enough) else None


def with_image_noise(difference: Difference, resampled: ArrayLike, images: int, alpha: float) -> Interval:
    """An interval that covers the choice of images as well as of seeds.

    `resampled` has the mean difference on each bootstrap resample of the `images` images.
    """
    # Each part keeps its own t, so the result is never narrower than the interval over seeds alone.
    over_seeds = critical_t(difference.n - 1, alpha) * difference.sd / math.sqrt(difference.n)
    over_images = critical_t(max(images - 1, 1), alpha) * float(np.std(np.asarray(resampled), ddof=1))
    half_width = math.hypot(over_seeds, over_images)
    return difference.mean - half_width, difference.mean + half_width


def median_interval(values: ArrayLike) -> Interval:
    """A 95% interval for the median of at least six values. It assumes nothing about their distribution."""
    ordered = np.sort(np.asarray(values, float))
    chance_of_at_most = special.bdtr(np.arange(len(ordered)), len(ordered), 0.5)
    rank = int((chance_of_at_most <= ALPHA / 2).sum()) - 1
    return float(ordered[rank]), float(ordered[-1 - rank])


def axis_effect(levels: NDArray[np.float64], alpha: float) -> tuple[int, int, Difference]:
    """From levels × seeds scores, return the best level, the worst, and their gap, adjusted for every pair."""
    order = np.argsort(-levels.mean(1), kind="stable")
    best, worst = int(order[0]), int(order[-1])
    return best, worst, compare(levels[best], levels[worst], alpha, comparisons=math.comb(len(order), 2))


def interaction(both: ArrayLike, first: ArrayLike, second: ArrayLike, baseline: ArrayLike, alpha: float) -> Difference:
    """From per-seed scores, test how far the gain of two parts together exceeds the sum of their own gains."""
    if_gains_add_up = np.add(first, second) - np.asarray(baseline)
    return compare(both, if_gains_add_up, alpha)


def trailing(scores: Sequence[Sequence[float]], risk: float) -> NDArray[np.bool_]:
    """From candidates × seeds scores, say which candidates lie further below the leader than noise explains.

    `risk` is the one-sided chance of saying so wrongly. The noise is pooled over candidates.
    That only steers which runs are trained: no verdict rests on it.
    """
    values = np.asarray(scores)
    candidates, seeds = values.shape
    freedom = (candidates - 1) * (seeds - 1)
    if not freedom:
        return np.zeros(candidates, bool)
    means = values.mean(1)
    residuals = values - means[:, None] - values.mean(0) + values.mean()
    standard_error = math.sqrt((residuals**2).sum() / freedom * 2 / seeds)
    return np.asarray(means < means.max() - critical_t(freedom, 2 * risk) * standard_error)
