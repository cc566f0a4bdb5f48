"""`attnsweep status`, which needs the store alone: no data, model, torch or Ray."""

import sys
from collections import Counter
from pathlib import Path
from typing import Any, get_args

from orchestrator.cli.report import SweepState, read_states
from results.analysis.summary import State, failure_rows, run_rows
from results.report import terminal
from results.report.terminal import plain_console, say


def show_status(out: Path | None, store: str | None, as_json: bool) -> None:
    """Of the sweep that wrote `out`, or else of every sweep in `store`."""
    states = [_status(state, show=not as_json) for state in read_states(out, store)]
    if as_json:
        terminal.print_json(states[0] if out else {"sweeps": states})


def _status(state: SweepState, show: bool) -> dict[str, Any]:
    ledger, planner, plan, evidence, failures = state
    sweep = planner.sweep
    running = ledger.running(sweep.study)
    rows = run_rows(sweep, plan, evidence, failures, running.keys())
    counts = dict.fromkeys(get_args(State), 0) | Counter(row.status for row in rows)
    failed = failure_rows(plan, evidence, failures)
    if show:
        console = plain_console(sys.stdout)
        seeds: dict[str, dict[str, list[str]]] = {}
        for task, row in zip(plan.tasks(), rows, strict=True):
            share = f" ({running[task.run]:.0%})" if row.status == "running" else ""
            seeds.setdefault(row.candidate, {}).setdefault(row.status, []).append(f"{row.seed}{share}")
        say(console, f"{sweep.name}, {plan.stage}: {sweep.command}", "bold")
        cells = ([name, *(" ".join(own.get(kind, [])) for kind in counts)] for name, own in seeds.items())
        terminal.print_table(console, ["seeds of", *counts], cells)
        terminal.print_failures(console, failed)
        later = f"; up to {plan.total - len(rows)} more depend on these" * (plan.total > len(rows))
        say(console, ", ".join(f"{count} {kind}" for kind, count in counts.items()) + f"{later}.\n")
    return {"space": sweep.name, "stage": plan.stage, "counts": counts, "runs": rows, "failures": failed}
