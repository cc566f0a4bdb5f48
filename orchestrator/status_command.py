"""`attnsweep status`, which needs the store alone: no data, model, torch or Ray."""

import sys
from collections import Counter
from pathlib import Path
from typing import Any, get_args

from pydantic_core import to_json

from orchestrator.planner import Planner
from results import terminal
from results.ledger import Ledger, open_store
from results.outputs import read_pointer
from results.summary import State, failure_rows, run_rows
from results.sweep import Evidence, Sweep
from results.terminal import plain_console, say
from search_spaces.errors import InputError

PATIENCE = 8.0


def show_status(out: Path | None, store: str | None, as_json: bool) -> None:
    """Of the sweep that wrote `out`, or else of every sweep in `store`."""
    pointer = read_pointer(out) if out else None
    address = store or (pointer.store if pointer else None)
    if address is None:
        raise InputError("Name a sweep's output folder, or a store with --store.")
    ledger = Ledger(open_store(address, PATIENCE))
    sweeps = list(filter(None, [ledger.sweep(pointer.sweep)])) if pointer else ledger.sweeps()
    if not sweeps:
        raise InputError(f"The store {ledger.store.address} holds no {'such ' * bool(pointer)}sweep.")
    states = [_status(ledger, sweep, show=not as_json) for sweep in sweeps]
    if as_json:
        print(to_json(states[0] if pointer else {"sweeps": states}).decode())


def _status(ledger: Ledger, sweep: Sweep, show: bool) -> dict[str, Any]:
    failures = ledger.failures(sweep.study, since=sweep.started)
    given_up = {failure.network for failure in failures if failure.gave_up}
    evidence = Evidence(ledger.runs(sweep.study), ledger.tests(sweep.study, sweep.data.test.digest), given_up)
    plan, running = Planner(sweep).plan(evidence), ledger.running(sweep.study)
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
        cells = ([name, *(" ".join(own.get(state, [])) for state in counts)] for name, own in seeds.items())
        terminal.print_table(console, ["seeds of", *counts], cells)
        terminal.print_failures(console, failed)
        later = f"; up to {plan.total - len(rows)} more depend on these" * (plan.total > len(rows))
        say(console, ", ".join(f"{count} {state}" for state, count in counts.items()) + f"{later}.\n")
    return {"space": sweep.name, "stage": plan.stage, "counts": counts, "runs": rows, "failures": failed}
