"""`attnsweep run`, once its options are parsed."""

import sys
from contextlib import redirect_stdout

from orchestrator.cli.errors import FAILED
from orchestrator.cli.presenter import Presenter
from orchestrator.dry_run import dry_run
from orchestrator.options import Options
from orchestrator.runner import run_sweep


def run_command(options: Options, presenter: Presenter) -> int:
    """Returns the exit status."""
    with redirect_stdout(sys.stderr):  # a user's module may print, and that must not get into the JSON
        if options.dry_run:
            presenter.show_dry_run(dry_run(options, presenter))
            return 0
        published = run_sweep(options, presenter)
    presenter.show_published(published)

    summary = published.findings.summary
    if summary.verdict.obstacle == "unfinished":
        # The user asked for this stop. If it were a failure, a scheduler would retry and spend more.
        presenter.note("Stopped at --max-hours. Repeat the command to go on from here.")
    if summary.failures:
        presenter.note(f"Repeat the command to try the failed runs again. The workers' log is in {published.folder}")
        return FAILED
    return 0
