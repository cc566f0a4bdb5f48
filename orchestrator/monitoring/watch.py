"""What the driver does between Tune's events: showing progress, following the nodes, and noticing trouble."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.cluster.hardware import TrialLayout
from orchestrator.cluster.node_timeout import NodeTimeout
from orchestrator.dispatcher import Dispatcher
from orchestrator.monitoring.progress import ProgressMeter
from orchestrator.monitoring.prometheus import Gauges
from orchestrator.monitoring.stalls import StallDetector
from orchestrator.monitoring.tensorboard import CurveWriter
from results.report.cells import duration
from trainables.trial import TrialStatus

PROGRESS_SECONDS = 0.2
CLUSTER_SECONDS = 2.0  # between looks at the nodes, and between updates of the gauges
MOST_NEW_GPUS = 3  # that may fail before any has trained. After that, an autoscaler's next would fail too.


@dataclass
class Watch:
    """Stands between Tune and the dispatcher.

    Attributes:
        find_layout: Returns the trials that fit now, given how many slots are on retired GPUs.
        wait_minutes: How long to wait for a node, and for a trial that makes no step.
        deadline: The `time.monotonic()` at which --max-hours is up.
    """

    dispatcher: Dispatcher
    curves: CurveWriter
    find_layout: Callable[[int], TrialLayout]
    wait_minutes: float
    deadline: float = math.inf

    def __post_init__(self) -> None:
        self._listener = self.dispatcher.listener
        self._meter = ProgressMeter(self.dispatcher)
        self._gauges = Gauges(self.dispatcher)
        self._stalls = StallDetector(self.dispatcher, 60 * self.wait_minutes)
        self._node_timeout = NodeTimeout(self.wait_minutes)
        self._layout, self._parked = self.find_layout(0), 0
        self._progress_shown = self._cluster_checked = -math.inf
        self._has_warned_of_deadline = False

    def current_layout(self) -> TrialLayout:
        if self._parked != len(self.dispatcher.parked):
            self._refresh_layout()
        return self._layout

    def _refresh_layout(self) -> None:
        self._parked = len(self.dispatcher.parked)
        self._layout = self.find_layout(self._parked)

    def update(self, attempt: str, status: TrialStatus) -> None:
        if trial := self.dispatcher.trials.get(attempt):
            for run in trial.cohort.runs:
                self.curves.extend(run, status.curves.get(run.candidate.network, ()))
        self.dispatcher.update(attempt, status)

    def finish(self, attempt: str, crash: str | None = None) -> None:
        if trial := self.dispatcher.trials.get(attempt):
            self.curves.close(trial.cohort.runs)
        self.dispatcher.finish(attempt, crash)

    def should_stop(self) -> bool:
        return self.dispatcher.state.is_finished or time.monotonic() >= self.deadline

    def tick(self) -> set[str]:
        """Called after every event, which may be hundreds a second. Returns the trials whose workers to kill."""
        now, dispatcher = time.monotonic(), self.dispatcher
        if any(trial.has_worker for trial in dispatcher.trials.values()):
            self._node_timeout.restart()
        if now - self._progress_shown >= PROGRESS_SECONDS:
            self._progress_shown = now
            self._listener.progress(self._meter.measure())
        if now - self._cluster_checked < CLUSTER_SECONDS:
            return set()

        self._cluster_checked = now
        self._refresh_layout()
        self._gauges.refresh(self._meter.seconds_left)
        self._check_some_gpu_works()
        self._node_timeout.check(self._layout)
        self._check_deadline(now)
        cleared = {attempt for attempt, gpu in dispatcher.parked.items() if gpu not in dispatcher.blame.retired_gpus}
        return cleared | self._stalls.find_hung(now)

    def _check_some_gpu_works(self) -> None:
        retired, layout = self.dispatcher.blame.retired_gpus, self._layout
        if layout.slots or not retired:
            return
        new_nodes_may_help = layout.pending and (self.dispatcher.has_trained or len(retired) < MOST_NEW_GPUS)
        if not new_nodes_may_help:
            causes = " ".join(f"{gpu}: {cause.rstrip('.')}." for gpu, cause in retired.items())
            raise OSError(f"No GPU can train. {causes} Finished runs and checkpoints are kept.")

    def _check_deadline(self, now: float) -> None:
        """On an existing cluster there is no estimate before training, so the first rate has to serve."""
        seconds_needed = self._meter.seconds_for_fewest_runs()
        if seconds_needed and now + seconds_needed > self.deadline and not self._has_warned_of_deadline:
            self._has_warned_of_deadline = True
            self._listener.warn(
                f"At this speed a verdict needs {duration(seconds_needed)} more, but --max-hours leaves "
                f"{duration(self.deadline - now)}."
            )
