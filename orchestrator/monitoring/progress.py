"""Measuring how far a sweep has come, and how long it has left."""

import time

from orchestrator.dispatcher import ActiveTrial, Dispatcher
from orchestrator.listener import Progress, RunProgress
from results.plan import Plan
from results.store.records import METRICS

SETTLING_SECONDS = 5  # of training, before the speed is worth stating


class ProgressMeter:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher
        self.seconds_left: float | None = None
        self._counted_plan: Plan | None = None
        self._finished = 0
        self._completed = 0.0
        self._began: float | None = None  # when the first step was seen
        self._runs_trained = 0.0  # since then, with fractions
        self._last_progress: dict[tuple[str, str], float] = {}  # by trial and network
        self._seconds_per_run: float | None = None

    def measure(self) -> Progress:
        state, trials = self.dispatcher.state, self.dispatcher.trials
        plan = state.plan
        if plan is not self._counted_plan:  # counting takes long in a large sweep
            self._counted_plan = plan
            self._finished = sum(state.evidence.is_done(run) for run in plan.runs())
        in_trials = sum(len(trial.cohort.runs) - trial.runs_left for trial in trials.values())
        self._completed = min(self._finished + in_trials, plan.total)
        self._measure_speed()
        if self._seconds_per_run:
            self.seconds_left = (plan.total - self._completed) * self._seconds_per_run
        return Progress(
            stage=plan.stage,
            finished=self._finished,
            total=plan.total,
            completed=self._completed,
            training=tuple(run for trial in trials.values() for run in self._runs_of(trial)),
            waiting=sum(len(trial.cohort.runs) for trial in trials.values() if not trial.has_worker),
            seconds_left=self.seconds_left,
            metric=METRICS[state.sweep.rules.metric],
        )

    def seconds_for_fewest_runs(self) -> float | None:
        """The time to a verdict, if screening is cut as short as it can be. None until the speed is well known."""
        if self._seconds_per_run is None or self._runs_trained < 0.5:
            return None
        return (self.dispatcher.state.planner.design.fewest_runs - self._completed) * self._seconds_per_run

    def _measure_speed(self) -> None:
        now = time.monotonic()
        for attempt, trial in self.dispatcher.trials.items():
            for network, progress in trial.status.progress.items():
                if progress:  # counted from a run's first step here, because a resumed run starts part of the way along
                    self._runs_trained += progress - self._last_progress.get((attempt, network), progress)
                    self._last_progress[attempt, network] = progress
                    self._began = self._began or now
        if self._began and self._runs_trained and now - self._began > SETTLING_SECONDS:
            self._seconds_per_run = (now - self._began) / self._runs_trained

    def _runs_of(self, trial: ActiveTrial) -> list[RunProgress]:
        sweep, runs = self.dispatcher.state.sweep, []
        for run in trial.cohort.runs:
            network, epochs = run.candidate.network, sweep.recipe["epochs"]
            if network in trial.status.progress:
                curve = trial.status.curves.get(network, ())
                scores = [score for epoch in curve if (score := getattr(epoch, sweep.rules.metric)) is not None]
                loss, score = curve[-1].loss if curve else None, scores[-1] if scores else None
                epoch = epochs * trial.status.progress[network]
                runs.append(RunProgress(run.candidate.name, run.seed, epoch, epochs, loss, score))
        return runs
