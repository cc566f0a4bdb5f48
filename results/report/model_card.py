"""The Markdown card that goes with an exported model."""

from collections.abc import Sequence
from statistics import mean

from results.analysis.summary import StartSummary
from results.analysis.verdict import Verdict
from results.report.cells import points
from results.report.markup import markdown_text
from results.store.records import METRICS, RunRecord
from results.sweep import Sweep
from search_spaces.candidates import Candidate, Untrained, label


def model_card(
    file_name: str,
    sweep: Sweep,
    verdict: Verdict,
    start: StartSummary | None,
    candidate: Candidate,
    exported: RunRecord,
    all_runs: Sequence[RunRecord],
) -> str:
    """Describe the run `exported`, which is one of `all_runs` of this candidate."""
    metric, data = sweep.rules.metric, sweep.data
    score_title, score = f"{METRICS[metric]} on val", points(exported.of(metric))
    rows = {}
    if isinstance(candidate, Untrained) and start:
        rows["Network"] = f"{start.name}, your starting model"
        rows["Training"] = "None by this sweep"
        rows[score_title] = f"{score} at {sweep.host.imgsz} px"
    else:
        setting = candidate.settings[0] if candidate.settings else {}
        modules = ", ".join(f"{axis} {label(value)}" for axis, value in setting.items())
        rows["Network"] = f"{sweep.recipe['model']} with {modules or 'no attention'}"
        rows["Training"] = f"{data.train.images:,} images, {sweep.recipe['epochs']} epochs at {sweep.host.imgsz} px"
        rows[score_title] = f"{score} for seed {exported.seed}."
        if len(all_runs) > 1:
            average = points(mean(run.of(metric) for run in all_runs))
            rows[score_title] += (
                f" It is the best of {len(all_runs)} runs, so expect less on new images. Their mean is {average}."
            )
        if start:
            rows["Your starting model"] = (
                f"{start.name} scores {points(start.of(metric))} on val, without any training."
            )
    rows |= {
        "Classes": ", ".join(data.classes),
        "The sweep's verdict": " ".join([verdict.sentence, *verdict.notes]),
        "Needs": _needs(file_name, sweep, candidate),
        "Weights' SHA-256": str(exported.weights_sha256),
        "Data hash": f"train {data.train.digest}, val {data.val.digest}",
        "Command": sweep.command,
        "Licence": "AGPL-3.0, as for models trained with Ultralytics",
    }
    table = "".join(f"| {title} | {markdown_text(text)} |\n" for title, text in rows.items())
    return f"# {markdown_text(file_name)}\n\n| | |\n|---|---|\n{table}"


def _needs(file_name: str, sweep: Sweep, candidate: Candidate) -> str:
    if file_name.endswith(".onnx"):
        return "ONNX Runtime, or anything else that reads ONNX"
    library = "Your edited Ultralytics" if "ultralytics" in sweep.edits else "Ultralytics"
    return f"{library}, with attnsweep installed beside it" if candidate.attachments else library
