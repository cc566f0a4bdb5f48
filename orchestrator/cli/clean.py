"""`attnsweep clean`."""

import itertools

from rich.filesize import decimal

from orchestrator.cli.presenter import Presenter
from orchestrator.outputs.clean import clean
from results.report.terminal import print_table, say


def clean_command(store: str, dry_run: bool, presenter: Presenter) -> None:
    cleaning = clean(store, dry_run)
    for place, entries in itertools.groupby(cleaning.usage, key=lambda usage: usage.place):
        say(presenter.results, place, "bold")
        rows = [[usage.kind, decimal(usage.bytes), decimal(usage.unneeded_bytes)] for usage in entries]
        print_table(presenter.results, ["what", "size", "not needed"], rows)
    for note in cleaning.notes:
        say(presenter.results, note)
    freed = decimal(sum(usage.unneeded_bytes for usage in cleaning.usage))
    say(presenter.results, f"Without --dry-run, this would free {freed}." if dry_run else f"Freed {freed}.")
    presenter.show_json(cleaning)
