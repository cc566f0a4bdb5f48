"""From the plan's runs to cohorts for free workers, and from each trial's end back to the plan."""

import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

from orchestrator.blame import MAX_LOSSES, Blame
from orchestrator.cluster.hardware import TrialLayout, trials_per_gpu
from orchestrator.listener import Listener
from orchestrator.state import SweepState
from results.plan import Run
from results.report.cells import points
from results.store.base import StoreError
from results.store.checkpoints import Checkpoints, delete_checkpoints_of
from results.store.ledger import Ledger
from results.store.records import METRICS, Failure, RunRecord
from trainables.trial import Cohort, TrialStatus


@dataclass
class ActiveTrial:
    """A cohort that Tune has been given, and the last that was heard of it."""

    cohort: Cohort
    status: TrialStatus = field(default_factory=TrialStatus)
    has_worker: bool = False
    has_started: bool = False  # training
    last_activity: float = field(default_factory=time.monotonic)  # when its status last showed a change
    hung_while: str | None = None  # set if it is being stopped because it hangs

    @property
    def runs_left(self) -> float:
        if not self.has_started:
            return len(self.cohort.runs)
        return sum(1 - progress for progress in self.status.progress.values())


class Dispatcher:
    """Trials are known by their cohort's `attempt`. The store is read only when a trial ends."""

    def __init__(self, state: SweepState, listener: Listener, checkpoint_seconds: float = 60.0) -> None:
        self.state = state
        self.listener = listener
        self.checkpoint_seconds = checkpoint_seconds
        self.blame = Blame()
        self.trials: dict[str, ActiveTrial] = {}
        self.parked: dict[str, str] = {}  # trials that only hold a retired GPU, each with that GPU
        self.has_trained = False  # whether any trial has got as far as training
        self.layout = TrialLayout(1, 0)  # as of the last cohort
        self._warnings: set[str] = set()

    def next_cohort(self, layout: TrialLayout) -> Cohort | None:
        """Return the cohort for a new trial, or None if no worker is free or there is nothing for it."""
        self.layout = layout
        if len(self.trials) >= layout.slots + layout.pending:
            return None
        runs = self._choose_runs(layout)
        if not runs:
            return None
        attempt, retired = uuid.uuid4().hex[:12], frozenset(self.blame.retired_gpus)
        cohort = Cohort(tuple(runs), attempt, layout.device, layout.loaders, self.checkpoint_seconds, retired)
        self.trials[attempt] = ActiveTrial(cohort)
        return cohort

    def _choose_runs(self, layout: TrialLayout) -> list[Run]:
        """First the starting model, then what the next decision waits for, then what is certain, then spare runs."""
        plan = self.state.plan
        taken = {run.id for trial in self.trials.values() for run in trial.cohort.runs}
        if plan.start and plan.start.id not in taken and plan.start in plan.later:
            return [plan.start]  # alone, because it takes only seconds
        for runs in (plan.awaited, plan.later):
            if ready := [run for run in runs if run.id not in taken]:
                return self._fair_share(ready, layout)
        has_idle_worker = len(self.trials) < layout.slots  # a spare run is not worth a new node
        return [run for run in plan.spare if run.id not in taken][:1] if has_idle_worker else []

    def _fair_share(self, ready: Sequence[Run], layout: TrialLayout) -> list[Run]:
        """Take runs of one seed, and only one worker's share of what is left, so that all workers end together."""
        work_left = len(ready) + sum(trial.runs_left for trial in self.trials.values())
        size = max(1, int(work_left / (layout.slots + layout.pending) + 0.5))
        runs: list[Run] = []
        for run in ready:
            if run.seed != ready[0].seed:
                continue
            # Each lost worker halves the cohorts of its runs. That cures a lack of memory, and isolates a crash.
            size = min(size, max(1, layout.cohort // 2 ** self.blame.losses(run)))
            if len(runs) >= size:
                break
            runs.append(run)
        return runs

    def update(self, attempt: str, status: TrialStatus) -> None:
        """Take a trial's latest status."""
        if attempt in self.parked:
            return
        trial = self.trials[attempt]
        if status.activity_count != trial.status.activity_count or not trial.has_worker:
            trial.last_activity = time.monotonic()
        trial.status = status
        trial.has_worker = True
        trial.has_started = trial.has_started or bool(status.progress)
        self.has_trained = self.has_trained or trial.has_started
        if status.warning:
            self._warn_once(status.warning)
        if status.gpu and status.gpu_fault:
            del self.trials[attempt]  # so its runs go to other workers, and nothing counts against them
            self.parked[attempt] = status.gpu
            if status.gpu not in trial.cohort.retired_gpus:
                self.blame.retire(status.gpu, status.gpu_fault)
                self._warn_once(f"{status.gpu} cannot train, and gets no more work. {status.gpu_fault}")

    def finish(self, attempt: str, crash: str | None = None) -> None:
        """A trial has ended, by `crash` if its worker was lost. The store says what it achieved."""
        if self.parked.pop(attempt, None):
            return
        state, trial = self.state, self.trials.pop(attempt)
        if trial.status.fatal:
            raise StoreError(trial.status.fatal)
        state.ledger.delete_heartbeat(state.sweep.experiment, attempt)
        failures = {failure.run_id: failure for failure in trial.status.failures}
        for run in trial.cohort.runs:
            # A run that is trained again for its lost weights may get the same ones, and then keeps its old record.
            was_trained_again = run.id in state.evidence.to_mend and run.candidate.network in trial.status.curves
            if record := state.reload(run):
                self._announce(run, record, attempt)
            if state.evidence.is_done(run):
                if was_trained_again:
                    state.trained.add(run.id)
                self.blame.succeeded(run)
            elif run.id in failures:
                self._fail(run, attempt, failures[run.id].cause, failures[run.id].log, self.blame.failed(run))
            else:
                self._lose(run, trial, crash)
        state.replan()

    def _announce(self, run: Run, record: RunRecord, attempt: str) -> None:
        sweep = self.state.sweep
        result = f"{METRICS[sweep.rules.metric]} {points(record.of(sweep.rules.metric))} on val"
        if run == self.state.plan.start:
            assert sweep.start
            self.listener.note(f"{sweep.start.name}, without any training: {result}")
            return
        if record.attempt == attempt:
            self.state.trained.add(run.id)
        self.listener.note(f"{run.name}: {'diverged' if record.status == 'diverged' else result}")

    def _lose(self, run: Run, trial: ActiveTrial, crash: str | None) -> None:
        status = trial.status
        details = status.stopped_by or crash or "The trial ended early."
        if trial.hung_while:
            details = f"Its worker hung while {trial.hung_while}."
        cause = details.strip().partition("\n")[0]
        suspect_gpu = status.gpu if crash or status.gpu_may_be_at_fault else None
        other_gpus = bool(self.layout.gpus) and self.layout.slots > trials_per_gpu(self.layout.gpus)
        checkpointed = status.checkpointed.get(run.candidate.network, 0)

        culprit = self.blame.lost(run, checkpointed, suspect_gpu, cause, other_gpus)
        if culprit == "the candidate":
            cause = f"It stopped {MAX_LOSSES} times without progress. {cause}"
            self._fail(run, trial.cohort.attempt, cause, details, give_up=True)
            return
        if culprit == "the GPU":
            self._warn_once(f"{suspect_gpu} keeps failing, and gets no more work. {cause}")
        self.listener.note(f"{run.name} will be tried again. {cause}")

    def _fail(self, run: Run, attempt: str, cause: str, log: str, give_up: bool) -> None:
        self.state.add_failure(attempt, Failure(**run.id._asdict(), cause=cause, log=log, gave_up=give_up))
        outcome = "failed, and the candidate is given up" if give_up else "failed"
        self.listener.note(f"{run.name} {outcome}: {cause}")

    def _warn_once(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.add(text)
            self.listener.warn(text)

    def tidy(self, ledger: Ledger) -> None:
        """Clean up once the workers are gone. Checkpoints stay, unless their runs are finished or no longer wanted."""
        state, experiment = self.state, self.state.sweep.experiment
        for attempt, trial in self.trials.items():
            ledger.delete_heartbeat(experiment, attempt)
            if state.is_finished:  # so these were spare runs
                for run in trial.cohort.runs:
                    Checkpoints(ledger.store, run.id.key(experiment), attempt).delete_own()
        self.trials.clear()
        finished = state.evidence.runs.keys() - state.evidence.to_mend
        delete_checkpoints_of(ledger.store, {run_id.key(experiment) for run_id in finished})
