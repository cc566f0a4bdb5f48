"""How the commands show what happens. The Python API has a subclass that sends it to the calling process."""

import json
import os
import sys
from contextlib import suppress
from io import UnsupportedOperation
from pathlib import Path
from typing import IO, TYPE_CHECKING

from pydantic_core import to_json

from orchestrator.cli.errors import INTERRUPTED
from orchestrator.cli.live import LiveDisplay
from orchestrator.listener import Listener, Progress
from results.report import terminal
from results.report.cells import duration
from results.report.terminal import plain_console, say
from results.sweep import DataFacts

if TYPE_CHECKING:
    from orchestrator.dry_run import DryRun
    from orchestrator.outputs.publish import Published


def _own_copy(stream: IO[str]) -> IO[str]:
    """A stream that still reaches the same place while a sweep sends the original to Ray's log."""
    with suppress(UnsupportedOperation):
        return os.fdopen(os.dup(stream.fileno()), "w", encoding=getattr(stream, "encoding", None), errors="replace")
    return stream  # it is not a file, so no sweep can redirect it


class Presenter(Listener):
    """Results go to standard output, and messages to standard error. With `as_json`, only JSON goes to the first."""

    def __init__(self, as_json: bool = False, results: IO[str] | None = None, messages: IO[str] | None = None) -> None:
        self.as_json = as_json
        self._output = results or sys.stdout
        self.messages = plain_console(messages or _own_copy(sys.stderr))
        self.results = self.messages if as_json else plain_console(self._output)
        self._live = LiveDisplay(self.messages)

    def data_checked(self, data: DataFacts) -> None:
        terminal.print_data(self.results, data)

    def note(self, text: str) -> None:
        say(self.messages, text)

    def warn(self, text: str) -> None:
        say(self.messages, f"Note: {text}", "yellow")

    def progress(self, progress: Progress | None) -> None:
        self._live.show(progress)

    def show_error(self, message: str, status: int) -> None:
        say(self.messages, message if status == INTERRUPTED else f"Error: {message}")
        if self.as_json:
            print(json.dumps({"error": message}), file=self._output)

    def show_json(self, content: object) -> None:
        if self.as_json:
            print(to_json(content, ensure_ascii=True).decode(), file=self._output)

    def show_dry_run(self, plan: "DryRun") -> None:
        say(self.results)
        rows = [
            terminal.network_cells(candidate.name, candidate.aliases, candidate.hidden, candidate.extra_params)
            for candidate in plan.candidates
        ]
        terminal.print_table(self.results, terminal.NETWORK_HEADER, rows)
        say(self.results, plan.description)
        if estimate := plan.estimate:
            time, storage = duration(3600 * estimate.hours), f"{estimate.storage_gb:.2f} GB"
            say(self.results, f"Estimate: {time}, and {storage} more in the store.")
        else:
            say(self.results, "There is no estimate, because a dry run does not contact the cluster.")
        for warning in plan.warnings:
            say(self.results, f"Note: {warning}", "yellow")
        self.show_json(plan)

    def show_published(self, published: "Published") -> None:
        terminal.print_summary(self.results, published.findings.summary)
        self.show_files(published)
        self.show_json(published.findings.summary)

    def show_files(self, published: "Published") -> None:
        self.note(f"\nThe report is {published.report}")
        if published.store_copy:
            self.note(f"The store has a copy in {published.store_copy}")
        for note in published.notes:
            self.warn(note)

    def show_exported(self, model: Path, card: Path) -> None:
        say(self.results, f"Wrote and checked {model}, with its card {card.name}")
