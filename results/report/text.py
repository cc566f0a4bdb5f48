"""The paragraphs that go with a result: its methods, and a model's card."""

import re
from collections.abc import Sequence
from statistics import mean

from results.analysis.verdict import Verdict
from results.store.records import METRICS, RunRecord
from results.sweep import Sweep
from search_spaces.candidates import Candidate, label
from search_spaces.recipe import Recipe


def markdown_text(text: str) -> str:
    """So that a name stays text."""
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(text.split()))


def methods(sweep: Sweep, candidates: int) -> str:
    recipe, rules, data = sweep.recipe, sweep.rules, sweep.data
    named = ("model", "epochs", "imgsz", "batch")
    defaults = Recipe().model_dump(mode="json")
    changed = [f"{key}={value}" for key, value in recipe.items() if key not in named and value != defaults.get(key)]
    if rules.grid:
        design = (
            f"Each was trained on the same {rules.seeds} seeds and scored on {data.val.images:,} validation images. "
            "Intervals are paired t intervals on per-seed differences from the baseline, Bonferroni-adjusted for the "
            "number of candidates."
        )
    else:
        held = f"{data.test.images:,} test images" if data.test.images else "the validation images"
        design = (
            f"They were screened on {data.val.images:,} validation images, with further seeds for the leaders. "
            f"The finalist and the baseline were then trained on {rules.seeds} fresh seeds and scored on {held}. "
            "The interval is a paired t interval on those seeds' differences."
        )
    return (
        f"{candidates} attention candidates were compared with an unmodified {recipe['model']}, trained on "
        f"{data.train.images:,} images of {len(data.classes)} classes for {recipe['epochs']} epochs at "
        f"{recipe['imgsz']} px with batch {recipe['batch']} in {sweep.setup.precision}, using the defaults of "
        f"Ultralytics {sweep.versions.get('ultralytics', '')}{' except ' * bool(changed)}{', '.join(changed)}. "
        "For one seed, all networks had the same batches and the same starting weights outside the attention. "
        f"A run's score is the {METRICS[rules.metric]} of its last epoch's EMA weights; a diverged run counts as 0. "
        f"{design}"
    )


def model_card(
    sweep: Sweep, candidate: Candidate, run: RunRecord, runs: Sequence[RunRecord], verdict: Verdict, file: str
) -> str:
    metric = sweep.rules.metric
    setting = ", ".join(f"{axis} {label(value)}" for each in candidate.settings[:1] for axis, value in each.items())
    needs = "ONNX Runtime, or anything else that reads ONNX" if file.endswith(".onnx") else "Ultralytics"
    if candidate.attachments and file.endswith(".pt"):
        needs += ", with attnsweep installed beside it"
    rows = {
        "Network": f"{sweep.recipe['model']} with {setting or 'no attention'}",
        "Classes": ", ".join(sweep.data.classes),
        "Training": f"{sweep.data.train.images:,} images, {sweep.recipe['epochs']} epochs at {sweep.host.imgsz} px",
        f"{METRICS[metric]} on val": (
            f"{100 * run.of(metric):.2f} for seed {run.seed}, the best of {len(runs)} on val and so an overestimate. "
            f"Their mean is {100 * mean(each.of(metric) for each in runs):.2f}"
        ),
        "The sweep's verdict": " ".join([verdict.sentence, *verdict.notes]),
        "Needs": needs,
        "Weights' SHA-256": str(run.weights_sha256),
        "Data hash": f"train {sweep.data.train.digest}, val {sweep.data.val.digest}",
        "Command": sweep.command,
        "Licence": "AGPL-3.0, as for models trained with Ultralytics",
    }
    table = "".join(f"| {name} | {markdown_text(value)} |\n" for name, value in rows.items())
    return f"# {markdown_text(file)}\n\n| | |\n|---|---|\n{table}"
