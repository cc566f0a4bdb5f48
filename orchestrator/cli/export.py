"""`attnsweep export`."""

import re
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from orchestrator.cli.report import SweepState, read_states, verdict_of
from results.analysis.verdict import Verdict
from results.outputs import file_name, write_file
from results.report.text import model_card
from search_spaces.candidates import BASELINE, Candidate
from search_spaces.errors import InputError, suggest
from search_spaces.variants import VARIANTS
from trainables.attention.user_class import ClassSource

# Users' classes are kept in the output folder, never in the store, so that reading a shared store runs no code.
CLASSES_FILE = "classes.json"
CLASSES = TypeAdapter(dict[str, ClassSource])


def export(out: Path, name: str | None, suffix: str, folder: Path, imgsz: str | None, dynamic: bool) -> None:
    if suffix not in ("pt", "onnx"):
        raise InputError(f"--format is pt or onnx, not '{suffix}'.")
    if suffix == "pt" and (imgsz or dynamic):
        raise InputError("A .pt file takes images of any size. --imgsz and --dynamic are for --format onnx.")
    [state] = read_states(out, None)
    sweep, verdict = state.planner.sweep, verdict_of(state)
    size = _size(imgsz or str(sweep.host.imgsz))
    candidate = _choose(state, verdict, name)
    runs = [state.evidence.runs.get(task.run) for task in state.plan.tasks() if task.candidate == candidate]
    finished = [run for run in runs if run and run.weights_sha256]
    if not finished:
        raise InputError(f"{candidate.name} has no finished run to export.")
    best = max(finished, key=lambda run: run.of(sweep.rules.metric))  # on val: the test split chooses nothing
    sources = _sources(out, candidate)
    assert best.weights_sha256
    weights = state.ledger.blob("weights", best.weights_sha256)

    from trainables.models.export import trained_model, write_model

    path = folder.expanduser() / f"{file_name(candidate.name)}-seed{best.seed}-{best.weights_sha256[:6]}.{suffix}"
    path.parent.mkdir(parents=True, exist_ok=True)
    write_model(trained_model(sweep, candidate, weights, sources), path, size, dynamic, sweep.recipe["nms"])
    card = path.with_name(f"{path.name}.md")
    write_file(card, model_card(sweep, candidate, best, finished, verdict, path.name).encode())
    if name is None and candidate is BASELINE:
        print(f"No candidate was shown to be better ({verdict.outcome}), so this is the baseline.")
    print(f"Wrote and checked {path}, with its card {card.name}")


def _size(text: str) -> tuple[int, int]:
    sides = [int(side) for side in re.split("[x,]", text)] if re.fullmatch(r"\d{1,4}([x,]\d{1,4})?", text) else [0]
    if any(not side or side % 32 for side in sides):
        raise InputError(f"--imgsz is N or HEIGHT,WIDTH in multiples of 32, not '{text}'.")
    return sides[0], sides[-1]


def _choose(state: SweepState, verdict: Verdict, name: str | None) -> Candidate:
    named = {alias: each for each in state.plan.candidates.values() for alias in (each.name, *each.aliases)}
    if name is None and verdict.outcome is None:
        raise InputError(f"{verdict.sentence} Name a model with --candidate.")
    name = name or (verdict.candidate if verdict.outcome == "better" else None) or BASELINE.name
    if name not in named:
        raise InputError(f"This sweep has no candidate '{name}'. {suggest(name, named)}")
    return named[name]


def _sources(out: Path, candidate: Candidate) -> dict[str, ClassSource]:
    wanted = {each.module for each in candidate.attachments} - VARIANTS.keys()
    try:
        sources = CLASSES.validate_json((out / CLASSES_FILE).read_bytes()) if wanted else {}
    except (OSError, ValidationError):
        sources = {}
    if any(digest not in sources or sources[digest].digest != digest for digest in wanted):
        raise InputError(f"{out / CLASSES_FILE} lacks the source of {candidate.name}. Repeat the sweep's command.")
    return sources
