import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from ultralytics.utils.metrics import ap_per_class

from results.analysis import statistics
from results.analysis.matches import Matches
from results.analysis.verdict import classify

SEEDS = st.integers(0, 10_000)


@given(SEEDS, st.integers(2, 12), st.integers(1, 30))
def test_paired_is_scipys_paired_t_with_bonferroni(seed, n, comparisons):
    ours, theirs = np.random.default_rng(seed).normal(size=(2, n)) * [[3], [1]]
    found, expected = statistics.paired(ours - theirs, comparisons=comparisons), scipy.stats.ttest_rel(ours, theirs)
    assert found.interval == pytest.approx(tuple(expected.confidence_interval(1 - 0.05 / comparisons)))
    assert found.p == pytest.approx(min(1, expected.pvalue * comparisons))


def test_one_seed_gives_no_sd_and_no_interval():
    assert (statistics.spread([0.3]).sd, statistics.paired([0.3]).interval) == (None, None)


def test_equal_differences_have_no_width():
    assert statistics.paired([0, 0, 0]) == statistics.Difference(3, 0, 0, (0, 0), 1)


def test_the_sd_interval_covers():
    samples = np.random.default_rng(0).normal(0, 2, (3000, 5))
    covered = [low < 2 < high for low, high in (statistics.spread(each).sd_interval for each in samples)]
    assert np.mean(covered) == pytest.approx(0.95, abs=0.012)


@pytest.mark.parametrize(("n", "alpha"), [(2, 0.05), (3, 0.05), (5, 0.002), (20, 0.05)])
def test_the_detectable_gain_is_found_four_times_in_five(n, alpha):
    samples = np.random.default_rng(0).normal(statistics.detectable_gain(2.0, n, alpha), 2.0, (20_000, n))
    found = scipy.stats.ttest_1samp(samples, 0, axis=1, alternative="greater").pvalue < alpha / 2
    assert found.mean() == pytest.approx(0.8, abs=0.012)


def test_the_seeds_named_do_settle_it():
    n = statistics.seeds_to_settle(0.6, 1.0, 0.5, 0.025, range(6, 300))
    samples = np.random.default_rng(0).normal(0.6, 1.0, (2000, n))
    settled = [classify(statistics.paired(each, 0.025).interval, 0.5) != "inconclusive" for each in samples]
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


@given(SEEDS)
def test_weighted_map_is_ultralytics_map_of_the_resampled_images(seed):
    random = np.random.default_rng(seed)
    images, per_image = 40, 12
    image, kind = (
        random.permutation(np.repeat(np.arange(images), per_image)),
        random.integers(3, size=images * per_image),
    )
    hit = random.random(len(image)) < np.linspace(0.9, 0.05, len(image))
    correct = hit[:, None] & (random.random((len(image), 1)) > np.linspace(0, 0.9, 10))
    target_image, target_kind = np.r_[image[hit], 0, 1, 2], np.r_[kind[hit], 0, 1, 2]
    nothing = np.zeros((0, 4))
    matches = Matches.from_bytes(
        Matches(nothing, image, kind, nothing, correct, target_image, target_kind, nothing).to_bytes()
    )
    weights = random.multinomial(images, np.full(images, 1 / images), 2)
    for counts, found in zip(weights, matches.mean_average_precision(weights.astype(float)), strict=True):
        rows = np.repeat(np.arange(len(image)), counts[image])
        expected = ap_per_class(correct[rows], -rows, kind[rows], np.repeat(target_kind, counts[target_image]))[5]
        assert found == pytest.approx(expected.mean(0), abs=0.006)
