"""From the planner's runs to cohorts for free workers, and from the cohorts' ends back to the planner."""

import uuid
from collections import Counter
from dataclasses import dataclass, field

from orchestrator.cluster.hardware import TrialLayout
from orchestrator.planning.planner import Planner
from results.store.base import StoreError
from results.store.checkpoints import Checkpoints, clear_finished
from results.store.ledger import INDEX_LAG, Ledger
from results.store.records import Epoch, Failure, RunId
from results.sweep import Evidence, Run
from trainables.job import Cohort, TrialStatus

MAX_FAILURES = 3  # in a row, for one candidate
MAX_LOSSES = 6  # of workers, for one run, with no new checkpoint between them


@dataclass
class ActiveTrial:
    cohort: Cohort
    report: TrialStatus = field(default_factory=TrialStatus)
    placed: bool = False  # on a node
    started: bool = False

    @property
    def remaining(self) -> float:
        """In runs."""
        return sum(1 - share for share in self.report.progress.values()) if self.started else len(self.cohort.tasks)


class Dispatcher:
    """Talks to the store only when it is made and when a cohort ends."""

    def __init__(self, planner: Planner, ledger: Ledger, write: bool = True) -> None:
        self.planner, self.ledger, self.study = planner, ledger, planner.sweep.study
        self._split = planner.sweep.data.test.digest
        self._runs, self._tests = ledger.runs(self.study, write), ledger.tests(self.study, self._split)
        self._given_up: set[str] = set()
        self.evidence = Evidence(self._runs, self._tests, self._given_up)
        self.plan = planner.plan(self.evidence)
        self.flights: dict[str, ActiveTrial] = {}
        self.trained: set[RunId] = set()
        self.failures: list[Failure] = []
        self.news: list[str] = []  # for the display to take
        self.curves: list[tuple[Run, tuple[Epoch, ...]]] = []  # likewise, for TensorBoard
        self._warned: set[str] = set()
        self._strikes: Counter[str] = Counter()
        self._losses: Counter[RunId] = Counter()
        self._checkpointed: dict[RunId, int] = {}

    def launch(self, layout: TrialLayout, checkpoint_seconds: float) -> Cohort | None:
        """The next cohort, if a worker is free and there is anything for it."""
        width = layout.slots + layout.pending
        if len(self.flights) >= width:
            return None
        flying = {task.run for flight in self.flights.values() for task in flight.cohort.tasks}
        plan = self.plan
        spare = plan.spare if len(self.flights) < layout.slots else []  # not worth a new node
        for tier in (plan.todo[: plan.blocking], plan.todo[plan.blocking :], spare):
            if ready := [task for task in tier if task.run not in flying]:
                break
        else:
            return None
        # A worker takes its fair share of what is left, so that all finish together.
        work = len(ready) + sum(flight.remaining for flight in self.flights.values())
        size = 1 if tier is spare else max(1, int(work / width + 0.5))
        tasks: list[Run] = []
        for task in (task for task in ready if task.seed == ready[0].seed):
            # Each lost worker halves the cohorts of its runs: that cures a lack of memory, and isolates a crash.
            size = min(size, max(1, layout.cohort >> self._losses[task.run]))
            if len(tasks) >= size:
                break
            tasks.append(task)
        cohort = Cohort(tuple(tasks), uuid.uuid4().hex[:12], layout.device, layout.loaders, checkpoint_seconds)
        self.flights[cohort.attempt] = ActiveTrial(cohort)
        return cohort

    def hear(self, attempt: str, report: TrialStatus) -> None:
        flight = self.flights[attempt]
        flight.report, flight.placed, flight.started = report, True, flight.started or bool(report.progress)
        if report.warning and report.warning not in self._warned:
            self._warned.add(report.warning)
            self.news.append(f"Note: {report.warning}")
        self.curves += [(task, report.curves.get(task.run.network, ())) for task in flight.cohort.tasks]

    def land(self, attempt: str, crash: str | None = None) -> None:
        """A cohort has ended, by `crash` if its worker was lost. The store says what it achieved."""
        flight = self.flights.pop(attempt)
        report = flight.report
        if report.fatal:
            raise StoreError(report.fatal)
        self.ledger.stop_beating(self.study, attempt)
        failures = {failure.run: failure for failure in report.failures}
        for task in flight.cohort.tasks:
            self._collect(task, attempt)
            if task.done(self.evidence):
                self._strikes[task.run.network] = 0
            elif task.run in failures:
                self._strikes[task.run.network] += 1
                self._fail(task, attempt, failures[task.run], self._strikes[task.run.network] >= MAX_FAILURES)
            else:
                self._lose(task, flight, crash or report.lost or "The trial ended early.")
        self.plan = self.planner.plan(self.evidence)

    def _collect(self, task: Run, attempt: str) -> None:
        if task.run not in self._runs and (record := self.ledger.run(self.study, task.run)):
            self._runs[task.run] = record
            if record.attempt == attempt:
                self.trained.add(task.run)
            result = "diverged" if record.status == "diverged" else f"mAP50-95 {100 * record.map50_95:.2f} on val"
            self.news.append(f"{task.candidate.name}, seed {task.seed}: {result}")
            if len(self._runs) % INDEX_LAG == 0:
                self.ledger.runs(self.study, refresh_index=True)
        if task.test and (score := self.ledger.test(self.study, self._split, task.run)):
            self._tests[task.run] = score

    def _lose(self, task: Run, flight: ActiveTrial, why: str) -> None:
        run, step = task.run, flight.report.checkpointed.get(task.run.network, 0)
        if step > self._checkpointed.get(run, 0):
            self._checkpointed[run], self._losses[run] = step, 0
        self._losses[run] += 1
        cause = why.strip().partition("\n")[0]
        if self._losses[run] < MAX_LOSSES:
            self.news.append(f"{task.candidate.name}, seed {task.seed} will be tried again: {cause}")
        else:
            failure = Failure(**run._asdict(), cause=f"Stopped {MAX_LOSSES} times without progress. {cause}", log=why)
            self._fail(task, flight.cohort.attempt, failure, give_up=True)

    def _fail(self, task: Run, attempt: str, failure: Failure, give_up: bool) -> None:
        failure = Failure(**failure.model_dump(exclude={"time", "gave_up"}), gave_up=give_up)
        self.failures.append(failure)
        self.ledger.add_failure(self.study, attempt, failure)
        if give_up:
            self._given_up.add(task.run.network)
        outcome = "failed, and the candidate is given up" if give_up else "failed"
        self.news.append(f"{task.candidate.name}, seed {task.seed} {outcome}: {failure.cause}")

    def tidy(self) -> None:
        """Once the workers are gone. Checkpoints stay, unless their runs are finished or no longer wanted."""
        for attempt, flight in self.flights.items():
            self.ledger.stop_beating(self.study, attempt)
            for task in flight.cohort.tasks if self.plan.stage == "finished" else ():
                Checkpoints(self.ledger.store, task.run.key(self.study), attempt).withdraw()
        self.flights.clear()
        clear_finished(self.ledger.store, {run.key(self.study) for run in self._runs})
