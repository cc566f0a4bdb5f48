"""A sweep's gauges, for Prometheus. The driver sets them all, since a worker's would vanish with it."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import get_args

from ray.util.metrics import Gauge

from orchestrator.dispatcher import ActiveTrial, Dispatcher
from results.analysis.summary import State, run_rows
from results.store.records import Epoch, RunId
from results.sweep import Run
from trainables.job import TrialStatus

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
class _Seen:
    """What is remembered of a trial between reports."""

    base: TrialStatus = field(default_factory=TrialStatus)
    rates: tuple[float, float] | None = None
    saved: dict[str, tuple[int, float]] = field(default_factory=dict)  # a checkpoint's step and when we heard of it


class Monitor:
    def __init__(self, dispatcher: Dispatcher, epochs: int) -> None:
        self.dispatcher, self.epochs, self.sweep = dispatcher, epochs, dispatcher.planner.sweep
        self._gauges = {
            name: Gauge(f"attnsweep_{name}", text, ("sweep", *tags)) for name, (text, tags) in GAUGES.items()
        }
        self._seen: dict[str, _Seen] = {}
        self._recent: dict[RunId, tuple[float, Run, tuple[Epoch, ...]]] = {}

    def _set(self, name: str, value: float | None, **tags: object) -> None:
        if value is not None:
            self._gauges[name].set(value, {"sweep": self.sweep.name} | {key: str(tag) for key, tag in tags.items()})

    def refresh(self, seconds_left: float | None) -> None:
        """Ray forgets a value that is not set again, so each call sets them all."""
        dispatcher, now = self.dispatcher, time.monotonic()
        flights = {attempt: flight for attempt, flight in dispatcher.flights.items() if flight.placed}
        self._seen = {attempt: self._seen.get(attempt) or _Seen() for attempt in flights}
        running = {RunId(net, each.cohort.seed) for each in flights.values() for net in each.report.progress}
        rows = run_rows(self.sweep, dispatcher.plan, dispatcher.evidence, dispatcher.failures, running)
        counts = Counter(row.status for row in rows)
        for state in get_args(State):
            self._set("runs", counts[state], state=state)
        self._set("seconds_left", seconds_left)
        for attempt, flight in flights.items():
            self._trial(flight, self._seen[attempt], now)
        self._recent = {run: each for run, each in self._recent.items() if now - each[0] < LINGER_SECONDS}
        for run, (_, task, curve) in self._recent.items():
            record = dispatcher.evidence.runs.get(run)
            self._curve(task, record.curve if record else curve)

    def _trial(self, flight: ActiveTrial, seen: _Seen, now: float) -> None:
        report = flight.report
        if (seconds := report.seconds - seen.base.seconds) > (RATE_SECONDS if seen.rates else 0):
            waited = report.data_seconds - seen.base.data_seconds
            seen.base, seen.rates = report, ((report.images - seen.base.images) / seconds, waited / seconds)
        for name, rate in zip(("images_per_second", "data_wait_share"), seen.rates or (), strict=False):
            self._set(name, rate, trial=flight.cohort.name)
        for task in flight.cohort.tasks:
            network, tags = task.run.network, {"candidate": task.candidate.name, "seed": task.seed}
            self._recent[task.run] = (now, task, report.curves.get(network, ()))
            if network in report.progress:
                step = report.checkpointed.get(network, 0)
                if network not in seen.saved or seen.saved[network][0] != step:
                    seen.saved[network] = (step, now)
                self._set("epoch", self.epochs * report.progress[network], **tags)
                self._set("checkpoint_age_seconds", now - seen.saved[network][1], **tags)

    def _curve(self, task: Run, curve: tuple[Epoch, ...]) -> None:
        tags = {"candidate": task.candidate.name, "seed": task.seed}
        self._set("loss", curve[-1].loss if curve else None, **tags)
        if scored := [epoch for epoch in curve if epoch.map50 is not None]:
            self._set("map", scored[-1].map50, metric="map50", **tags)
            self._set("map", scored[-1].map50_95, metric="map50_95", **tags)
