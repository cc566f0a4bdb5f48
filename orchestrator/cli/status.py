"""`attnsweep status`, which needs the store alone: no data, model, torch or Ray."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from rich.console import Console

from orchestrator.cli.presenter import Presenter
from orchestrator.outputs.folders import open_sweep, stored_sweeps
from orchestrator.outputs.lost_files import lost_files_note
from orchestrator.state import SweepState
from results.analysis.run_table import FailureRow, RunRow, RunState, failure_rows, run_rows
from results.analysis.summary import StartSummary, summarize_start
from results.report import terminal
from results.report.cells import points
from results.report.terminal import say
from results.store.records import METRICS, RunId
from results.sweep import Sweep
from search_spaces.errors import InputError
from search_spaces.hashing import digest


@dataclass(frozen=True)
class _Status:
    """What `--json` prints of one sweep."""

    space: str
    id: str
    data: str
    command: str
    started: float
    stage: str
    start: StartSummary | None
    counts: dict[RunState, int]
    runs: list[RunRow]
    failures: list[FailureRow]
    notes: list[str]


def status_command(out: Path | None, store: str | None, presenter: Presenter) -> None:
    """Show the sweep of the folder `out`, or else every sweep in `store`."""
    if out:
        states = [open_sweep(out, store)[1]]
    elif store:
        states = stored_sweeps(store)
    else:
        raise InputError("Name a sweep's output folder, or a store with --store.")
    statuses = []
    for state in states:
        running = state.ledger.running(state.sweep.experiment)
        statuses.append(_status_of(state, running))
        if not presenter.as_json:
            _print_status(presenter.results, state, statuses[-1], running)
    presenter.show_json(statuses[0] if out else {"sweeps": statuses})


def _status_of(state: SweepState, running: dict[RunId, float]) -> _Status:
    sweep, plan, evidence = state.sweep, state.plan, state.evidence
    rows = run_rows(sweep, plan, evidence, state.failures, running.keys())
    counts = Counter(row.status for row in rows)
    notes = []
    if lost := lost_files_note(state):
        notes.append(lost)
    elif not state.is_finished and not running:
        notes.append("No run is training now. If the sweep has stopped, repeat its command to go on.")
    return _Status(
        space=sweep.name,
        id=sweep.id,
        data=sweep.data.source,
        command=sweep.command,
        started=sweep.started,
        stage=plan.stage,
        start=summarize_start(sweep, plan, evidence),
        counts={run_state: counts[run_state] for run_state in get_args(RunState)},
        runs=rows,
        failures=failure_rows(plan, evidence, state.failures),
        notes=notes,
    )


def _print_status(console: Console, state: SweepState, status: _Status, running: dict[RunId, float]) -> None:
    started = time.strftime("%Y-%m-%d %H:%M", time.localtime(status.started))
    on_data = f" on {status.data}" if status.data else ""
    say(console, f"{status.space}{on_data}: {status.stage} (id {status.id[:8]}, last started {started})", "bold")
    say(console, status.command)
    say(console, f"Hashes of its inputs: {_input_hashes(state.sweep)}")
    if status.start:
        metric = state.sweep.rules.metric
        say(
            console,
            f"{status.start.name}, without any training: {METRICS[metric]} {points(status.start.of(metric))} on val",
        )

    seeds: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for run, row in zip(state.plan.runs(), status.runs, strict=True):
        progress = f" ({running[run.id]:.0%})" if row.status == "running" else ""
        seeds[row.candidate][row.status].append(f"{row.seed}{progress}")
    rows = [[name, *(" ".join(by_state[run_state]) for run_state in status.counts)] for name, by_state in seeds.items()]
    terminal.print_table(console, ["seeds of", *status.counts], rows)
    terminal.print_failures(console, status.failures)

    counts = ", ".join(f"{count} {run_state}" for run_state, count in status.counts.items())
    say(console, f"{counts}.")
    if (undecided := state.plan.total - len(status.runs)) > 0:
        say(console, f"Up to {undecided} more runs depend on these.")
    for note in status.notes:
        say(console, f"Note: {note}", "yellow")
    say(console)


def _input_hashes(sweep: Sweep) -> str:
    """These tell apart two sweeps that have the same command, when the data or the user's code was edited between."""
    hashes = {"data": digest(sweep.data.train.digest, sweep.data.val.digest, sweep.data.test.digest)}
    hashes |= {name: user_class.digest for name, user_class in sweep.host.classes.items()}
    hashes |= {f"edited {package}": edits for package, edits in sweep.edits.items()}
    return ", ".join(f"{name} {value[:6]}" for name, value in hashes.items())
