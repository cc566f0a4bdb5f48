"""`attnsweep report`, and the end of `run`: from the records to the verdict and the output folder."""

import sys
from collections.abc import Callable, Sequence, Set
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from orchestrator.planning.planner import Planner
from results import outputs
from results.analysis.breakdown import Group, break_down
from results.analysis.matches import Matches
from results.analysis.summary import Summary, run_rows, summarize
from results.analysis.verdict import Verdict, judge
from results.report import terminal
from results.store.ledger import QUICK_RETRY_SECONDS, Ledger, open_store
from results.store.records import Failure, RunId
from results.sweep import Evidence, Plan
from search_spaces.candidates import BASELINE
from search_spaces.errors import InputError, suggest


class SweepState(NamedTuple):
    """Where a sweep stands."""

    ledger: Ledger
    planner: Planner
    plan: Plan
    evidence: Evidence
    failures: Sequence[Failure]


def read_states(out: Path | None, store: str | None) -> list[SweepState]:
    """From the store alone: of the sweep that wrote `out`, or else of every sweep in `store`."""
    pointer = outputs.read_pointer(out) if out else None
    address = store or (pointer.store if pointer else None)
    if address is None:
        raise InputError("Name a sweep's output folder, or a store with --store.")
    ledger = Ledger(open_store(address, QUICK_RETRY_SECONDS))
    states = []
    for sweep in filter(None, [ledger.sweep(pointer.sweep)] if pointer else ledger.sweeps()):
        failures = ledger.failures(sweep.study, since=sweep.started)
        given_up = {failure.network for failure in failures if failure.gave_up}
        evidence = Evidence(ledger.runs(sweep.study), ledger.tests(sweep.study, sweep.data.test.digest), given_up)
        planner = Planner(sweep)
        states.append(SweepState(ledger, planner, planner.plan(evidence), evidence, failures))
    if not states:
        raise InputError(f"The store {ledger.store.address} holds no {'such ' * bool(pointer)}sweep.")
    return states


def adopt(out: Path, store: str, name: str | None) -> None:
    """Make `out` the output folder of the store's latest sweep that has `name` as its space or at its id's start."""
    ledger = Ledger(open_store(store, QUICK_RETRY_SECONDS))
    sweeps = ledger.sweeps()
    if not sweeps:
        raise InputError(f"The store {ledger.store.address} holds no sweep.")
    named = [each for each in sweeps if each.name == name] or [e for e in sweeps if e.id.startswith(name or "")]
    if not named:
        raise InputError(f"The store holds no sweep '{name}'. {suggest(str(name), {each.name for each in sweeps})}")
    outputs.write_pointer(out, outputs.Pointer(store=ledger.store.address, sweep=named[-1].id))


def verdict_of(state: SweepState, load: Callable[[str], Matches] | None = None) -> Verdict:
    take_look = partial(state.ledger.look_number, state.plan.question)
    return judge(state.planner.sweep, state.plan, state.evidence, take_look, load or _loader(state.ledger))


def summary_of(state: SweepState, trained: Set[RunId], load: Callable[[str], Matches] | None = None) -> Summary:
    return summarize(state.planner.sweep, state.plan, state.evidence, verdict_of(state, load), state.failures, trained)


def _loader(ledger: Ledger) -> Callable[[str], Matches]:
    return cache(lambda name: Matches.from_bytes(ledger.blob("matches", name)))


def _groups(state: SweepState, verdict: Verdict, load: Callable[[str], Matches]) -> list[Group]:
    scores = state.evidence.tests if verdict.split == "test" else state.evidence.runs
    networks = {candidate.name: network for network, candidate in state.plan.candidates.items()}
    if not (verdict.candidate and verdict.metric):
        return []
    ours, theirs = (
        [load(name) if (name := scores[RunId(network, seed)].matches) else None for seed in verdict.seeds]
        for network in (networks[verdict.candidate], BASELINE.network)
    )
    return break_down(ours, theirs, state.planner.sweep.data.classes, verdict.metric)


def publish(
    state: SweepState,
    out: Path,
    as_json: bool,
    trained: Set[RunId] = frozenset(),
    measure: Callable[[Summary], None] = lambda _: None,
    keep: bool = False,
) -> Summary:
    """`measure` may add costs to the store once the leaders are known. With `keep`, the store gets a copy."""
    ledger, planner, plan, evidence, failures = state
    sweep, load = planner.sweep, _loader(ledger)
    summary = summary_of(state, trained, load)
    outputs.write_results(out, summary, run_rows(sweep, plan, evidence, failures))
    terminal.print_summary(terminal.plain_console(sys.stderr if as_json else sys.stdout), summary)
    measure(summary)
    from results.report.page import write_report  # Matplotlib is slow to import

    write_report(out, sweep, plan, evidence, summary, _groups(state, summary.verdict, load), ledger.costs(sweep.study))
    if planner.search and planner.search.proposer:
        planner.search.proposer.write(plan.proposals, sweep.name, out / "optuna.db")
    messages = terminal.plain_console(sys.stderr)
    terminal.say(messages, f"\nResults are in {out}: open report.html")
    if keep:
        terminal.say(messages, f"The store has a copy in {ledger.save_report(sweep, outputs.read_report(out))}")
    if as_json:
        terminal.print_json(summary)
    return summary
