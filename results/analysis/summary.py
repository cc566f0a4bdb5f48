"""A sweep's findings as plain data: what `summary.json` holds and every table shows."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, Literal

from results.analysis import effects, statistics
from results.analysis.effects import Additivity, AxisEffect
from results.analysis.obstacles import learnt_nothing, obstacle_before_training, obstacle_in_images
from results.analysis.run_table import FailureRow, failure_rows
from results.analysis.statistics import Difference, Spread
from results.analysis.verdict import Verdict, comparisons_of, sides_of
from results.plan import Evidence, Plan
from results.store.records import METRICS, Failure, Metric, RunId, Score
from results.sweep import DataFacts, SplitFacts, SplitName, Sweep
from search_spaces.candidates import BASELINE, Candidate

CandidateState = Literal["done", "finalist", "eliminated", "failed", "unfinished"]


@dataclass(frozen=True)
class MetricSummary:
    """One candidate's results in one metric on one split."""

    scores: list[float | None]  # one for each of its seeds. None is a run that is unfinished or that diverged.
    spread: Spread | None  # None while any score is None, because the others would be a biased sample
    difference: Difference | None  # from the baseline. None unless it can be given with an interval.


@dataclass(frozen=True)
class CandidateSummary:
    name: str
    aliases: tuple[str, ...]
    setting: dict[str, Any]
    hidden: list[int]
    extra_params: int | None
    status: CandidateState
    seeds: list[int]
    n: int  # finished runs
    diverged: int
    mean: float | None  # of the metric that decides, on val
    sd: float | None
    map50_95: MetricSummary
    map50: MetricSummary
    test: dict[Metric, MetricSummary] | None  # only in a finished grid

    def of(self, metric: Metric) -> MetricSummary:
        return self.map50 if metric == "map50" else self.map50_95


@dataclass(frozen=True)
class StartSummary:
    """The scores of the user's starting model, without any training."""

    name: str
    map50: float  # on val
    map50_95: float
    held_out: dict[Metric, float] | None  # on the test split or the held-out half of val, once the sweep is finished

    def of(self, metric: Metric) -> float:
        return self.map50 if metric == "map50" else self.map50_95


@dataclass(frozen=True)
class Confirmed:
    """The scores of the baseline or of the finalist in confirmation, in the metric that decides."""

    name: str
    scores: list[float | None]  # one for each fresh seed. None is a run that diverged.
    spread: Spread | None  # None if any diverged


@dataclass(frozen=True)
class RunCounts:
    total: int
    trained: int  # by this command
    reused: int
    failed: int
    spare: int  # trained by workers that would have idled, and not needed in the end


@dataclass(frozen=True)
class Summary:
    space: str
    metric: Metric
    grid: bool
    screened: bool  # whether the candidates' scores are those of a race, which chose the finalist
    level: float  # of the intervals in `candidates`, `axes` and `additivity`
    verdict_split: SplitName
    data: DataFacts
    start: StartSummary | None
    candidates: list[CandidateSummary]  # the baseline first
    confirmation: list[Confirmed]  # the baseline first. It is empty in a grid, and until the sweep is finished.
    runs: RunCounts
    verdict: Verdict
    axes: list[AxisEffect]
    additivity: list[Additivity]
    failures: list[FailureRow]


def leaders(summary: Summary, count: int) -> list[CandidateSummary]:
    """Pick up to `count` candidates: the verdict's, then those that raced longest, then those that scored best."""

    def rank(candidate: CandidateSummary) -> tuple[bool, int, float]:
        return candidate.name != summary.verdict.candidate, -candidate.n, -(candidate.mean or 0)

    names = {candidate.name for candidate in sorted(summary.candidates[1:], key=rank)[:count]}
    return [candidate for candidate in summary.candidates[1:] if candidate.name in names]


def summarize_start(sweep: Sweep, plan: Plan, evidence: Evidence) -> StartSummary | None:
    """None unless the starting model has been scored, and predicts the data's classes."""
    if not sweep.start or not plan.start or plan.start.id not in evidence.runs:
        return None
    record, metric = evidence.runs[plan.start.id], sweep.rules.metric
    if not sweep.start.knows_names and learnt_nothing(record, metric):
        return None  # it has as many classes as the data, but they are other ones
    score = evidence.held_out_score(plan.start) if plan.stage == "finished" else None
    held_out = {name: score.of(name) for name in METRICS} if score else None
    return StartSummary(sweep.start.name, record.map50, record.map50_95, held_out)


def _summarize_confirmation(sweep: Sweep, plan: Plan, evidence: Evidence) -> list[Confirmed]:
    if sweep.rules.grid or plan.stage != "finished":
        return []
    rows = []
    for name, side in sides_of(sweep, plan, evidence).items():
        metric = sweep.rules.metric
        scores = [None if score.seed in side.diverged else score.of(metric) for score in side.scores]
        rows.append(Confirmed(name, scores, None if side.diverged else statistics.spread(side.values(metric))))
    return rows


def may_compare(sweep: Sweep, verdict: Verdict, images: SplitFacts) -> bool:
    """Whether anything may be said of differences on these images. What rules out a verdict rules out those too."""
    if verdict.obstacle in ("diverged", "learnt nothing"):
        return False
    return not obstacle_before_training(sweep) and not obstacle_in_images(sweep.data, images)


def summarize(
    sweep: Sweep,
    plan: Plan,
    evidence: Evidence,
    verdict: Verdict,
    failures: Sequence[Failure] = (),
    trained: Set[RunId] = frozenset(),
) -> Summary:
    """Gather all that is known of a sweep. `trained` has the runs that this command finished."""
    table = _ScoreTable(sweep, plan, evidence, verdict)
    candidates, runs = list(plan.candidates.values()), plan.runs()
    finished = {run.id for run in runs if run.id in evidence.runs}
    not_spare = finished | {plan.start.id} if plan.start else finished
    fair_scores = table.scores_on_shared_seeds()
    return Summary(
        space=sweep.name,
        metric=sweep.rules.metric,
        grid=sweep.rules.grid,
        screened=bool(plan.screened) and not sweep.rules.grid,
        level=1 - table.alpha,
        verdict_split=sweep.verdict_split,
        data=sweep.data,
        start=summarize_start(sweep, plan, evidence),
        candidates=[table.describe(candidate) for candidate in candidates],
        confirmation=_summarize_confirmation(sweep, plan, evidence),
        runs=RunCounts(
            total=plan.total,
            trained=len(finished & set(trained)),
            reused=len(finished - set(trained)),
            failed=sum(not evidence.is_done(run) and run.candidate.network in evidence.given_up for run in runs),
            spare=len(trained - not_spare),
        ),
        verdict=verdict,
        axes=[] if sweep.space.searches_frequencies else effects.axis_effects(candidates, fair_scores, table.alpha),
        additivity=effects.additivity(candidates, fair_scores, table.alpha),
        failures=failure_rows(plan, evidence, failures),
    )


class _ScoreTable:
    """The candidates' scores on their screening seeds."""

    def __init__(self, sweep: Sweep, plan: Plan, evidence: Evidence, verdict: Verdict) -> None:
        self.sweep, self.plan, self.evidence, self.verdict = sweep, plan, evidence, verdict
        has_the_verdicts_runs = sweep.rules.grid or not plan.screened
        self.alpha = statistics.look_alpha(verdict.look if has_the_verdicts_runs else 1)
        # A lone candidate goes straight to confirmation, so those are the only seeds that there are to show.
        self.seeds = {
            network: list(range(plan.screened[network])) if plan.screened else plan.confirmation_seeds
            for network in plan.candidates
        }
        self.compares_on_val = self._may_compare(evidence.runs, sweep.data.val)
        self.compares_on_test = plan.tests_screening and self._may_compare(evidence.tests, sweep.data.test)

    def _may_compare(self, source: Mapping[RunId, Score], images: SplitFacts) -> bool:
        """Against a baseline that diverged or learnt nothing, anything would look like a gain."""
        baseline_scores = (source.get(RunId(BASELINE.network, seed)) for seed in self.seeds[BASELINE.network])
        if any(learnt_nothing(score, self.sweep.rules.metric) for score in baseline_scores if score):
            return False
        return may_compare(self.sweep, self.verdict, images)

    def _scores(self, network: str, metric: Metric, source: Mapping[RunId, Score]) -> list[float | None]:
        def score(run_id: RunId) -> float | None:
            record, found = self.evidence.runs.get(run_id), source.get(run_id)
            return found.of(metric) if found and record and record.status == "done" else None

        return [score(RunId(network, seed)) for seed in self.seeds[network]]

    def _measure(self, network: str, metric: Metric, source: Mapping[RunId, Score], compares: bool) -> MetricSummary:
        scores = self._scores(network, metric, source)
        known = [score for score in scores if score is not None]
        if not scores or len(known) < len(scores):
            return MetricSummary(scores, None, None)

        baseline = self._scores(BASELINE.network, metric, source)[: len(known)]
        known_baseline = [score for score in baseline if score is not None]
        difference = None
        if compares and network != BASELINE.network and len(known_baseline) == len(baseline) >= 2:
            comparisons = comparisons_of(self.sweep, self.plan) if self.plan.screened else 1
            difference = statistics.compare(known[: len(baseline)], known_baseline, self.alpha, comparisons)
        return MetricSummary(scores, statistics.spread(known), difference)

    def describe(self, candidate: Candidate) -> CandidateSummary:
        network, evidence = candidate.network, self.evidence
        on_val = {metric: self._measure(network, metric, evidence.runs, self.compares_on_val) for metric in METRICS}
        on_test = None
        if self.plan.tests_screening and self.plan.stage == "finished":
            on_test = {
                metric: self._measure(network, metric, evidence.tests, self.compares_on_test) for metric in METRICS
            }
        seeds = self.seeds[network]
        records = [record for seed in seeds if (record := evidence.runs.get(RunId(network, seed)))]
        spread = on_val[self.sweep.rules.metric].spread
        return CandidateSummary(
            name=candidate.name,
            aliases=candidate.aliases,
            setting=dict(candidate.settings[0]) if candidate.settings else {},
            hidden=candidate.hidden,
            extra_params=records[0].extra_params if records else None,
            status=self._state(candidate, has_all_runs=0 < len(records) == len(seeds)),
            seeds=seeds,
            n=len(records),
            diverged=sum(record.status == "diverged" for record in records),
            mean=spread.mean if spread else None,
            sd=spread.sd if spread else None,
            map50_95=on_val["map50_95"],
            map50=on_val["map50"],
            test=on_test,
        )

    def _state(self, candidate: Candidate, has_all_runs: bool) -> CandidateState:
        if candidate.network in self.evidence.given_up:
            return "failed"
        if candidate is self.plan.finalist:
            return "finalist"
        if candidate.network in self.plan.eliminated:
            return "eliminated"
        return "done" if has_all_runs else "unfinished"

    def scores_on_shared_seeds(self) -> dict[str, list[float]]:
        """By network. Later seeds of a race went to the lucky, so only those that all have are a fair sample."""
        shared = min(map(len, self.seeds.values()))
        if shared < 2 or not self.compares_on_val:
            return {}
        fair = {}
        for network in self.plan.candidates:
            scores = self._scores(network, self.sweep.rules.metric, self.evidence.runs)[:shared]
            if None not in scores:
                fair[network] = [score for score in scores if score is not None]
        return fair
