"""Noticing a trial that has stopped making steps, so that nothing hangs silently."""

from orchestrator.dispatcher import Dispatcher
from results.report.cells import duration

WARNING_SECONDS = 120.0


class StallDetector:
    def __init__(self, dispatcher: Dispatcher, limit_seconds: float) -> None:
        """A trial that is stuck for `limit_seconds` counts as hung. The user is told long before that."""
        self.dispatcher = dispatcher
        self.limit_seconds = max(limit_seconds, WARNING_SECONDS)
        self._warned: set[str] = set()

    def find_hung(self, now: float) -> set[str]:
        """Return the trials that have just passed the limit. `now` is from `time.monotonic()`."""
        hung = set()
        for attempt, trial in self.dispatcher.trials.items():
            activity, seconds = trial.status.activity, now - trial.last_activity
            if activity is None or trial.hung_while:
                continue
            if seconds >= self.limit_seconds:
                trial.hung_while = activity
                hung.add(attempt)
            elif seconds >= WARNING_SECONDS and attempt not in self._warned:
                self._warned.add(attempt)
                self.dispatcher.listener.warn(
                    f"A worker has spent {duration(seconds)} on one step of {activity}. "
                    f"It is restarted after {duration(self.limit_seconds)}, which --wait-minutes sets."
                )
        return hung
