"""The state of each run: what `runs.csv` holds and `attnsweep status` shows."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any, Literal

from results.plan import Evidence, Plan, Run
from results.store.records import FIRST_CONFIRMATION_SEED, METRICS, Failure, RunId
from results.sweep import Sweep

RunState = Literal["done", "diverged", "running", "failed", "waiting"]


@dataclass(frozen=True)
class RunRow:
    """One row of runs.csv."""

    candidate: str
    seed: int
    status: RunState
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
class FailureRow:
    candidate: str
    seed: int
    cause: str
    log: str


def run_rows(
    sweep: Sweep, plan: Plan, evidence: Evidence, failures: Sequence[Failure], running: Set[RunId] = frozenset()
) -> list[RunRow]:
    """Return a row for each of the plan's runs. `running` has those that are training now."""
    failed = {failure.run_id for failure in failures}

    def state_of(run: Run) -> RunState:
        if evidence.is_done(run):
            return evidence.runs[run.id].status
        if run.id in running:
            return "running"
        if run.id in failed or run.candidate.network in evidence.given_up:
            return "failed"
        return "waiting"

    def row(run: Run) -> RunRow:
        values: dict[str, Any] = {"phase": "confirmation" if run.seed >= FIRST_CONFIRMATION_SEED else "screening"}
        if record := evidence.runs.get(run.id):
            values |= record.model_dump(include={*METRICS, "weights_sha256", "seconds", "resumed_at"})
        # Test scores stay unseen until the verdict, so that nobody can stop a sweep when they look good.
        if run.test and plan.stage == "finished" and run.id in evidence.tests:
            values |= {f"test_{metric}": evidence.tests[run.id].of(metric) for metric in METRICS}
        return RunRow(run.candidate.name, run.seed, state_of(run), key=run.id.key(sweep.experiment), **values)

    return [row(run) for run in plan.runs()]


def failure_rows(plan: Plan, evidence: Evidence, failures: Sequence[Failure]) -> list[FailureRow]:
    """Return the last failure of each candidate that still lacks the run that failed."""
    needed = [*plan.runs(), plan.start] if plan.start else plan.runs()
    unfinished = {run.id: run for run in needed if not evidence.is_done(run)}
    last = {failure.network: failure for failure in failures if failure.run_id in unfinished}
    return [
        FailureRow(unfinished[failure.run_id].candidate.name, failure.seed, failure.cause, failure.log)
        for failure in last.values()
    ]
