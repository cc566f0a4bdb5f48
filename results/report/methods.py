"""The Methods paragraph for a paper. It says only what this sweep really did."""

from pydantic_core import to_jsonable_python

from results.analysis.summary import Summary
from results.plan import Plan
from results.report.cells import listed, percent
from results.store.records import METRICS
from results.sweep import Sweep
from search_spaces.candidates import BASELINE, label
from search_spaces.recipe import Recipe
from search_spaces.space import Axes
from search_spaces.text import counted
from search_spaces.variants import VARIANTS

_PRECISIONS = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
_STARTS = {
    "identity": "the identity start, in which a module changes nothing at the first step",
    "paper": "the published start, in which gates begin near one half",
    "as written": "the start that the module's own code gives it",
}
_SEARCHES = {
    "optuna": "The candidates were proposed by Optuna's TPE sampler, each judged on one seed.",
    "frequencies": "The frequencies were proposed by Thompson sampling in Optuna, each set judged on one seed.",
    "two_step": "Single frequencies were ranked on one seed, and the best K of them were then joined.",
}
_NAMED_SETTINGS = ("model", "pretrained", "epochs", "imgsz", "batch")


def methods(sweep: Sweep, plan: Plan, summary: Summary) -> str:
    sentences = [*_candidates(sweep, plan), *_training(sweep), *_design(sweep, plan, summary), *_gaps(summary)]
    return " ".join(sentences)


def _candidates(sweep: Sweep, plan: Plan) -> list[str]:
    candidates = [candidate for candidate in plan.candidates.values() if candidate != BASELINE]
    if not candidates:
        return []
    settings = [setting for candidate in candidates for setting in candidate.settings]

    def values_of(axis: str) -> list[str]:
        return list(dict.fromkeys(label(setting[axis]) for setting in settings if axis in setting))

    modules = [VARIANTS[variant].title if variant in VARIANTS else variant for variant in values_of("variant")]
    starts = [_STARTS[init] for init in dict.fromkeys(candidate.init for candidate in candidates) if init]
    stages = values_of("stages")
    if len(stages) > 1:
        place = f"one of these sets of stages: {listed(stages, 20)}"
    else:
        place = f"the stages {stages[0]}" if "+" in stages[0] else f"the stage {stages[0]}"
    subject = "The modules were" if len(modules) > 1 else "The module was"
    sentences = [
        f"We compared {counted(len(candidates), 'candidate')} with an unmodified {sweep.recipe['model']}.",
        f"{subject} {listed(modules, 20)}, placed after {place}.",
    ]
    axes = [axis for axis in Axes.model_fields if axis not in ("variant", "stages", "init")]
    if sweep.space.searches_frequencies:
        axes.remove("frequencies")  # the sentence on the search says where they came from
    if others := [f"{axis} {listed(values, 20)}" for axis in axes if (values := values_of(axis))]:
        sentences.append(f"The settings were: {'; '.join(others)}.")
    return [*sentences, f"The modules used {', or '.join(starts)}."]


def _training(sweep: Sweep) -> list[str]:
    recipe, data = to_jsonable_python(sweep.recipe), sweep.data  # as a store holds it, with lists for tuples
    pretrained = recipe.get("pretrained", True)
    weights = pretrained if isinstance(pretrained, str) else recipe["model"]
    origin = f"from the weights {weights}" if pretrained and str(weights).endswith(".pt") else "from scratch"
    defaults = Recipe().model_dump(mode="json")
    changed = [
        f"{key}={value}" for key, value in recipe.items() if key not in _NAMED_SETTINGS and value != defaults.get(key)
    ]
    library = f"Ultralytics {sweep.versions.get('ultralytics', '')}"
    if "ultralytics" in sweep.edits:
        library = f"an edited copy of {library}"
    exceptions = f", except {', '.join(changed)}" if changed else ""
    return [
        f"Each network was trained {origin} on {data.train.images:,} images of "
        f"{counted(len(data.classes), 'class', 'classes')}, for {counted(recipe['epochs'], 'epoch')} at "
        f"{recipe['imgsz']} px with batch {recipe['batch']}, in {_PRECISIONS[sweep.setup.precision]}.",
        f"The other settings were the defaults of {library}{exceptions}.",
        "For one seed, all networks had the same batches and the same starting weights outside the modules.",
        f"A run's score is the {METRICS[sweep.rules.metric]} of its last epoch's EMA weights.",
    ]


def _design(sweep: Sweep, plan: Plan, summary: Summary) -> list[str]:
    if plan.stage != "finished":
        return ["The sweep is not finished, so its scores are partial."]
    rules, data, verdict = sweep.rules, sweep.data, summary.verdict
    if rules.grid:
        on_test = f" and on {data.test.images:,} test images" if plan.tests_screening else ""
        has_failures = any(candidate.status == "failed" for candidate in summary.candidates)
        subject = "Every network that did not fail" if has_failures else "Every network"
        sentences = [
            f"{subject} was trained on the same {counted(rules.seeds, 'seed')}, "
            f"and scored on {data.val.images:,} validation images{on_test}."
        ]
    else:
        sentences = [*_screening(sweep, plan), *_confirmation(sweep, plan, summary)]
    if verdict.outcome:
        adjusted = f", Bonferroni-adjusted for {verdict.comparisons} candidates" if verdict.comparisons > 1 else ""
        sentences.append(
            f"The interval is a {percent(verdict.level)} paired t interval on per-seed differences{adjusted}."
        )
    else:
        sentences.append(f"The runs support no verdict ({verdict.obstacle}).")
    if verdict.look > 1:
        sentences.append(f"Its level allows for {counted(verdict.look - 1, 'earlier look')} at the same question.")
    return sentences


def _screening(sweep: Sweep, plan: Plan) -> list[str]:
    if not plan.screened:
        return []
    sentences = []
    if sweep.space.search and (plan.proposals or sweep.space.searches_frequencies):
        sentences.append(_SEARCHES[sweep.space.search.method])
    images = sweep.data.val.images - (sweep.val_half.images if sweep.val_half else 0)
    most = max(seeds for network, seeds in plan.screened.items() if network != BASELINE.network)
    seeds = "one seed each" if most == 1 else f"one seed each, and up to {most} for the leaders"
    return [*sentences, f"Candidates were screened on {images:,} validation images, with {seeds}."]


def _confirmation(sweep: Sweep, plan: Plan, summary: Summary) -> list[str]:
    if len(summary.confirmation) < 2 or not plan.finalist:
        return ["No candidate was confirmed on further seeds."]
    count = sweep.verdict_images.images
    if sweep.has_test_split:
        images = f"{count:,} test images"
    elif sweep.val_half:
        images = f"{count:,} validation images that were held out for this purpose"
    else:
        images = f"the same {count:,} validation images" if plan.screened else f"{count:,} validation images"
    subject = f"The finalist, {plan.finalist.name}, and the baseline were then" if plan.screened else "Both were"
    seeds = plan.confirmation_seeds
    kind = "fresh seed" if summary.verdict.look == 1 else "seed"
    return [f"{subject} trained on {counted(len(seeds), kind)} ({seeds[0]} to {seeds[-1]}), and scored on {images}."]


def _gaps(summary: Summary) -> list[str]:
    sentences = []
    diverged = [candidate.name for candidate in summary.candidates if candidate.diverged]
    diverged += [side.name for side in summary.confirmation if None in side.scores and side.name not in diverged]
    if diverged:
        sentences.append(f"These networks diverged on some seeds, and no mean includes such a run: {listed(diverged)}.")
    if failed := [candidate.name for candidate in summary.candidates if candidate.status == "failed"]:
        sentences.append(f"These networks failed to train: {listed(failed)}.")
    if summary.start:
        sentences.append("The starting weights were also scored without any training.")
    return sentences
