"""Printing a sweep's data and findings on a terminal."""

from collections.abc import Iterable, Sequence
from typing import IO

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from results.analysis.run_table import FailureRow
from results.analysis.summary import CandidateSummary, Summary
from results.report import tables
from results.report.cells import difference_with_interval, listed, per_seed, percent, points
from results.report.findings import DEMONSTRATION, findings
from results.store.records import METRICS, Metric
from results.sweep import DataFacts
from search_spaces.text import counted, printable

NETWORK_HEADER = ("candidate", "same network as", "hidden widths", "extra parameters")
LOG_LINES = 12  # of a failure


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Let the command line end quietly. Rich would raise SystemExit, which looks like an interruption."""
        self.quiet = True
        raise BrokenPipeError


def plain_console(file: IO[str]) -> Console:
    """Make a console that reads no markup in names, and never wraps a table that is piped."""
    width = None if file.isatty() else 240
    return _Console(file=file, markup=False, highlight=False, emoji=False, width=width)


def say(console: Console, text: str = "", style: str | None = None) -> None:
    console.print(printable(text), style=style, soft_wrap=True)


def make_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """Columns with nothing in them are left out."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    shown = [column for column in range(len(header)) if any(row[column] for row in cells)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in shown:
        table.add_column(header[column], overflow="fold")
    for row in cells:
        table.add_row(*(row[column] for column in shown))
    return table


def print_table(console: Console, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    console.print(Padding(make_table(header, rows), (0, 0, 1, 0), expand=False))


def print_data(console: Console, data: DataFacts) -> None:
    if data.demonstration:
        say(console, DEMONSTRATION, "bold")
    say(console, f"Data: {counted(len(data.classes), 'class', 'classes')}")
    for name, split in (("train", data.train), ("val", data.val), ("test", data.test)):
        used = f"{counted(split.images, 'image')} and {counted(split.boxes, 'box', 'boxes')}"
        if (split.images, split.boxes) != (split.found_images, split.found_boxes):
            say(console, f"  {name}: {used} are used. The files have {split.found_images:,} and {split.found_boxes:,}.")
        elif split.images:
            say(console, f"  {name}: {used}")
    for note in data.notes:
        say(console, f"  {note}")


def network_cells(name: str, aliases: Sequence[str], hidden: Sequence[int], parameters: int | None) -> list[str]:
    """One row under NETWORK_HEADER."""
    return [name, listed(aliases, 4), "/".join(map(str, hidden)), f"{parameters:,}" if parameters else ""]


def print_failures(console: Console, failures: Sequence[FailureRow]) -> None:
    for failure in failures:
        say(console, f"{failure.candidate} failed on seed {failure.seed}: {failure.cause}", "red")
        for line in failure.log.splitlines()[-LOG_LINES:]:
            say(console, f"    {line}", "dim")


def print_summary(console: Console, summary: Summary) -> None:
    say(console)
    networks = [
        network_cells(candidate.name, candidate.aliases, candidate.hidden, candidate.extra_params)
        for candidate in summary.candidates[1:]
    ]
    print_table(console, NETWORK_HEADER, networks)
    if caveat := tables.val_caveat(summary):
        say(console, caveat)
    for metric in METRICS:
        _print_val_scores(console, summary, metric)
    if on_test := tables.grid_test_table(summary):
        say(console, "On the test split, in points", "bold")
        print_table(console, _lower_case(on_test.header), on_test.rows)
    if confirmation := tables.confirmation_table(summary):
        say(console, confirmation.caption, "bold")
        print_table(console, _lower_case(confirmation.header), confirmation.rows)
    for line in findings(summary):
        say(console, line)
    print_failures(console, summary.failures)

    runs = summary.runs
    counts = [f"{runs.trained} trained", f"{runs.reused} reused"]
    if runs.failed:
        counts.append(f"{runs.failed} failed")
    if runs.spare:
        counts.append(f"{runs.spare} trained ahead but not needed")
    say(console, f"Runs: {', '.join(counts)}.\n")

    verdict = summary.verdict
    say(console, f"Verdict: {verdict.sentence}" if verdict.outcome else verdict.sentence, "bold")
    for note in verdict.notes:
        say(console, f"  {note}")
    if summary.data.demonstration:
        say(console, f"  {DEMONSTRATION}")
    if verdict.advice:
        say(console, f"What to do: {verdict.advice}")


def _print_val_scores(console: Console, summary: Summary, metric: Metric) -> None:
    say(console, f"{METRICS[metric]} on val, in points", "bold")
    level = percent(summary.level)
    rows = [_score_cells(candidate, metric) for candidate in summary.candidates]
    if summary.start:
        rows.insert(0, [tables.start_name(summary), "", points(summary.start.of(metric)), "", "", tables.NOT_TRAINED])
    print_table(console, ["candidate", "per seed", "mean", "SD", f"against baseline ({level})", "note"], rows)


def _score_cells(candidate: CandidateSummary, metric: Metric) -> list[str]:
    measured = candidate.of(metric)
    notes: list[str] = []
    if candidate.status != "done":
        notes.append(candidate.status)
    if candidate.diverged:
        notes.append(f"{candidate.diverged} diverged")
    return [
        candidate.name,
        per_seed(measured.scores),
        points(measured.spread.mean if measured.spread else None),
        points(measured.spread.sd if measured.spread else None),
        difference_with_interval(measured.difference),
        ", ".join(notes),
    ]


def _lower_case(header: Sequence[str]) -> list[str]:
    """Begin each title of a report's table with a small letter, as the terminal's own tables do."""
    return [title[0].lower() + title[1:] for title in header]
