"""One live line of progress on a terminal, and plain lines anywhere else."""

import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from orchestrator.cluster.hardware import TrialLayout
from orchestrator.dispatcher import Dispatcher
from results.report.terminal import say
from results.sweep import Plan

PLAIN_LINE_SECONDS = 30


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class NodeTimeout:
    """A bound on the wait for a node, since Ray would wait for ever."""

    def __init__(self, minutes: float) -> None:
        self.seconds = 60 * minutes
        self.renew()

    def renew(self) -> None:
        self._until = time.monotonic() + self.seconds

    @property
    def left(self) -> float:
        return self._until - time.monotonic()

    def check(self, layout: TrialLayout) -> None:
        if self.left < 0:
            raise TimeoutError(
                f"No node had {layout.needs} free within {duration(self.seconds)}. Add nodes, ask for less, or "
                "raise --wait-minutes. Finished runs and checkpoints are kept."
            )


class Display:
    def __init__(self, console: Console, dispatcher: Dispatcher) -> None:
        self.console, self.dispatcher = console, dispatcher
        text = TextColumn("{task.description}", markup=False)
        self._bar = Progress(
            SpinnerColumn(),
            BarColumn(20),
            text,
            console=console,
            transient=True,
            disable=not console.is_terminal,
            redirect_stdout=False,  # what Ray prints belongs in its log
            redirect_stderr=False,
        )
        self._task = self._bar.add_task("starting", total=None)
        self._plan: Plan | None = None
        self._finished = 0
        self._printed = time.monotonic()
        self._worked = 0.0  # runs trained, in fractions, since `_began`
        self._began: float | None = None
        self._shares: dict[tuple[str, str], float] = {}
        self.seconds_left: float | None = None

    def __enter__(self) -> Self:
        if self.console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.refresh()
        if self.console.is_terminal:
            self._bar.stop()

    def refresh(self) -> None:
        dispatcher, now = self.dispatcher, time.monotonic()
        plan = dispatcher.plan
        if plan is not self._plan:
            self._plan, self._finished = plan, sum(task.done(dispatcher.evidence) for task in plan.tasks())
        partial = 0.0
        for attempt, flight in dispatcher.flights.items():
            partial += len(flight.cohort.tasks) - flight.remaining
            for network, share in flight.report.progress.items():
                if share:  # counted from the first report, since a resumed run starts part of the way along
                    self._worked += share - self._shares.get((attempt, network), share)
                    self._shares[attempt, network] = share
                    self._began = self._began or now
        done = min(self._finished + partial, plan.total)
        if self._began and self._worked and now - self._began > 5:
            self.seconds_left = (plan.total - done) * (now - self._began) / self._worked
        running = sum(len(flight.report.progress) for flight in dispatcher.flights.values())
        line = f"{plan.stage}: {self._finished} of {plan.total} runs done, {running} training"
        if waiting := sum(len(each.cohort.tasks) for each in dispatcher.flights.values() if not each.placed):
            line += f", {waiting} waiting for a place"
        if self.seconds_left is not None:
            line += f", about {duration(self.seconds_left)} left"
        self._bar.update(self._task, description=line, completed=done, total=plan.total)
        while dispatcher.news:
            say(self.console, dispatcher.news.pop(0))
        if not self.console.is_terminal and now - self._printed >= PLAIN_LINE_SECONDS:
            say(self.console, line)
            self._printed = now
