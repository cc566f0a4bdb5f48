"""From a finished plan to a decision. Nothing here writes to the store, and `report/verdict_text.py` words it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from results.analysis import statistics
from results.analysis.obstacles import Obstacle, learnt_nothing, obstacle_before_training, obstacle_in_images
from results.analysis.resampling import LoadMatches, resampled_differences
from results.analysis.statistics import Difference, Interval
from results.plan import Evidence, Plan, Run
from results.store.records import Look, Metric, RunId, Score
from results.sweep import MAX_SEEDS, SplitName, Sweep
from search_spaces.candidates import BASELINE, Candidate

Outcome = Literal["better", "inconclusive", "no useful gain", "worse"]
_BEST_FIRST: tuple[Outcome, ...] = ("better", "inconclusive", "no useful gain", "worse")


@dataclass(frozen=True)
class Verdict:
    """The `verdict` of summary.json. It has either an outcome or an obstacle. Scores run from 0 to 1."""

    sentence: str = ""
    outcome: Outcome | None = None
    obstacle: Obstacle | None = None
    advice: str | None = None  # what to do after an outcome. For an obstacle, the sentence has the remedy.
    candidate: str | None = None
    start: str | None = None  # how the candidate's modules start
    metric: Metric | None = None
    split: SplitName | None = None
    seeds: tuple[int, ...] = ()
    baseline_scores: tuple[float, ...] = ()
    candidate_scores: tuple[float, ...] = ()
    difference: float | None = None
    interval: Interval | None = None
    p: float | None = None
    look: int = 1
    level: float = 1 - statistics.ALPHA
    comparisons: int = 1  # for which the interval is adjusted
    interval_with_images: Interval | None = None
    on_test: Difference | None = None  # the same comparison on the test split. Only a grid has it.
    detectable_gain: float | None = None
    seeds_to_settle: int | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def alpha(self) -> float:
        """The chance that the interval misses, after the adjustments for looks and for comparisons."""
        return (1 - self.level) / self.comparisons


class Side(NamedTuple):
    """The runs of one candidate, or of the baseline, that a verdict rests on."""

    candidate: Candidate
    scores: list[Score]  # one for each seed
    diverged: tuple[int, ...]  # the seeds on which it did

    def values(self, metric: Metric) -> tuple[float, ...]:
        return tuple(score.of(metric) for score in self.scores)


def classify(interval: Interval, min_gain: float) -> Outcome:
    """The outcome for an interval of the candidate's gain. `min_gain` is on the same scale."""
    low, high = interval
    if high < 0:
        return "worse"
    if high < min_gain:
        return "no useful gain"
    return "better" if low > 0 else "inconclusive"


def look_of(sweep: Sweep, plan: Plan) -> Look:
    """What sets this verdict apart from others on the same question."""
    finalist = plan.finalist.network if plan.finalist else None
    rules = sweep.rules
    return Look(candidate=finalist, seeds=rules.seeds, metric=rules.metric, split=sweep.verdict_images.digest)


def comparisons_of(sweep: Sweep, plan: Plan) -> int:
    """How many candidates the screening runs may have been used to pick from, in this sweep and in earlier ones."""
    return len(plan.candidates) - 1 + sweep.earlier_use.rivals


def sides_of(sweep: Sweep, plan: Plan, evidence: Evidence) -> dict[str, Side]:
    """The baseline and the finalist, or in a grid every candidate, by name. One that lacks a run is left out."""
    runs_by_name: dict[str, list[Run]] = {}
    for run in plan.runs() if sweep.rules.grid else plan.confirmation:
        runs_by_name.setdefault(run.candidate.name, []).append(run)
    sides = {}
    for name, runs in runs_by_name.items():
        found = (evidence.runs.get(run.id) if sweep.rules.grid else evidence.held_out_score(run) for run in runs)
        scores = [score for score in found if score]
        if len(scores) == len(runs) and all(run.id in evidence.runs for run in runs):
            diverged = tuple(run.seed for run in runs if evidence.runs[run.id].status == "diverged")
            sides[name] = Side(runs[0].candidate, scores, diverged)
    return sides


def judge(sweep: Sweep, plan: Plan, evidence: Evidence, look: int = 1) -> Verdict:
    """Decide what a sweep's runs show. `look` is the number of this verdict among those on its question."""
    if plan.stage != "finished":
        return Verdict(obstacle="unfinished")
    if obstacle := obstacle_before_training(sweep):
        return Verdict(obstacle=obstacle)
    sides = sides_of(sweep, plan, evidence)
    baseline = sides.pop(BASELINE.name, None)
    if baseline is None or not sides:
        return Verdict(obstacle="failed runs")

    metric = sweep.rules.metric
    sound = [side for side in sides.values() if not side.diverged]
    if baseline.diverged or not sound:
        return Verdict(obstacle="diverged")
    if any(learnt_nothing(score, metric) for score in baseline.scores):
        return Verdict(obstacle="learnt nothing")
    verdict = _best_verdict(sweep, sound, baseline, look, comparisons_of(sweep, plan) if sweep.rules.grid else 1)
    if plan.tests_screening:
        return replace(verdict, on_test=_on_test(verdict, sweep, sides[str(verdict.candidate)].candidate, evidence))
    return verdict


def _on_test(verdict: Verdict, sweep: Sweep, candidate: Candidate, evidence: Evidence) -> Difference | None:
    """Repeat a grid's comparison on the test split. None if that split cannot bear one."""
    metric = sweep.rules.metric
    ours = [evidence.tests.get(RunId(candidate.network, seed)) for seed in verdict.seeds]
    theirs = [evidence.tests.get(RunId(BASELINE.network, seed)) for seed in verdict.seeds]
    scores = [score.of(metric) for score in ours if score]
    baseline_scores = [score.of(metric) for score in theirs if score and not learnt_nothing(score, metric)]
    if not len(scores) == len(baseline_scores) == len(verdict.seeds) or obstacle_in_images(sweep.data, sweep.data.test):
        return None
    return statistics.compare(scores, baseline_scores, 1 - verdict.level, verdict.comparisons)


def _best_verdict(sweep: Sweep, sides: Sequence[Side], baseline: Side, look: int, comparisons: int) -> Verdict:
    """The verdict on the candidate with the best outcome. So a grid has "no useful gain" only if all have."""
    metric, min_gain = sweep.rules.metric, sweep.rules.min_gain / 100
    alpha = statistics.look_alpha(look)
    baseline_scores = baseline.values(metric)
    differences = [
        statistics.paired(np.subtract(side.values(metric), baseline_scores), alpha, comparisons) for side in sides
    ]
    outcomes = [classify(difference.interval, min_gain) for difference in differences]
    best = min(range(len(sides)), key=lambda index: (_BEST_FIRST.index(outcomes[index]), -differences[index].mean))
    difference, outcome = differences[best], outcomes[best]

    seeds_to_settle = None
    if outcome == "inconclusive":
        next_alpha = statistics.look_alpha(look + 1) / comparisons
        more_seeds = range(difference.n + 1, MAX_SEEDS + 1)
        seeds_to_settle = statistics.seeds_to_settle(difference.mean, difference.sd, min_gain, next_alpha, more_seeds)
    baseline_mean = float(np.mean(baseline_scores))
    detectable = statistics.detectable_gain(difference.sd, difference.n, alpha / comparisons)
    return Verdict(
        outcome=outcome,
        candidate=sides[best].candidate.name,
        start=sides[best].candidate.init,
        metric=metric,
        split=sweep.verdict_split,
        seeds=tuple(score.seed for score in baseline.scores),
        baseline_scores=baseline_scores,
        candidate_scores=sides[best].values(metric),
        difference=difference.mean,
        interval=statistics.within_reach(difference.interval, baseline_mean),
        p=difference.p,
        look=look,
        level=1 - alpha,
        comparisons=comparisons,
        detectable_gain=detectable if 0 < detectable <= 1 - baseline_mean else None,
        seeds_to_settle=seeds_to_settle,
    )


def verdict_image_indices(sweep: Sweep) -> Sequence[int]:
    """The indices, within their split, of the images that the verdict is reached on."""
    return sweep.val_half.indices if sweep.val_half else range(sweep.verdict_images.images)


def with_image_interval(verdict: Verdict, sweep: Sweep, side: Side, baseline: Side, load: LoadMatches) -> Verdict:
    """Add the interval that also covers the choice of images."""
    metric, images = sweep.rules.metric, verdict_image_indices(sweep)
    resampled = resampled_differences(side.scores, baseline.scores, images, metric, load)
    difference = statistics.compare(verdict.candidate_scores, verdict.baseline_scores)
    interval = statistics.with_image_noise(difference, resampled, len(images), verdict.alpha)
    return replace(
        verdict, interval_with_images=statistics.within_reach(interval, float(np.mean(verdict.baseline_scores)))
    )
