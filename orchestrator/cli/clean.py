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
    unneeded = sum(usage.unneeded_bytes for usage in cleaning.usage)
    if not unneeded:
        say(presenter.results, "There is nothing to free.")
    elif dry_run:
        say(presenter.results, f"Nothing was deleted. Without --dry-run, this would free {decimal(unneeded)}.")
    else:
        say(presenter.results, f"Freed {decimal(unneeded)}.")
    presenter.show_json(cleaning)
