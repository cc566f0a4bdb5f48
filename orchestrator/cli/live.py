"""A sweep's progress: a live table on a terminal, and a few plain lines now and then anywhere else."""

import time

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from orchestrator.listener import Progress
from results.report.cells import NOTHING, duration, points
from results.report.terminal import make_table, say

PLAIN_SECONDS = 30  # between reports to a file or a pipe
MOST_RUNS_SHOWN = 16


def headline(progress: Progress) -> str:
    parts = [f"{progress.finished} of {progress.total} runs are done", f"{len(progress.training)} training"]
    if progress.waiting:
        parts.append(f"{progress.waiting} waiting for a worker")
    if progress.seconds_left is not None:
        parts.append(f"about {duration(progress.seconds_left)} left")
    return f"{progress.stage.capitalize()}: {', '.join(parts)}."


def run_table(progress: Progress) -> tuple[list[str], list[list[str]]]:
    """The header and the rows for the runs that are training."""
    rows = [
        [
            run.candidate,
            str(run.seed),
            f"{run.epoch:.1f}/{run.epochs}",
            NOTHING if run.loss is None else f"{run.loss:.3f}",
            points(run.score),
        ]
        for run in progress.training[:MOST_RUNS_SHOWN]
    ]
    return ["candidate", "seed", "epoch", "loss", progress.metric], rows


def plain_lines(progress: Progress) -> str:
    _, rows = run_table(progress)
    lines = [
        f"  {name}, seed {seed}: epoch {epoch}, loss {loss}, {progress.metric} {score}"
        for name, seed, epoch, loss, score in rows
    ]
    return "\n".join([headline(progress), *lines])


class LiveDisplay:
    def __init__(self, console: Console) -> None:
        self.console = console
        self._live: Live | None = None
        self._printed_at: float | None = None

    def show(self, progress: Progress | None) -> None:
        """None removes the display."""
        if progress is None:
            if self._live:
                self._live.stop()
            self._live = None
        elif self.console.is_terminal:
            self._draw(progress)
        elif self._printed_at is None:
            self._printed_at = time.monotonic()
        elif time.monotonic() - self._printed_at >= PLAIN_SECONDS:
            self._printed_at = time.monotonic()
            say(self.console, plain_lines(progress))

    def _draw(self, progress: Progress) -> None:
        if self._live is None:
            # What Ray prints belongs in its log, so the display must not capture it.
            self._live = Live(
                console=self.console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
            )
            self._live.start()
        bar = ProgressBar(progress.total, progress.completed, width=60)
        self._live.update(Group(Text(headline(progress)), bar, Text(), make_table(*run_table(progress))), refresh=True)
