"""Telling the user of files that a sweep's store has lost."""

from orchestrator.state import SweepState
from results.store.records import Score
from search_spaces.text import counted


def lost_files_note(state: SweepState) -> str | None:
    """Say how to get back the weights and matches that the sweep's runs have lost. None if they have lost none."""
    plan, evidence = state.plan, state.evidence
    runs = [*plan.runs(), plan.start] if plan.start else plan.runs()
    records: list[Score] = [evidence.runs[run.id] for run in runs if run.id in evidence.runs]
    records += [evidence.tests[run.id] for run in runs if run.test and run.id in evidence.tests]
    lost = state.ledger.lost_files(records)
    if not lost:
        return None
    return (
        f"The store has lost {counted(len(lost), 'file')} of this sweep, such as {min(lost)}. "
        "Repeat the sweep's command. It makes again only what is lost."
    )
