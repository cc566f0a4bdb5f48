"""Scoring stored detections again: on resamples, on the halves of val, and by group."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ultralytics.utils.metrics import ap_per_class

from benchmarks.analysis import synthetic_matches
from results.analysis.breakdown import break_down
from results.analysis.matches import Matches
from results.analysis.resampling import resampled_differences, score_halves
from results.store.records import RunRecord, Score
from tests.support import ROOT

SEEDS = st.integers(0, 10_000)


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


@pytest.mark.parametrize("classes", [1, 3, 300])
def test_each_half_of_val_scores_as_ultralytics_scores_its_images(classes):
    matches, held_out = synthetic_matches(600, classes, seed=0, detections=20), range(200)
    matches.correct[matches.image < 100] = False  # so that the halves differ
    halves = score_halves(RunRecord(network="n", seed=0, matches="m"), held_out, lambda _: matches)
    for score, images in ((halves.held_out, held_out), (halves.choosing, range(200, 600))):
        rows = np.flatnonzero(np.isin(matches.image, images))
        targets = matches.target_kind[np.isin(matches.target_image, images)]
        expected = ap_per_class(matches.correct[rows], -rows, matches.kind[rows], targets)[5]
        assert (score.map50, score.map50_95) == pytest.approx((expected[:, 0].mean(), expected.mean()), abs=0.006)
    assert halves.held_out.map50 < 0.7 * halves.choosing.map50


def two_kinds_of_object(found, count=60):
    """Class 0 is large and wide, and class 1 is small and tall. Each image has one object."""
    boxes = np.array([[0, 0, 150, 70], [0, 0, 10, 30]] * (count // 2), np.float32)
    images, kinds = np.arange(count), np.arange(count) % 2
    hits = found(images, kinds)
    # Detections of the wide objects are nearly square, yet count with the objects that they match.
    own = np.where(kinds[:, None] == 0, [0, 0, 100, 70], boxes).astype(np.float32)[hits]
    correct = np.ones((hits.sum(), 10), bool)
    return Matches(np.ones((count, 2)), images[hits], kinds[hits], own, correct, images, kinds, boxes)


def gains_by_group(candidate, baseline, images):
    groups = break_down([candidate] * 2, [baseline] * 2, images, ["a", "b"], "map50_95")
    return {group.name.split()[0]: group.difference and round(group.difference.mean, 2) for group in groups}


def test_a_gain_on_wide_objects_shows_there_and_nowhere_else():
    candidate = two_kinds_of_object(lambda images, kinds: images >= 0)
    baseline = two_kinds_of_object(lambda images, kinds: (kinds == 1) | (images < 30))
    gains = gains_by_group(candidate, baseline, range(60))
    assert gains == {"a": 0.5, "b": 0, "large": 0.5, "small": 0, "wide": 0.5, "tall": 0}


def test_a_group_of_few_objects_or_one_that_nobody_finds_gets_no_difference():
    candidate = two_kinds_of_object(lambda images, kinds: kinds == 0)
    baseline = two_kinds_of_object(lambda images, kinds: (kinds == 0) & (images < 30))
    gains = gains_by_group(candidate, baseline, range(60))
    assert (gains["a"], gains["b"]) == (0.5, None)
    assert set(gains_by_group(candidate, baseline, range(25, 60)).values()) == {None}


def test_memory_stays_near_the_size_of_one_runs_detections():
    stored = synthetic_matches(2000, classes=1, seed=0).to_bytes()
    scores = [Score(network="n", seed=0, matches="m")]
    tracemalloc.start()
    try:
        resampled_differences(scores, scores, range(2000), "map50", lambda _: Matches.from_bytes(stored))
        _, resampling_peak = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        runs = [(Matches.from_bytes(stored) for _ in range(3)) for _ in range(2)]
        break_down(*runs, range(200), ["a"], "map50")
        _, breakdown_peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert resampling_peak < 200e6  # a weight for every detection in every resample would take 960 MB
    assert breakdown_peak < 3 * len(stored)


def test_the_benchmark_of_the_analysis_works():
    options = ["--images", "30", "--classes", "2", "--seeds", "2", "--halve-val"]
    result = subprocess.run([sys.executable, "-m", "benchmarks.analysis", *options], cwd=ROOT, capture_output=True)
    assert result.returncode == 0, result.stderr
    gigabytes = float(result.stdout.split(b"|")[-2])
    assert 0.05 < gigabytes < 0.5
