"""A limit on the wait for a node, because Ray would wait for ever."""

import time

from orchestrator.cluster.hardware import TrialLayout
from results.report.cells import duration


class NodeTimeout:
    def __init__(self, minutes: float) -> None:
        self.seconds = 60 * minutes
        self.restart()

    def restart(self) -> None:
        self._deadline = time.monotonic() + self.seconds

    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def check(self, layout: TrialLayout) -> None:
        """Raise TimeoutError if the time is up."""
        if self.seconds_left() < 0:
            raise TimeoutError(
                f"No node had {layout.description} free within {duration(self.seconds)}. Add nodes, ask for less, or "
                "raise --wait-minutes. Finished runs and checkpoints are kept."
            )
