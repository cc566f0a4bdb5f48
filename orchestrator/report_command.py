"""`attnsweep report`, and the end of `run`: from the records to the verdict and the output folder."""

import sys
from collections.abc import Sequence, Set
from pathlib import Path
from typing import NamedTuple

from pydantic_core import to_json

from orchestrator.planner import Planner
from results import outputs, terminal
from results.ledger import FIRST_PATIENCE, Ledger, open_store
from results.matches import Matches
from results.records import Failure, RunId
from results.summary import Summary, run_rows, summarize
from results.sweep import Evidence, Plan
from results.verdict import judge
from search_spaces.errors import InputError


class Standing(NamedTuple):
    """Where a sweep stands."""

    ledger: Ledger
    planner: Planner
    plan: Plan
    evidence: Evidence
    failures: Sequence[Failure]


def read_states(out: Path | None, store: str | None) -> list[Standing]:
    """From the store alone: of the sweep that wrote `out`, or else of every sweep in `store`."""
    pointer = outputs.read_pointer(out) if out else None
    address = store or (pointer.store if pointer else None)
    if address is None:
        raise InputError("Name a sweep's output folder, or a store with --store.")
    ledger = Ledger(open_store(address, FIRST_PATIENCE))
    states = []
    for sweep in filter(None, [ledger.sweep(pointer.sweep)] if pointer else ledger.sweeps()):
        failures = ledger.failures(sweep.study, since=sweep.started)
        given_up = {failure.network for failure in failures if failure.gave_up}
        evidence = Evidence(ledger.runs(sweep.study), ledger.tests(sweep.study, sweep.data.test.digest), given_up)
        planner = Planner(sweep)
        states.append(Standing(ledger, planner, planner.plan(evidence), evidence, failures))
    if not states:
        raise InputError(f"The store {ledger.store.address} holds no {'such ' * bool(pointer)}sweep.")
    return states


def publish(state: Standing, out: Path, as_json: bool, trained: Set[RunId] = frozenset()) -> Summary:
    ledger, planner, plan, evidence, failures = state
    sweep = planner.sweep
    verdict = judge(
        sweep,
        plan,
        evidence,
        lambda look: ledger.look_number(plan.question, look),
        lambda name: Matches.from_bytes(ledger.blob("matches", name)),
    )
    summary = summarize(sweep, plan, evidence, verdict, failures, trained)
    outputs.write_results(out, summary, run_rows(sweep, plan, evidence, failures))
    if planner.search and planner.search.proposer:
        planner.search.proposer.write(plan.proposals, sweep.name, out / "optuna.db")
    terminal.print_summary(terminal.plain_console(sys.stderr if as_json else sys.stdout), summary)
    if as_json:
        print(to_json(summary).decode())
    terminal.say(terminal.plain_console(sys.stderr), f"\nResults are in {out}")
    return summary
