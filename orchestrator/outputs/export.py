"""Choosing the model to ship, and writing it with its card."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from orchestrator.listener import Listener
from orchestrator.outputs.classes import load_classes
from orchestrator.outputs.folders import open_sweep
from orchestrator.outputs.publish import analyse
from orchestrator.state import SweepState
from results.analysis.summary import Summary
from results.output_folder import file_name
from results.report.cells import points
from results.report.model_card import model_card
from results.store.base import LostFile
from results.store.records import METRICS, RunRecord
from search_spaces.candidates import BASELINE, Candidate, Untrained
from search_spaces.errors import InputError, suggest


@dataclass(frozen=True)
class ExportOptions:
    """The options of `attnsweep export`."""

    out: Path
    candidate: str | None = None
    format: str = "pt"
    to: Path | None = None
    imgsz: str | None = None
    dynamic: bool = False

    def __post_init__(self) -> None:
        if self.format not in ("pt", "onnx"):
            raise InputError(f"--format is pt or onnx, not '{self.format}'.")
        if self.format == "pt" and (self.imgsz or self.dynamic):
            raise InputError("A .pt file takes images of any size. --imgsz and --dynamic are for --format onnx.")


def export(options: ExportOptions, listener: Listener) -> tuple[Path, Path]:
    """Write a model and its card, and return their paths. It needs the output folder and the store, but no data."""
    folder, state = open_sweep(options.out)
    sweep, summary = state.sweep, analyse(state, with_groups=False).summary
    size = _image_size(options.imgsz or str(sweep.host.imgsz))
    candidate = _named(options.candidate, state, summary) if options.candidate else _supported(state, summary, listener)
    runs = _finished_runs(state, candidate)
    record, weights = _best_whole_run(state, runs, listener)

    metric, start = sweep.rules.metric, summary.start
    if start and state.plan.start and not isinstance(candidate, Untrained) and record.of(metric) <= start.of(metric):
        comparison = (
            f"Your starting model {start.name} scores {points(start.of(metric))} {METRICS[metric]} on val, "
            f"and the best run of {candidate.name} scores {points(record.of(metric))}."
        )
        if options.candidate:
            listener.warn(comparison)
        else:
            listener.note(
                f"{comparison} So this is your starting model. For the other, add --candidate {candidate.name}."
            )
            candidate = state.plan.start.candidate
            runs = _finished_runs(state, candidate)
            record, weights = _best_whole_run(state, runs, listener)
    sources = load_classes(folder, candidate)

    from trainables.models.export import Format, export_model  # these import torch
    from trainables.models.rebuild import rebuild

    model = rebuild(sweep, candidate, record, weights, sources)
    content = export_model(model, cast(Format, options.format), size, options.dynamic, sweep.recipe["nms"])
    seed = "" if isinstance(candidate, Untrained) else f"-seed{record.seed}"
    name = f"{file_name(candidate.name)}{seed}-{str(record.weights_sha256)[:6]}.{options.format}"
    folder.recognise_files(state.ledger)
    path = folder.write((options.to.expanduser().absolute() if options.to else Path("models")) / name, content)
    card = model_card(path.name, sweep, summary.verdict, start, candidate, record, runs)
    return path, folder.write(path.with_name(f"{path.name}.md"), card.encode())


def _image_size(text: str) -> tuple[int, int]:
    """Read `640` or `384,640` as a height and a width."""
    match = re.fullmatch(r"(\d{1,4})(?:[x,](\d{1,4}))?", text)
    height, width = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
    if not height or not width or height % 32 or width % 32:
        raise InputError(f"--imgsz is N or HEIGHT,WIDTH in multiples of 32, not '{text}'.")
    return height, width


def _named(name: str, state: SweepState, summary: Summary) -> Candidate:
    candidates = list(state.plan.candidates.values())
    if summary.start and state.plan.start:
        candidates.append(state.plan.start.candidate)
    by_name = {alias: candidate for candidate in candidates for alias in (candidate.name, *candidate.aliases)}
    if name not in by_name:
        raise InputError(f"This sweep has no candidate '{name}'. {suggest(name, by_name)}")
    return by_name[name]


def _supported(state: SweepState, summary: Summary, listener: Listener) -> Candidate:
    """The verdict's candidate if it is better, and otherwise the baseline."""
    verdict = summary.verdict
    if verdict.obstacle in ("unfinished", "faulty training"):
        raise InputError(f"{verdict.sentence} To export a model anyway, name it with --candidate.")
    if verdict.outcome == "better" and verdict.candidate:
        return _named(verdict.candidate, state, summary)
    if verdict.outcome:
        listener.note(f"No candidate was shown to be better than the baseline. The verdict was: {verdict.outcome}.")
    else:
        listener.warn(f"{verdict.sentence} So no candidate was shown to be better than the baseline.")
    if summary.start and state.plan.start and not _records_with_weights(state, BASELINE):
        return state.plan.start.candidate
    return BASELINE


def _records_with_weights(state: SweepState, candidate: Candidate) -> list[RunRecord]:
    runs = [*state.plan.runs(), state.plan.start] if state.plan.start else state.plan.runs()
    records = (state.evidence.runs.get(run.id) for run in runs if run.candidate == candidate)
    return [record for record in records if record and record.weights_sha256]


def _finished_runs(state: SweepState, candidate: Candidate) -> list[RunRecord]:
    """The candidate's runs that have weights, with the best on val first. The test split chooses nothing."""
    records = _records_with_weights(state, candidate)
    if not records:
        raise InputError(f"{candidate.name} has no finished run to export.")
    return sorted(records, key=lambda record: -record.of(state.sweep.rules.metric))


def _best_whole_run(state: SweepState, runs: list[RunRecord], listener: Listener) -> tuple[RunRecord, bytes]:
    """The first of these runs whose weights the store still has, and those weights."""
    for record in runs[:-1]:
        try:
            return record, state.ledger.blob("weights", str(record.weights_sha256))
        except LostFile as error:
            listener.warn(f"The run with seed {record.seed} is left out. {error}")
    return runs[-1], state.ledger.blob("weights", str(runs[-1].weights_sha256))
