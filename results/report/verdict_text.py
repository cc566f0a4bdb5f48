"""A verdict in plain English, and what can be said about it before any training."""

from dataclasses import replace
from statistics import mean

from results.analysis import obstacles, statistics
from results.analysis.obstacles import LEAST_IMAGES, Obstacle, obstacle_before_training
from results.analysis.summary import summarize_start
from results.analysis.verdict import Side, Verdict, sides_of
from results.plan import Evidence, Plan
from results.report.cells import listed, percent, points, signed_points, span
from results.store.records import METRICS, RunId
from results.sweep import MAX_SEEDS, Sweep
from search_spaces.candidates import BASELINE
from search_spaces.text import counted

NEAR_ZERO, SATURATED = 0.02, 0.95  # scores of the baseline that get a note
SPLIT_NAMES = {"test": "the test split", "val half": "the held-out half of val", "val": "val"}


def warnings_before_training(sweep: Sweep) -> list[str]:
    """What will limit the verdict, said while the user can still change it."""
    if obstacle := obstacle_before_training(sweep):
        return [f"This sweep will give scores, but no verdict. {_explain_known_obstacle(obstacle, sweep)}"]
    warnings = _missing_class_notes(sweep)
    if sweep.rules.seeds == 2:
        warnings.append("Two seeds give an interval so wide that it will probably show nothing. Use --seeds 3 or more.")
    if sweep.val_half:
        warnings.append(
            f"There is no test split, so val is cut in two. {sweep.data.val.images - sweep.val_half.images:,} images "
            f"choose the finalist, and the other {sweep.val_half.images:,} give the verdict."
        )
    return warnings


def in_words(verdict: Verdict, sweep: Sweep, plan: Plan, evidence: Evidence) -> Verdict:
    """Return the verdict with its sentence and its notes."""
    sides = sides_of(sweep, plan, evidence)
    if verdict.obstacle:
        sentences = [f"No verdict. {_explain_obstacle(verdict.obstacle, sweep, sides)}"]
        notes = []
    else:
        sentences = [_claim(verdict, sweep), _figures(verdict, sweep), *_reservations(verdict, sweep, evidence, sides)]
        notes = _notes(verdict, sweep, evidence, sides)

    if start := summarize_start(sweep, plan, evidence):
        score, images = start.of(sweep.rules.metric), "val"
        if verdict.split in ("test", "val half") and start.held_out is not None:
            score, images = start.held_out, SPLIT_NAMES[verdict.split]
        text = f"Your starting model {start.name} scores {points(score)} on {images}, without any training"
        if verdict.outcome and score >= mean(verdict.candidate_scores):
            sentences.append(
                f"{text}. That is more than {verdict.candidate} ({points(mean(verdict.candidate_scores))})."
            )
        else:
            notes.append(f"{text}.")
    return replace(verdict, sentence=" ".join(sentences), notes=notes + verdict.notes)


def _verdict_images(sweep: Sweep) -> str:
    if sweep.val_half:
        return SPLIT_NAMES["val half"]
    return SPLIT_NAMES["test" if sweep.has_test_split and not sweep.rules.grid else "val"]


def _explain_known_obstacle(obstacle: Obstacle, sweep: Sweep) -> str:
    images = _verdict_images(sweep)
    if sweep.val_half:
        remedy = "Add images to val, or make a test split with --test-share 0.2."
    else:
        remedy = f"Add images to {images}."
    if obstacle == "one seed":
        return "One seed says nothing about the noise. Use --seeds 3 or more."
    if obstacle == "too few images":
        count = counted(obstacles.labelled_images(sweep), "image")
        return (
            f"There are too few images: {images} has {count} with objects, and a verdict needs {LEAST_IMAGES}. {remedy}"
        )
    if obstacle == "missing classes":
        missing = obstacles.missing_classes(sweep)
        trained = len(obstacles.trained_classes(sweep))
        return f"{len(missing)} of the {trained} classes are missing from {images}: {listed(missing)}. {remedy}"
    if obstacle == "val repeats train":
        return "All images are near-copies of each other, so val repeats train. Add a val split of other images."
    return "Version 0.1 trained these runs wrongly (SGD in float16). Repeat the sweep's command to train them again."


def _explain_obstacle(obstacle: Obstacle, sweep: Sweep, sides: dict[str, Side]) -> str:
    if obstacle == "unfinished":
        return "The sweep is not finished. Repeat its command to go on."
    if obstacle == "failed runs":
        return "Runs that the verdict needs have failed."
    if obstacle == "diverged":
        baseline = sides[BASELINE.name]
        culprits = [baseline] if baseline.diverged else [side for side in sides.values() if side.diverged]
        which = listed([_diverged(side) for side in culprits])
        return (
            f"Training diverged, which means that its numbers became infinite: {which}. "
            "Try a lower learning rate (--set optimizer=SGD --set lr0=0.002), or --set amp=false."
        )
    if obstacle == "learnt nothing":
        scores, metric = sides[BASELINE.name].scores, sweep.rules.metric
        count = sum(obstacles.learnt_nothing(score, metric) for score in scores)
        return (
            f"The baseline learnt nothing on {count} of {len(scores)} seeds: its {METRICS[metric]} is under one point. "
            "Train for more epochs, start from pretrained weights, or check the labels."
        )
    return _explain_known_obstacle(obstacle, sweep)


def _diverged(side: Side) -> str:
    name = "the baseline" if side.candidate == BASELINE else side.candidate.name
    return f"{name} on {side.diverged} of {len(side.scores)} seeds"


def _claim(verdict: Verdict, sweep: Sweep) -> str:
    start = "as written" if verdict.start == "as written" else f"{verdict.start} start"
    subject = f"{verdict.candidate} ({start})"
    if verdict.outcome == "inconclusive":
        return f"The result is inconclusive: {subject} may be better or worse than the baseline."
    if verdict.outcome == "no useful gain":
        return f"{subject} gives no useful gain: any gain is less than {sweep.rules.min_gain:g} points."
    return f"{subject} is {verdict.outcome} than the baseline."


def _figures(verdict: Verdict, sweep: Sweep) -> str:
    assert verdict.interval and verdict.metric and verdict.split and verdict.difference is not None
    seeds = f"{len(verdict.seeds)} seeds" if sweep.rules.grid else f"{len(verdict.seeds)} fresh seeds"
    basis = f"over {seeds} on {SPLIT_NAMES[verdict.split]}"
    if verdict.comparisons > 1:
        basis += f", adjusted for {verdict.comparisons} candidates"
    elif verdict.split == "val" and not sweep.rules.grid:
        basis += ", because there is no test split"
    return (
        f"The difference is {signed_points(verdict.difference)} {METRICS[verdict.metric]} points "
        f"({percent(verdict.level)} interval {span(verdict.interval)}), {basis}."
    )


def _reservations(verdict: Verdict, sweep: Sweep, evidence: Evidence, sides: dict[str, Side]) -> list[str]:
    """What belongs in the sentence itself, because it changes what the user should do."""
    if verdict.outcome == "inconclusive" and verdict.seeds_to_settle:
        return [f"About {verdict.seeds_to_settle} seeds would settle it."]
    if verdict.outcome == "inconclusive":
        return [f"It would take more than {MAX_SEEDS} seeds to settle it."]
    if verdict.outcome == "better":
        on_test = _grid_on_test(verdict, sweep, evidence, sides)
        if on_test and on_test.interval[0] <= 0:
            return ["But the test split does not confirm the gain."]
        if verdict.interval_with_images and verdict.interval_with_images[0] <= 0:
            return ["But the gain is shown only for these images."]
    return []


def _grid_on_test(
    verdict: Verdict, sweep: Sweep, evidence: Evidence, sides: dict[str, Side]
) -> statistics.Difference | None:
    """The same comparison on the test split, if the sweep is a grid whose runs were scored there."""
    if not sweep.rules.grid or not verdict.candidate:
        return None
    pair = (sides[verdict.candidate], sides[BASELINE.name])
    run_ids = [[RunId(side.candidate.network, seed) for seed in verdict.seeds] for side in pair]
    if not all(run_id in evidence.tests for side in run_ids for run_id in side):
        return None
    ours, theirs = ([evidence.tests[run_id].of(sweep.rules.metric) for run_id in side] for side in run_ids)
    return statistics.compare(ours, theirs, 1 - verdict.level, verdict.comparisons)


def _missing_class_notes(sweep: Sweep) -> list[str]:
    missing = obstacles.missing_classes(sweep)
    if not missing:
        return []
    return [
        f"The verdict does not cover these classes, because {_verdict_images(sweep)} lacks them: {listed(missing)}."
    ]


def _notes(verdict: Verdict, sweep: Sweep, evidence: Evidence, sides: dict[str, Side]) -> list[str]:
    assert verdict.candidate
    notes = []
    if on_test := _grid_on_test(verdict, sweep, evidence, sides):
        notes.append(f"On the test split, the difference is {signed_points(on_test.mean)} ({span(on_test.interval)}).")
    if verdict.interval_with_images:
        notes.append(f"Allowing for the choice of images too, the interval is {span(verdict.interval_with_images)}.")
    if verdict.detectable_gain:
        notes.append(f"This many seeds can detect a gain of about {points(verdict.detectable_gain)} points.")
    if verdict.look > 1:
        notes.append(f"This is verdict {verdict.look} on the same question, so its interval is stricter than 95%.")
    if sweep.rules.grid and sweep.earlier_use.rivals:
        rivals = counted(sweep.earlier_use.rivals, "other candidate")
        notes.append(
            f"An earlier sweep had already shown these runs beside {rivals}, so the interval allows for those."
        )

    ours, theirs = sides[verdict.candidate], sides[BASELINE.name]
    strict, loose = (mean(ours.values(metric)) - mean(theirs.values(metric)) for metric in METRICS)
    if strict * loose < 0:
        notes.append("mAP50 and mAP50-95 move in opposite directions.")
    if mean(verdict.baseline_scores) < NEAR_ZERO:
        notes.append("The baseline is near zero, so this says little about a trained model. Train for longer.")
    if mean(verdict.baseline_scores) > SATURATED:
        notes.append("The baseline is saturated: it is nearly perfect, which leaves little room for any gain.")
    if diverged := [_diverged(side) for side in sides.values() if side.diverged]:
        notes.append(f"The verdict does not cover candidates that diverged: {listed(diverged)}.")
    if evidence.given_up:
        notes.append("The verdict does not cover candidates that failed.")
    return notes + _missing_class_notes(sweep)
