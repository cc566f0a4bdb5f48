"""A sweep's gauges, for Prometheus. The driver sets them all, because a worker's would vanish with it."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

from ray.util.metrics import Gauge

from orchestrator.dispatcher import ActiveTrial, Dispatcher
from results.analysis.run_table import RunState, run_rows
from results.plan import Run
from results.store.records import Epoch, RunId
from trainables.trial import TrialStatus

LINGER_SECONDS = 60  # for which a run's last values stay, so that a scrape finds them
RATE_SECONDS = 10  # of steps, over which rates are taken
_RUN, _TRIAL = ("candidate", "seed"), ("trial",)
GAUGES = {
    "runs": ("Runs in each state.", ("state",)),
    "seconds_left": ("The estimated time to the sweep's end.", ()),
    "epoch": ("Epochs trained, in fractions.", _RUN),
    "loss": ("The last epoch's mean training loss.", _RUN),
    "map": ("The latest score on val, from 0 to 1.", (*_RUN, "metric")),
    "checkpoint_age_seconds": ("The training that a lost node would cost this run.", _RUN),
    "images_per_second": ("Images trained on, counted once for each run of the trial.", _TRIAL),
    "data_wait_share": ("The share of its steps' time in which the trial waits for a batch.", _TRIAL),
}


@dataclass
class _TrialHistory:
    """What is remembered of a trial between its statuses."""

    rates_since: TrialStatus = field(default_factory=TrialStatus)
    images_per_second: float | None = None
    data_wait_share: float | None = None
    checkpoints: dict[str, tuple[int, float]] = field(default_factory=dict)  # by network: the step, and when it came


class _RecentRun(NamedTuple):
    run: Run
    curve: tuple[Epoch, ...]
    seen_at: float


class Gauges:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher
        self.sweep = dispatcher.state.sweep
        self._gauges = {
            name: Gauge(f"attnsweep_{name}", text, ("sweep", *labels)) for name, (text, labels) in GAUGES.items()
        }
        self._histories: dict[str, _TrialHistory] = {}
        self._recent: dict[RunId, _RecentRun] = {}

    def _set(self, name: str, value: float | None, **labels: object) -> None:
        if value is not None:
            self._gauges[name].set(value, {"sweep": self.sweep.name} | {key: str(text) for key, text in labels.items()})

    def refresh(self, seconds_left: float | None) -> None:
        """Set every gauge, because Ray forgets a value that is not set again."""
        state, now = self.dispatcher.state, time.monotonic()
        trials = {attempt: trial for attempt, trial in self.dispatcher.trials.items() if trial.has_worker}
        running = {RunId(network, trial.cohort.seed) for trial in trials.values() for network in trial.status.progress}
        counts = Counter(
            row.status for row in run_rows(self.sweep, state.plan, state.evidence, state.failures, running)
        )
        for run_state in get_args(RunState):
            self._set("runs", counts[run_state], state=run_state)
        self._set("seconds_left", seconds_left)

        self._histories = {attempt: self._histories.get(attempt) or _TrialHistory() for attempt in trials}
        for attempt, trial in trials.items():
            self._set_rates(trial, self._histories[attempt])
            self._set_positions(trial, self._histories[attempt], now)
        self._recent = {
            run_id: recent for run_id, recent in self._recent.items() if now - recent.seen_at < LINGER_SECONDS
        }
        for run_id, recent in self._recent.items():
            record = state.evidence.runs.get(run_id)
            self._set_curve(recent.run, record.curve if record else recent.curve)

    def _set_rates(self, trial: ActiveTrial, history: _TrialHistory) -> None:
        status, before = trial.status, history.rates_since
        seconds = status.seconds - before.seconds
        if seconds > (RATE_SECONDS if history.images_per_second else 0):
            history.images_per_second = (status.images - before.images) / seconds
            history.data_wait_share = min(1.0, (status.data_seconds - before.data_seconds) / seconds)
            history.rates_since = status
        self._set("images_per_second", history.images_per_second, trial=trial.cohort.name)
        self._set("data_wait_share", history.data_wait_share, trial=trial.cohort.name)

    def _set_positions(self, trial: ActiveTrial, history: _TrialHistory, now: float) -> None:
        status = trial.status
        for run in trial.cohort.runs:
            network, labels = run.candidate.network, {"candidate": run.candidate.name, "seed": run.seed}
            self._recent[run.id] = _RecentRun(run, status.curves.get(network, ()), now)
            if network in status.progress:
                step = status.checkpointed.get(network, 0)
                if network not in history.checkpoints or history.checkpoints[network][0] != step:
                    history.checkpoints[network] = (step, now)
                self._set("epoch", self.sweep.recipe["epochs"] * status.progress[network], **labels)
                self._set("checkpoint_age_seconds", now - history.checkpoints[network][1], **labels)

    def _set_curve(self, run: Run, curve: tuple[Epoch, ...]) -> None:
        labels = {"candidate": run.candidate.name, "seed": run.seed}
        self._set("loss", curve[-1].loss if curve else None, **labels)
        if scored := [epoch for epoch in curve if epoch.map50 is not None]:
            self._set("map", scored[-1].map50, metric="map50", **labels)
            self._set("map", scored[-1].map50_95, metric="map50_95", **labels)
