"""A sweep's findings as plain data: what `summary.json` holds and every table shows."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any, Literal

from results.analysis import effects, statistics
from results.analysis.effects import Additivity, AxisEffect
from results.analysis.statistics import Difference, Spread
from results.analysis.verdict import Verdict
from results.store.records import METRICS, Failure, Metric, RunId
from results.sweep import FIRST_CONFIRMATION_SEED, DataFacts, Evidence, Plan, Run, Sweep
from search_spaces.candidates import BASELINE, Candidate

State = Literal["done", "diverged", "running", "failed", "waiting"]


@dataclass(frozen=True)
class RunRow:
    candidate: str
    seed: int
    status: State
    phase: Literal["screening", "confirmation"]
    map50: float | None = None
    map50_95: float | None = None
    test_map50: float | None = None
    test_map50_95: float | None = None
    weights_sha256: str | None = None
    seconds: float | None = None
    resumed_at: int | None = None
    key: str = ""


@dataclass(frozen=True)
class MetricSummary:
    scores: list[float | None]  # one for each of the candidate's seeds
    spread: Spread | None  # None while any is missing: the rest would be a biased sample
    difference: Difference | None  # from the baseline, on the seeds that both have


@dataclass(frozen=True)
class CandidateSummary:
    name: str
    aliases: tuple[str, ...]
    setting: dict[str, Any]
    hidden: list[int]
    extra_params: int | None
    status: Literal["done", "finalist", "eliminated", "failed", "unfinished"]
    seeds: list[int]
    n: int
    diverged: int
    mean: float | None
    sd: float | None
    map50_95: MetricSummary
    map50: MetricSummary

    def of(self, metric: Metric) -> MetricSummary:
        return self.map50 if metric == "map50" else self.map50_95


@dataclass(frozen=True)
class RunCounts:
    total: int
    trained: int
    reused: int
    failed: int
    spare: int  # trained by otherwise idle workers, and not needed in the end


@dataclass(frozen=True)
class FailureRow:
    candidate: str
    seed: int
    cause: str
    log: str


@dataclass(frozen=True)
class Summary:
    space: str
    metric: Metric
    grid: bool
    data: DataFacts
    candidates: list[CandidateSummary]
    runs: RunCounts
    verdict: Verdict
    axes: list[AxisEffect]
    additivity: list[Additivity]
    failures: list[FailureRow]


def leaders(summary: Summary, count: int) -> list[CandidateSummary]:
    """The verdict's candidate, those that raced longest, and those that scored best, in the summary's order."""
    others = summary.candidates[1:]
    ranked = sorted(others, key=lambda each: (each.name != summary.verdict.candidate, -each.n, -(each.mean or 0)))
    names = {each.name for each in ranked[:count]}
    return [each for each in others if each.name in names]


def run_rows(
    sweep: Sweep, plan: Plan, evidence: Evidence, failures: Sequence[Failure], running: Set[RunId] = frozenset()
) -> list[RunRow]:
    failed = {failure.run for failure in failures}

    def row(task: Run) -> RunRow:
        run = task.run
        status: State = "waiting"
        values: dict[str, Any] = {}
        if record := evidence.runs.get(run):
            values = record.model_dump(include={*METRICS, "weights_sha256", "seconds", "resumed_at"})
        if record and task.done(evidence):
            status = record.status
        elif run in running:
            status = "running"
        elif run in failed or run.network in evidence.given_up:
            status = "failed"
        # Test scores stay unseen until the verdict that accounts for them.
        if task.test and plan.stage == "finished" and run in evidence.tests:
            values |= {f"test_{metric}": evidence.tests[run].of(metric) for metric in METRICS}
        phase: Any = "confirmation" if task.seed >= FIRST_CONFIRMATION_SEED else "screening"
        return RunRow(task.candidate.name, task.seed, status, phase, key=run.key(sweep.study), **values)

    return [row(task) for task in plan.tasks()]


def failure_rows(plan: Plan, evidence: Evidence, failures: Sequence[Failure]) -> list[FailureRow]:
    """The last failure of each candidate that still lacks a run that failed."""
    open_runs = {task.run for task in plan.tasks() if not task.done(evidence)}
    last = {failure.network: failure for failure in failures if failure.run in open_runs}
    return [FailureRow(plan.candidates[net].name, each.seed, each.cause, each.log) for net, each in last.items()]


def summarize(
    sweep: Sweep,
    plan: Plan,
    evidence: Evidence,
    verdict: Verdict,
    failures: Sequence[Failure],
    trained: Set[RunId],
) -> Summary:
    """`trained` holds the runs that this command finished."""
    metric, tasks = sweep.rules.metric, plan.tasks()
    confirming = list(dict.fromkeys(task.seed for task in plan.confirmation))
    # A lone candidate goes straight to confirmation, so those are the only seeds there are to show.
    seeds = {net: list(range(plan.screened[net])) if plan.screened else confirming for net in plan.candidates}

    def scores(network: str, of: Metric) -> list[float | None]:
        records = (evidence.runs.get(RunId(network, seed)) for seed in seeds[network])
        return [record.of(of) if record else None for record in records]

    def measure(network: str, of: Metric) -> MetricSummary:
        own, baseline = scores(network, of), scores(BASELINE.network, of)
        values = [value for value in own if value is not None]
        if len(values) < len(own) or not own:
            return MetricSummary(own, None, None)
        gaps = [value - other for value, other in zip(values, baseline, strict=False) if other is not None]
        difference = None
        if network != BASELINE.network and len(gaps) == min(len(own), len(baseline)):
            alpha = statistics.look_alpha(verdict.look if sweep.rules.grid else 1)
            difference = statistics.paired(gaps, alpha, len(plan.candidates) - 1)
        return MetricSummary(own, statistics.spread(values), difference)

    def describe(candidate: Candidate) -> CandidateSummary:
        network = candidate.network
        measured = {each: measure(network, each) for each in METRICS}
        records = [record for seed in seeds[network] if (record := evidence.runs.get(RunId(network, seed)))]
        primary = measured[metric].spread
        status: Any = "done" if primary else "unfinished"
        if network in evidence.given_up:
            status = "failed"
        elif candidate is plan.finalist:
            status = "finalist"
        elif network in plan.eliminated:
            status = "eliminated"
        return CandidateSummary(
            name=candidate.name,
            aliases=candidate.aliases,
            setting=dict(candidate.settings[0]) if candidate.settings else {},
            hidden=candidate.hidden,
            extra_params=records[0].extra_params if records else None,
            status=status,
            seeds=seeds[network],
            n=len(records),
            diverged=sum(record.status == "diverged" for record in records),
            mean=primary.mean if primary else None,
            sd=primary.sd if primary else None,
            map50_95=measured["map50_95"],
            map50=measured["map50"],
        )

    # Later seeds went to the lucky, so only those that all candidates have are a fair sample.
    shared = min(map(len, seeds.values()))
    known = {net: [value for value in scores(net, metric)[:shared] if value is not None] for net in plan.candidates}
    fair = {net: values for net, values in known.items() if len(values) == shared > 0}
    candidates = list(plan.candidates.values())
    finished = {task.run for task in tasks if task.run in evidence.runs}
    return Summary(
        space=sweep.name,
        metric=metric,
        grid=sweep.rules.grid,
        data=sweep.data,
        candidates=[describe(candidate) for candidate in candidates],
        runs=RunCounts(
            total=plan.total,
            trained=len(finished & set(trained)),
            reused=len(finished - set(trained)),
            failed=sum(not task.done(evidence) and task.candidate.network in evidence.given_up for task in tasks),
            spare=len(trained - finished),
        ),
        verdict=verdict,
        axes=[] if sweep.space.searches_frequencies else effects.axis_effects(candidates, fair),
        additivity=effects.additivity(candidates, fair),
        failures=failure_rows(plan, evidence, failures),
    )
