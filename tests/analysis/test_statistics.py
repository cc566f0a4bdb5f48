import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from results.analysis import statistics
from results.analysis.verdict import classify

SEEDS = st.integers(0, 10_000)


@given(SEEDS, st.integers(2, 12), st.integers(1, 30))
def test_paired_is_scipys_paired_t_with_bonferroni(seed, n, comparisons):
    ours, theirs = np.random.default_rng(seed).normal(size=(2, n)) * [[3], [1]]
    found, expected = statistics.paired(ours - theirs, comparisons=comparisons), scipy.stats.ttest_rel(ours, theirs)
    assert found.interval == pytest.approx(tuple(expected.confidence_interval(1 - 0.05 / comparisons)))
    assert found.p == pytest.approx(min(1, expected.pvalue * comparisons))


def test_one_seed_gives_no_sd_and_no_interval():
    assert (statistics.spread([0.3]).sd, statistics.spread([0.3]).sd_interval) == (None, None)


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=2, max_size=4), st.integers(1, 30))
def test_an_interval_holds_its_mean_and_only_possible_changes(pairs, comparisons):
    scores, baseline = np.transpose(pairs)
    difference = statistics.compare(scores, baseline, comparisons=comparisons)
    low, high = difference.interval
    assert -baseline.mean() <= low <= difference.mean + 1e-12
    assert difference.mean - 1e-12 <= high <= 1 - baseline.mean()
    assert max(statistics.spread(scores).sd_interval) <= 0.5


def test_equal_differences_have_no_width():
    assert statistics.paired([0, 0, 0]) == statistics.Difference(3, 0, 0, (0, 0), 1)


def test_the_sd_interval_covers():
    samples = np.random.default_rng(0).normal(0, 0.02, (3000, 5))
    covered = [low < 0.02 < high for low, high in (statistics.spread(sample).sd_interval for sample in samples)]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize(("n", "alpha"), [(2, 0.05), (3, 0.05), (5, 0.002), (20, 0.05)])
def test_the_detectable_gain_is_found_four_times_in_five(n, alpha):
    random = np.random.default_rng(0)
    estimated_sds = random.normal(0, 2.0, (20_000, n)).std(1, ddof=1)  # all that a sweep knows of the true SD
    stated = [[statistics.detectable_gain(sd, n, alpha)] for sd in estimated_sds]
    samples = random.normal(stated, 2.0, (20_000, n))
    found = scipy.stats.ttest_1samp(samples, 0, axis=1, alternative="greater").pvalue < alpha / 2
    assert found.mean() == pytest.approx(0.8, abs=0.012)


def test_the_seeds_named_do_settle_it():
    n = statistics.seeds_to_settle(0.6, 1.0, 0.5, 0.025, range(6, 300))
    samples = np.random.default_rng(0).normal(0.6, 1.0, (2000, n))
    settled = [classify(statistics.paired(sample, 0.025).interval, 0.5) != "inconclusive" for sample in samples]
    assert 0.77 < np.mean(settled) < 0.86


def test_all_looks_together_spend_five_percent():
    assert 0.0499 < sum(statistics.look_alpha(look) / 2 for look in range(1, 10_000)) < 0.05


@pytest.mark.parametrize(
    ("interval", "outcome"),
    [
        ((-2, -0.1), "worse"),
        ((-2, 0.4), "no useful gain"),
        ((0.1, 0.4), "no useful gain"),
        ((0.1, 0.6), "better"),
        ((-0.1, 0.6), "inconclusive"),
    ],
)
def test_outcomes_are_tested_in_order(interval, outcome):
    assert classify(interval, 0.5) == outcome


def test_the_interval_with_images_covers_a_gain_that_varies_by_image():
    random, plain, widened = np.random.default_rng(0), [], []
    for _ in range(600):
        by_image = random.normal(0, 10, 50)
        difference = statistics.paired(by_image.mean() + random.normal(0, 0.7, 5))
        low, high = statistics.with_image_noise(difference, random.choice(by_image, (200, 50)).mean(1), 50, 0.05)
        plain.append(difference.interval[0] < 0 < difference.interval[1])
        assert low < difference.interval[0]
        widened.append(low < 0 < high)
    assert np.mean(plain) < 0.6
    assert 0.92 < np.mean(widened) < 0.98
