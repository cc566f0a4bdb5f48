"""What the driver does between Tune's events: the display, curves and gauges, and keeping up with the nodes."""

import math
import time
from collections.abc import Callable

from orchestrator.cluster.hardware import TrialLayout
from orchestrator.dispatcher import Dispatcher
from orchestrator.monitoring.progress import Display, NodeTimeout
from orchestrator.monitoring.prometheus import Monitor
from orchestrator.monitoring.tensorboard import Curves

DISPLAY_SECONDS, MONITOR_SECONDS = 0.2, 2.0


class Watch:
    def __init__(
        self,
        dispatcher: Dispatcher,
        display: Display,
        curves: Curves,
        monitor: Monitor,
        lay_out: Callable[[], TrialLayout],
        patience: NodeTimeout,
        deadline: float = math.inf,
    ) -> None:
        self.dispatcher, self.display, self.curves, self.monitor = dispatcher, display, curves, monitor
        self.lay_out, self.patience, self.deadline = lay_out, patience, deadline
        self.layout = lay_out()
        self._displayed = self._monitored = -math.inf

    def tick(self) -> bool:
        """Whether to go on. Called after every event, which may be hundreds a second."""
        now = time.monotonic()
        while self.dispatcher.curves:
            self.curves.extend(*self.dispatcher.curves.pop(0))
        if any(flight.placed for flight in self.dispatcher.flights.values()):
            self.patience.renew()
        if now - self._displayed >= DISPLAY_SECONDS:
            self._displayed = now
            self.display.refresh()
        if now - self._monitored >= MONITOR_SECONDS:
            self._monitored, self.layout = now, self.lay_out()
            self.monitor.refresh(self.display.seconds_left)
            self.patience.check(self.layout)
        return now < self.deadline
