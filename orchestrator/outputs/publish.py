"""From a sweep's records to its findings, and from those to the files in its output folder."""

from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path

from pydantic_core import to_json

from orchestrator.state import SweepState
from results.analysis.breakdown import Group, break_down
from results.analysis.run_table import RunRow, run_rows
from results.analysis.summary import Summary, summarize
from results.analysis.verdict import sides_of, verdict_image_indices, with_image_interval
from results.output_folder import LOG, POINTER, OutputFolder
from results.report.markup import to_csv
from results.report.verdict_text import in_words
from results.store.base import LostFile
from search_spaces.candidates import BASELINE


@dataclass(frozen=True)
class Findings:
    summary: Summary
    runs: list[RunRow]
    groups: list[Group]


@dataclass(frozen=True)
class Published:
    """A sweep whose files have been written."""

    findings: Findings
    folder: Path
    report: Path
    notes: list[str]  # about files of the user's that were kept
    store_copy: str | None = None


def analyse(state: SweepState, with_groups: bool = True) -> Findings:
    """Work out the verdict and the tables. What needs a file that the store has lost is left out, with a note."""
    sweep, plan, evidence, load = state.sweep, state.plan, state.evidence, state.ledger.matches
    verdict, groups = state.judge(), []
    if verdict.outcome and verdict.candidate:
        sides = sides_of(sweep, plan, evidence)
        candidate, baseline = sides[verdict.candidate], sides[BASELINE.name]
        try:
            verdict = with_image_interval(verdict, sweep, candidate, baseline, load)
            if with_groups and all(score.matches for score in (*candidate.scores, *baseline.scores)):
                groups = break_down(
                    (load(str(score.matches)) for score in candidate.scores),
                    (load(str(score.matches)) for score in baseline.scores),
                    verdict_image_indices(sweep),
                    sweep.data.classes,
                    sweep.rules.metric,
                    verdict.alpha,
                )
        except LostFile as error:
            note = f"The interval over images and the results by class are left out. {error}"
            verdict = replace(verdict, notes=[note])
    verdict = in_words(verdict, sweep, plan, evidence)
    summary = summarize(sweep, plan, evidence, verdict, state.failures, state.trained)
    return Findings(summary, run_rows(sweep, plan, evidence, state.failures), groups)


def publish(state: SweepState, findings: Findings, folder: OutputFolder, copy_to_store: bool = False) -> Published:
    """Write the report, the tables and the figures. With `copy_to_store`, the store gets a copy of them."""
    from results.report.page import FIGURE_FILES, render_report  # Matplotlib is slow to import
    from results.report.sections import ReportInputs

    sweep, ledger = state.sweep, state.ledger
    folder.recognise_files(ledger)
    folder.kept.clear()
    inputs = ReportInputs(
        sweep, state.plan, state.evidence, findings.summary, findings.groups, ledger.costs(sweep.experiment)
    )
    files = {
        "summary.json": to_json(findings.summary, indent=2),
        "runs.csv": to_csv([column.name for column in fields(RunRow)], map(astuple, findings.runs)).encode(),
        **render_report(inputs),
    }
    paths = {name: folder.write(name, content) for name, content in files.items()}
    stale_figures = [name for name in FIGURE_FILES if name not in files]
    for name in stale_figures:
        folder.remove(name)
    search = state.planner.design.search
    if search and search.proposer:
        folder.write("optuna.db", search.proposer.to_sqlite(state.plan.proposals, sweep.name))

    store_copy = None
    if copy_to_store:
        logs = {POINTER: folder.path / POINTER, LOG: folder.log_path()}
        files |= {name: path.read_bytes() for name, path in logs.items() if path.exists()}
        store_copy = ledger.save_report(sweep.id, files, stale_figures)
    notes = [
        f"{theirs} is yours or has been edited, so it is kept. The new one is {ours.name}."
        for theirs, ours in folder.kept
    ]
    return Published(findings, folder.path, paths["report.html"], notes, store_copy)
