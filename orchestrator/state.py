"""Where a sweep stands: its records from the store, and the plan that follows from them."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Self

from orchestrator.planning.design import Design
from orchestrator.planning.planner import Planner
from results.analysis.resampling import score_halves
from results.analysis.verdict import Verdict, judge, look_of
from results.plan import Evidence, Plan, Run
from results.store.base import LostFile
from results.store.ledger import INDEX_LAG, Ledger
from results.store.records import Failure, RunId, RunRecord
from results.sweep import Sweep


class SweepState:
    """It reads the store when it is made, and after that only when it is told that a run may have ended."""

    def __init__(self, ledger: Ledger, sweep: Sweep, design: Design | None, may_write: bool) -> None:
        """Use `as_stored` or `to_continue`, which also make the plan."""
        self.ledger = ledger
        self.sweep = sweep
        self.planner = Planner(sweep, design)
        self.failures: list[Failure] = []
        self.trained: set[RunId] = set()  # by this command
        self.plan: Plan
        self._may_write = may_write
        self._runs = ledger.runs(sweep.experiment, refresh_index=may_write)
        self._tests = ledger.tests(sweep.experiment, sweep.data.test.digest)
        self._halves = ledger.halves(sweep.experiment, sweep.val_half.digest) if sweep.val_half else {}
        self._given_up: set[str] = set()
        self._to_mend: set[RunId] = set()
        halves = self._halves if sweep.val_half else None
        self.evidence = Evidence(self._runs, self._tests, self._given_up, halves, self._to_mend)

    @classmethod
    def as_stored(cls, ledger: Ledger, sweep: Sweep) -> Self:
        """The sweep as its last command left it, with that command's failures. Nothing is written."""
        state = cls(ledger, sweep, None, may_write=False)
        state.failures = ledger.failures(sweep.experiment, since=sweep.started)
        state._given_up.update(failure.network for failure in state.failures if failure.gave_up)
        state.replan()
        return state

    @classmethod
    def to_continue(cls, ledger: Ledger, sweep: Sweep, design: Design | None = None, may_write: bool = True) -> Self:
        """The sweep as a new command finds it. Runs that failed are tried again, and lost files are made again."""
        state = cls(ledger, sweep, design, may_write)
        state._to_mend.update(state._runs_to_mend(state._runs))
        state.replan()
        return state

    @property
    def is_finished(self) -> bool:
        return self.plan.stage == "finished"

    @property
    def stored_runs(self) -> int:
        """How many of the plan's runs need no more training."""
        return sum(run.id in self._runs and run.id not in self._to_mend for run in self.plan.runs())

    def replan(self) -> None:
        self.plan = self.planner.plan(self.evidence)
        while self._score_halves(self.plan.todo + self.plan.spare):
            self.plan = self.planner.plan(self.evidence)

    def _score_halves(self, runs: Iterable[Run]) -> bool:
        """Work out the missing scores of finished runs on each half of val. Returns whether there were any."""
        half, before = self.sweep.val_half, len(self._halves)
        for run in runs:
            if half and run.id in self._runs and run.id not in self._halves:
                with suppress(LostFile):  # the run then stays unfinished, and a worker makes its matches again
                    scores = score_halves(self._runs[run.id], half.indices, self.ledger.matches)
                    self._halves[run.id] = scores
                    if self._may_write:
                        self.ledger.save_halves(self.sweep.experiment, half.digest, scores)
        return len(self._halves) > before

    def _runs_to_mend(self, run_ids: Iterable[RunId]) -> set[RunId]:
        records = [self._runs[run_id] for run_id in run_ids]
        if not records:
            return set()
        weights, matches = {None, *self.ledger.blobs("weights")}, {None, *self.ledger.blobs("matches")}

        def is_whole(record: RunRecord) -> bool:
            test = self._tests.get(record.run_id)
            has_files = record.weights_sha256 in weights and {record.matches, test and test.matches} <= matches
            return has_files and not record.may_have_only_overflowed

        return {record.run_id for record in records if not is_whole(record)}

    def reload(self, run: Run) -> RunRecord | None:
        """Read what the store has of a run that a trial worked on. Returns its record, if that is new or changed."""
        experiment, before = self.sweep.experiment, self._runs.get(run.id)
        record = self.ledger.run(experiment, run.id)
        if record is None:
            return None
        if record != before:
            self._runs[run.id] = record
            self._tests.pop(run.id, None)
            self._halves.pop(run.id, None)
            if len(self._runs) % INDEX_LAG == 0:
                self.ledger.runs(experiment, refresh_index=True)
        if run.test and (score := self.ledger.test(experiment, self.sweep.data.test.digest, run.id)):
            self._tests[run.id] = score
        elif not run.test:
            self._tests.pop(run.id, None)  # this sweep does not need it, so its files need not be whole
        if run.id in self._to_mend and not self._runs_to_mend([run.id]):
            self._to_mend.remove(run.id)
        self._score_halves([run])
        return record if record != before else None

    def add_failure(self, attempt: str, failure: Failure) -> None:
        self.failures.append(failure)
        self.ledger.add_failure(self.sweep.experiment, attempt, failure)
        if failure.gave_up:
            self._given_up.add(failure.network)

    def judge(self) -> Verdict:
        """The verdict, without its words or the interval over images."""
        verdict = judge(self.sweep, self.plan, self.evidence)
        if verdict.outcome is None:
            return verdict
        look = self.ledger.look_number(self.plan.question, look_of(self.sweep, self.plan))
        return judge(self.sweep, self.plan, self.evidence, look)

    def spend_look(self) -> None:
        """Charge this verdict to its question's error budget. Call it before the verdict is shown."""
        if judge(self.sweep, self.plan, self.evidence).outcome:
            self.ledger.add_look(self.plan.question, look_of(self.sweep, self.plan))
