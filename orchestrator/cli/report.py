"""`attnsweep report`, which needs the store alone: no data, model, torch or Ray."""

from pathlib import Path

from orchestrator.cli.presenter import Presenter
from orchestrator.outputs.folders import adopt_sweep, open_sweep
from orchestrator.outputs.lost_files import lost_files_note
from orchestrator.outputs.publish import analyse, publish
from search_spaces.errors import InputError


def report_command(out: Path, store: str | None, sweep_name: str | None, presenter: Presenter) -> None:
    if store:
        adopt_sweep(out, store, sweep_name, presenter)
    elif sweep_name:
        raise InputError("--sweep chooses among a store's sweeps, so it needs --store.")
    folder, state = open_sweep(out)
    state.spend_look()
    presenter.show_published(publish(state, analyse(state), folder))
    if note := lost_files_note(state):
        presenter.warn(note)
