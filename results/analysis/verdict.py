"""From a finished plan to one plain sentence."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from results.analysis import statistics
from results.analysis.matches import Matches
from results.analysis.statistics import Difference, Interval
from results.store.records import METRICS, Look, Metric, RunId, Score
from results.sweep import MAX_SEEDS, Evidence, Plan, Sweep
from search_spaces.candidates import BASELINE, Candidate

Outcome = Literal["better", "inconclusive", "no useful gain", "worse"]
_BEST_FIRST: tuple[Outcome, ...] = ("better", "inconclusive", "no useful gain", "worse")
RESAMPLES = 200
NEAR_ZERO, SATURATED = 0.02, 0.95


@dataclass(frozen=True)
class Verdict:
    """Scores are from 0 to 1. Without an outcome, only the sentence says anything."""

    sentence: str
    outcome: Outcome | None = None
    candidate: str | None = None
    start: str | None = None
    metric: Metric | None = None
    split: str | None = None
    seeds: tuple[int, ...] = ()
    baseline_scores: tuple[float, ...] = ()
    candidate_scores: tuple[float, ...] = ()
    difference: float | None = None
    interval: Interval | None = None
    p: float | None = None
    look: int = 1
    level: float = 1 - statistics.ALPHA
    interval_with_images: Interval | None = None
    detectable_gain: float | None = None
    seeds_to_settle: int | None = None
    notes: list[str] = field(default_factory=list)


def classify(interval: Interval, min_gain: float) -> Outcome:
    low, high = interval
    if high < 0:
        return "worse"
    if high < min_gain:
        return "no useful gain"
    return "better" if low > 0 else "inconclusive"


def points(value: float) -> str:
    return f"{100 * value:+.2f}"


def span(interval: Interval) -> str:
    return f"{points(interval[0])} to {points(interval[1])}"


@dataclass(frozen=True)
class _Contest:
    candidate: Candidate
    scores: list[Score]
    baseline: list[Score]

    def differences(self, metric: Metric) -> list[float]:
        return [ours.of(metric) - theirs.of(metric) for ours, theirs in zip(self.scores, self.baseline, strict=True)]


def judge(
    sweep: Sweep,
    plan: Plan,
    evidence: Evidence,
    take_look: Callable[[Look], int],
    load_matches: Callable[[str], Matches] | None = None,
) -> Verdict:
    """`take_look` books a look against the sweep's error budget and returns its number."""
    rules = sweep.rules
    if plan.stage != "finished":
        return Verdict("No verdict yet: the sweep is not finished.")
    if rules.seeds < 2:
        return Verdict("No verdict: one seed says nothing about the noise. Use --seeds 3 or more.")
    tested = any(task.test for task in plan.confirmation)
    scores = evidence.tests if tested else evidence.runs
    seeds = tuple(range(rules.seeds)) if rules.grid else tuple(dict.fromkeys(task.seed for task in plan.confirmation))
    entrants = list(plan.candidates.values())[1:] if rules.grid else [plan.finalist] if plan.finalist else []
    complete = {
        each.network: [scores[RunId(each.network, seed)] for seed in seeds]
        for each in (BASELINE, *entrants)
        if all(RunId(each.network, seed) in scores for seed in seeds)
    }
    baseline = complete.pop(BASELINE.network, None)
    if baseline is None or not complete:
        return Verdict("No verdict: runs that it needs have failed.")

    split = sweep.data.test if tested else sweep.data.val
    finalist = plan.finalist.network if plan.finalist else None
    look = take_look(Look(candidate=finalist, seeds=rules.seeds, metric=rules.metric, split=split.digest))
    alpha, min_gain = statistics.look_alpha(look), rules.min_gain / 100

    def weigh(network: str) -> tuple[Outcome, Difference, _Contest]:
        contest = _Contest(plan.candidates[network], complete[network], baseline)
        difference = statistics.paired(contest.differences(rules.metric), alpha, len(entrants))
        assert difference.interval
        return classify(difference.interval, min_gain), difference, contest

    # A grid has "no useful gain" only if that holds for every candidate.
    outcome, difference, contest = min(map(weigh, complete), key=lambda w: (_BEST_FIRST.index(w[0]), -w[1].mean))
    assert difference.sd is not None
    settling = None
    if outcome == "inconclusive":
        following, more = statistics.look_alpha(look + 1) / len(entrants), range(rules.seeds + 1, MAX_SEEDS + 1)
        settling = statistics.seeds_to_settle(difference.mean, difference.sd, min_gain, following, more)
    widened = None
    if load_matches:
        resampled = _resample(contest, rules.metric, split.images, load_matches)
        widened = statistics.with_image_noise(difference, resampled, split.images, alpha / len(entrants))
    verdict = Verdict(
        sentence="",
        outcome=outcome,
        candidate=contest.candidate.name,
        start=contest.candidate.start,
        metric=rules.metric,
        split="test" if tested else "val",
        seeds=seeds,
        baseline_scores=tuple(score.of(rules.metric) for score in baseline),
        candidate_scores=tuple(score.of(rules.metric) for score in contest.scores),
        difference=difference.mean,
        interval=difference.interval,
        p=difference.p,
        look=look,
        level=1 - alpha,
        interval_with_images=widened,
        detectable_gain=statistics.detectable_gain(difference.sd, difference.n, alpha / len(entrants)),
        seeds_to_settle=settling,
    )
    return replace(verdict, sentence=_sentence(verdict, sweep, len(entrants)), notes=_notes(verdict, contest, evidence))


def _resample(contest: _Contest, metric: Metric, images: int, load: Callable[[str], Matches]) -> list[float]:
    """The mean difference on each resample of the images. Every run sees the same resamples."""
    weights = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), RESAMPLES).astype(float)
    total = np.zeros(RESAMPLES)
    for sign, scores in ((1, contest.scores), (-1, contest.baseline)):
        for score in scores:
            if score.matches:
                precision = load(score.matches).mean_average_precision(weights)
                total += sign * (precision[:, 0] if metric == "map50" else precision.mean(1))
    return list(total / len(contest.scores))


def _sentence(verdict: Verdict, sweep: Sweep, comparisons: int) -> str:
    assert verdict.outcome and verdict.interval and verdict.metric and verdict.difference is not None
    claim = {
        "better": "is better than the baseline",
        "worse": "is worse than the baseline",
        "no useful gain": f"gives no useful gain (less than {sweep.rules.min_gain:g} points)",
        "inconclusive": "is inconclusive against the baseline",
    }[verdict.outcome]
    if sweep.rules.grid:
        basis = "seeds on val" + f", adjusted for {comparisons} candidates" * (comparisons > 1)
    else:
        basis = "fresh seeds on " + ("the test split" if verdict.split == "test" else "val, as there is no test split")
    ending = ""
    if verdict.outcome == "inconclusive" and verdict.seeds_to_settle:
        ending = f"; about {verdict.seeds_to_settle} seeds would settle it"
    elif verdict.outcome == "inconclusive":
        ending = f"; it would take more than {MAX_SEEDS} seeds to settle"
    elif verdict.outcome == "better" and verdict.interval_with_images and verdict.interval_with_images[0] <= 0:
        ending = ", but the gain is shown only for these images"
    start = "run as written" if verdict.start == "as written" else f"{verdict.start} start"
    return (
        f"{verdict.candidate} ({start}) {claim}: {points(verdict.difference)} {METRICS[verdict.metric]} points, "
        f"{100 * verdict.level:.4g}% interval {span(verdict.interval)}, over {len(verdict.seeds)} {basis}{ending}."
    )


def _notes(verdict: Verdict, contest: _Contest, evidence: Evidence) -> list[str]:
    notes = []
    if verdict.interval_with_images:
        notes.append(f"Allowing for the choice of images too, the interval is {span(verdict.interval_with_images)}.")
    if verdict.detectable_gain:
        notes.append(f"This many seeds can detect a gain of about {100 * verdict.detectable_gain:.2f} points.")
    if verdict.look > 1:
        notes.append(f"This is verdict {verdict.look} of this sweep. They share one error budget, so it is stricter.")
    strict, loose = (float(np.mean(contest.differences(metric))) for metric in METRICS)
    if strict * loose < 0:
        notes.append(f"mAP50 ({points(loose)}) and mAP50-95 ({points(strict)}) move in opposite directions.")
    level = float(np.mean(verdict.baseline_scores))
    if level < NEAR_ZERO:
        notes.append("The baseline is near zero, so this says little about a trained model. Train for longer.")
    if level > SATURATED:
        notes.append("The baseline is saturated, which leaves little room for any gain.")
    for name, scores in ((verdict.candidate, contest.scores), ("the baseline", contest.baseline)):
        if diverged := sum(evidence.runs[score.run].status == "diverged" for score in scores):
            notes.append(f"{diverged} of the runs of {name} diverged, and count as 0.")
    if evidence.given_up:
        notes.append("Candidates that failed are not covered.")
    return notes
