"""Plans and findings as tables for the terminal."""

import json
from collections.abc import Iterable, Sequence
from typing import IO

from pydantic_core import to_json
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from results.analysis.statistics import Difference
from results.analysis.summary import CandidateSummary, FailureRow, Summary
from results.analysis.verdict import points, span
from results.store.records import METRICS, Metric
from results.sweep import DataFacts

DEMONSTRATION = "This is a demonstration on generated images. Pass --data to test your own."
AXIS_LETTERS = "ca_x averages the width away and tells rows apart; ca_y averages the height away."


def plain_console(file: IO[str]) -> Console:
    """Prints names as they are, without reading markup in them, and never wraps a table that is piped."""
    width = None if file.isatty() else 240
    return Console(file=file, markup=False, highlight=False, emoji=False, width=width)


def say(console: Console, text: str = "", style: str | None = None) -> None:
    console.print(text, style=style, soft_wrap=True)


def print_json(content: object) -> None:
    print(to_json(content, ensure_ascii=True).decode())


def print_table(console: Console, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns with nothing in them are left out."""
    cells = [[str(cell) for cell in row] for row in rows]
    shown = [index for index in range(len(header)) if any(row[index] for row in cells)]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index in shown:
        table.add_column(header[index], overflow="fold")
    for row in cells:
        table.add_row(*(row[index] for index in shown))
    console.print(Padding(table, (0, 0, 1, 0), expand=False))


def print_data(console: Console, data: DataFacts) -> None:
    if data.demonstration:
        say(console, DEMONSTRATION, "bold")
    splits = (("train", data.train), ("val", data.val), ("test", data.test))
    say(console, f"Data: {len(data.classes)} classes")
    for name, each in splits:
        if each.images or each.found_images:
            found = f"{each.found_images:,} images, {each.found_boxes:,} boxes found"
            same = (each.images, each.boxes) == (each.found_images, each.found_boxes)
            say(console, f"  {name}: {found}; " + ("all used" if same else f"{each.images:,} and {each.boxes:,} used"))
    for note in data.notes:
        say(console, f"  {note}")


def network_cells(name: str, aliases: Sequence[str], hidden: Sequence[int], parameters: int | None) -> list[str]:
    """Under `NETWORK_HEADER`."""
    more = [f"and {len(aliases) - 3} more"] if len(aliases) > 4 else aliases[3:]
    return [name, ", ".join([*aliases[:3], *more]), "/".join(map(str, hidden)), f"{parameters:,}" if parameters else ""]


NETWORK_HEADER = ("candidate", "same network as", "hidden widths", "extra parameters")


def difference_cell(difference: Difference | None) -> str:
    if difference is None:
        return ""
    return points(difference.mean) + (f" ({span(difference.interval)})" if difference.interval else "")


def score_header(summary: Summary) -> list[str]:
    against = f"against baseline ({100 * summary.verdict.level:.4g}%)" if summary.grid else "screening difference"
    return ["candidate", "per seed", "mean", "SD", against, "note"]


def score_cells(candidate: CandidateSummary, metric: Metric) -> list[str]:
    """Under `score_header`."""
    measured = candidate.of(metric)
    spread = measured.spread
    notes = [candidate.status] * (candidate.status != "done") + [f"{candidate.diverged} diverged"] * bool(
        candidate.diverged
    )
    return [
        candidate.name,
        " ".join("–" if score is None else f"{100 * score:.2f}" for score in measured.scores),
        f"{100 * spread.mean:.2f}" if spread else "–",
        f"{100 * spread.sd:.2f}" if spread and spread.sd is not None else "–",
        difference_cell(measured.difference),
        ", ".join(notes),
    ]


def findings(summary: Summary) -> list[str]:
    """A sentence for each axis, and for whether the two axes of Coordinate Attention add up."""
    lines = []
    noise = summary.candidates[0].sd
    for effect in summary.axes:
        line = f"{effect.axis}: {effect.best} over {effect.worst} by {difference_cell(effect.gap)} points"
        if effect.gap.interval:
            line += ", beyond seed noise" if effect.gap.interval[0] > 0 else ", within seed noise"
        elif noise is not None:
            line += f" on one seed, where the baseline's seeds vary by {100 * noise:.2f} (SD)"
        lines.append(f"{line}.")
    for each in summary.additivity:
        line = f"{each.candidate} against the sum of its two axes' gains: {difference_cell(each.excess)} points"
        if interval := each.excess.interval:
            line += ", so they may add up" if interval[0] <= 0 <= interval[1] else ", so they do not add up"
        lines.append(f"{line}.")
    if any(each.setting.get("variant") in ("ca_x", "ca_y") for each in summary.candidates):
        lines.append(AXIS_LETTERS)
    for candidate in summary.candidates:
        if candidate.status == "finalist" and isinstance(pairs := candidate.setting.get("frequencies"), tuple):
            lines.append(f"To use the finalist's pairs in a space:  frequencies: [{json.dumps(pairs)}]")
    return lines


def print_failures(console: Console, failures: Sequence[FailureRow]) -> None:
    for failure in failures:
        say(console, f"{failure.candidate} failed on seed {failure.seed}: {failure.cause}", "red")
        for line in failure.log.splitlines()[-12:]:
            say(console, f"    {line}", "dim")


def print_summary(console: Console, summary: Summary) -> None:
    say(console)
    networks = (network_cells(c.name, c.aliases, c.hidden, c.extra_params) for c in summary.candidates[1:])
    print_table(console, NETWORK_HEADER, networks)
    for metric, title in METRICS.items():
        caveat = "" if summary.grid else " (screening favours the lucky: these differences are not the gain)"
        say(console, f"{title} on val, in points{caveat}", "bold")
        print_table(console, score_header(summary), (score_cells(each, metric) for each in summary.candidates))
    verdict = summary.verdict
    if verdict.metric and not summary.grid:
        say(console, f"Confirmation: {METRICS[verdict.metric]} on {verdict.split}, in points", "bold")
        sides = (("baseline", verdict.baseline_scores), (verdict.candidate, verdict.candidate_scores))
        rows = ((name, " ".join(f"{100 * score:.2f}" for score in scores)) for name, scores in sides)
        print_table(console, ("candidate", "per seed"), rows)
    for line in findings(summary):
        say(console, line)
    print_failures(console, summary.failures)
    runs = summary.runs
    extras = f", {runs.failed} failed" * bool(runs.failed) + f", {runs.spare} spare" * bool(runs.spare)
    say(console, f"Runs: {runs.trained} trained, {runs.reused} reused{extras}.\n")
    say(console, f"{'Verdict: ' * bool(verdict.outcome)}{verdict.sentence}", "bold")
    for note in verdict.notes:
        say(console, f"  {note}")
    if summary.data.demonstration:
        say(console, f"  {DEMONSTRATION}")
