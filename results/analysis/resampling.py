"""Scoring stored runs again on chosen images: on a half of val, or on resamples of the held-out images."""

from collections.abc import Callable, Sequence

import numpy as np

from results.analysis.matches import Floats, Matches, score_of, weights_of
from results.store.records import HalfScores, Metric, RunRecord, Score

RESAMPLES = 200
LoadMatches = Callable[[str], Matches]  # from their SHA-256. One run's can take hundreds of megabytes.


def score_halves(record: RunRecord, held_out: Sequence[int], load: LoadMatches) -> HalfScores:
    """Score a finished run on each half of val. `held_out` has the indices of one half's images."""
    scores = np.zeros((2, 10))  # of a diverged run
    if record.matches:
        matches = load(record.matches)
        held_out_weights = weights_of(held_out, len(matches.sizes))
        scores = matches.mean_average_precision(np.vstack([1 - held_out_weights, held_out_weights]))
    run = record.run_id._asdict()
    choosing, held = (
        Score(**run, map50=float(row[0]), map50_95=float(row.mean()), matches=record.matches) for row in scores
    )
    return HalfScores(**run, choosing=choosing, held_out=held)


def resampled_differences(
    candidate: Sequence[Score], baseline: Sequence[Score], images: Sequence[int], metric: Metric, load: LoadMatches
) -> Floats:
    """Bootstrap the mean difference between two sets of runs over the images.

    Args:
        candidate: The candidate's scores, one for each seed.
        baseline: The baseline's, for the same seeds.
        images: The indices, within their split, of the images to draw from.
        metric: The metric to compare.
        load: Only one run's matches are in memory at a time.

    Returns:
        The difference on each of RESAMPLES resamples. Every run sees the same resamples.
    """
    counts = np.random.default_rng(0).multinomial(len(images), np.full(len(images), 1 / len(images)), RESAMPLES)
    counts = counts.astype(np.min_scalar_type(counts.max()))

    def resampled_score(score: Score) -> Floats:
        if not score.matches:
            return np.zeros(RESAMPLES)
        matches = load(score.matches)
        weights = np.zeros((RESAMPLES, len(matches.sizes)))
        weights[:, images] = counts
        return score_of(matches.mean_average_precision(weights), metric)

    candidate_mean = np.mean([resampled_score(score) for score in candidate], axis=0)
    baseline_mean = np.mean([resampled_score(score) for score in baseline], axis=0)
    return np.asarray(candidate_mean - baseline_mean)
