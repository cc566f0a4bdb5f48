"""A verdict in plain English, and what can be said about it before any training."""

from dataclasses import replace
from statistics import mean

from results.analysis import obstacles
from results.analysis.obstacles import LEAST_IMAGES, Obstacle, obstacle_before_training, obstacle_in_images
from results.analysis.summary import StartSummary, summarize_start
from results.analysis.verdict import Side, Verdict, sides_of
from results.plan import Evidence, Plan
from results.report.cells import SPLIT_NAMES, listed, percent, points, seeds_of, signed_points, span
from results.store.records import METRICS, RunId
from results.sweep import MAX_SEEDS, SplitFacts, Sweep
from search_spaces.candidates import BASELINE, Candidate
from search_spaces.text import counted

NEAR_ZERO, SATURATED = 0.02, 0.95  # scores of the baseline that get a note


def warnings_before_training(sweep: Sweep) -> list[str]:
    """What will limit the verdict, said while the user can still change it."""
    if obstacle := obstacle_before_training(sweep):
        return [f"This sweep will give scores, but no verdict. {_explain_known_obstacle(obstacle, sweep)}"]
    warnings = _notes_on_images(sweep)
    if sweep.rules.seeds == 2:
        warnings.append("Two seeds give an interval so wide that it will probably show nothing. Use --seeds 3 or more.")
    if sweep.val_half:
        warnings.append(
            f"There is no test split, so val is cut in two. {sweep.data.val.images - sweep.val_half.images:,} images "
            f"choose the finalist, and the other {sweep.val_half.images:,} give the verdict."
        )
    return warnings


def in_words(verdict: Verdict, sweep: Sweep, plan: Plan, evidence: Evidence) -> Verdict:
    """Return the verdict with its sentence, its notes and its advice."""
    sides, start = sides_of(sweep, plan, evidence), summarize_start(sweep, plan, evidence)
    if verdict.obstacle:
        sentence = f"No verdict. {_explain_obstacle(verdict.obstacle, sweep, sides)}"
        notes = [_start_sentence(start, start.of(sweep.rules.metric), "val")] if start else []
        return replace(verdict, sentence=sentence, notes=notes + verdict.notes)

    sentences = [_claim(verdict, sweep), _figures(verdict, sweep), *_reservations(verdict)]
    notes = [*_notes_on_certainty(verdict, sweep, plan), *_notes_on_runs(verdict, plan, evidence, sides)]
    notes += _notes_on_images(sweep)
    advice = _advice(verdict)
    if start:
        score, images = start.of(sweep.rules.metric), "val"
        if sweep.verdict_split != "val" and start.held_out:
            score, images = start.held_out[sweep.rules.metric], SPLIT_NAMES[sweep.verdict_split]
        candidate_mean = mean(verdict.candidate_scores)
        if score < candidate_mean:
            notes.append(_start_sentence(start, score, images))
        else:
            sentences.append(_start_sentence(start, score, images))
            sentences.append(f"{verdict.candidate} does not beat that: it scores {points(candidate_mean)}.")
        if score >= max(candidate_mean, mean(verdict.baseline_scores)):
            advice = "Keep your starting model. More training with this recipe did not improve on it."
    return replace(verdict, sentence=" ".join(sentences), notes=notes + verdict.notes, advice=advice)


def _start_sentence(start: StartSummary, score: float, images: str) -> str:
    return f"Your starting model {start.name} scores {points(score)} on {images}, without any training."


# When there is no verdict


def _explain_images(obstacle: Obstacle, sweep: Sweep, images: SplitFacts, name: str) -> str:
    """Say why these images, which are called `name`, cannot bear a comparison."""
    if obstacle == "too few images":
        count = counted(obstacles.labelled_images(images), "image")
        return f"There are too few images: {name} has {count} with objects, and a comparison needs {LEAST_IMAGES}."
    if obstacle == "missing classes":
        missing, trained = obstacles.missing_classes(sweep.data, images), obstacles.trained_classes(sweep.data)
        return f"Too many classes are missing: {name} lacks {len(missing)} of the {len(trained)} ({listed(missing)})."
    return "All images are near-copies of each other, so val repeats train."


def _explain_known_obstacle(obstacle: Obstacle, sweep: Sweep) -> str:
    if obstacle == "one seed":
        return "One seed cannot tell a gain from luck. Use --seeds 3 or more."
    if obstacle == "faulty training":
        return (
            "Version 0.1 trained these runs wrongly (SGD in float16). Repeat the sweep's command to train them again."
        )
    name = SPLIT_NAMES[sweep.verdict_split]
    if obstacle == "val repeats train":
        remedy = "Add a val split of other images."
    elif sweep.val_half:
        remedy = "Add images to val, or make a test split with --test-share 0.2."
    else:
        remedy = f"Add images to {name}."
    return f"{_explain_images(obstacle, sweep, sweep.verdict_images, name)} {remedy}"


def _explain_obstacle(obstacle: Obstacle, sweep: Sweep, sides: dict[str, Side]) -> str:
    if obstacle == "unfinished":
        return "The sweep is not finished. Repeat its command to go on."
    if obstacle == "failed runs":
        return "Runs that the verdict needs have failed. Fix the cause of the failure, and repeat the sweep's command."
    if obstacle == "diverged":
        baseline = sides[BASELINE.name]
        culprits = [baseline] if baseline.diverged else [side for side in sides.values() if side.diverged]
        which = [f"{_name(side.candidate)} {seeds_of(len(side.diverged), len(side.scores))}" for side in culprits]
        return (
            f"Training diverged for {listed(which)}. That means that its numbers became infinite. "
            "Try a lower learning rate (--set optimizer=SGD --set lr0=0.002), or --set amp=false."
        )
    if obstacle == "learnt nothing":
        scores, metric = sides[BASELINE.name].scores, sweep.rules.metric
        count = sum(obstacles.learnt_nothing(score, metric) for score in scores)
        return (
            f"The baseline learnt nothing {seeds_of(count, len(scores))}: its {METRICS[metric]} is under one point. "
            "Train for more epochs, start from pretrained weights, or check the labels."
        )
    return _explain_known_obstacle(obstacle, sweep)


def _name(candidate: Candidate) -> str:
    return "the baseline" if candidate == BASELINE else candidate.name


# The sentence of an outcome


def _claim(verdict: Verdict, sweep: Sweep) -> str:
    start = "as written" if verdict.start == "as written" else f"{verdict.start} start"
    subject = f"{verdict.candidate} ({start})"
    if verdict.outcome == "inconclusive":
        return f"The result is inconclusive: {subject} may be better or worse than the baseline."
    if verdict.outcome == "no useful gain":
        return f"{subject} gives no useful gain: any gain is less than {sweep.rules.min_gain:g} points."
    return f"{subject} is {verdict.outcome} than the baseline."


def _figures(verdict: Verdict, sweep: Sweep) -> str:
    assert verdict.interval and verdict.difference is not None
    are_fresh = not sweep.rules.grid and verdict.look == 1  # a later verdict uses the seeds of the first again
    seeds = counted(len(verdict.seeds), "fresh seed" if are_fresh else "seed")
    basis = f"over {seeds} on {SPLIT_NAMES[sweep.verdict_split]}"
    if verdict.comparisons > 1:
        basis += f", adjusted for {verdict.comparisons} candidates"
    elif sweep.verdict_split == "val" and not sweep.rules.grid:
        basis += ", because there is no test split"
    return (
        f"The difference is {signed_points(verdict.difference)} {METRICS[sweep.rules.metric]} points "
        f"({percent(verdict.level)} interval {span(verdict.interval)}), {basis}."
    )


def _reservations(verdict: Verdict) -> list[str]:
    """What belongs in the sentence itself, because it changes what the user should do."""
    if verdict.outcome == "inconclusive" and verdict.seeds_to_settle:
        return [f"About {verdict.seeds_to_settle} seeds would settle it."]
    if verdict.outcome == "inconclusive":
        return [f"It would take more than {MAX_SEEDS} seeds to settle it."]
    if verdict.outcome == "better":
        if verdict.on_test and verdict.on_test.interval[0] <= 0:
            return ["But the test split does not confirm the gain."]
        if verdict.interval_with_images and verdict.interval_with_images[0] <= 0:
            return ["But the gain is shown only for these images."]
    return []


def _advice(verdict: Verdict) -> str:
    if verdict.outcome == "better" and _reservations(verdict):
        return "Before you rely on this gain, test it on more images."
    if verdict.outcome == "better":
        return f"Use {verdict.candidate}. `attnsweep export` writes the model."
    if verdict.seeds_to_settle:
        return f"Keep the baseline for now. To learn more, repeat the command with --seeds {verdict.seeds_to_settle}."
    return "Keep the baseline, or try other candidates."


# The notes under it


def _notes_on_certainty(verdict: Verdict, sweep: Sweep, plan: Plan) -> list[str]:
    notes = []
    if on_test := verdict.on_test:
        notes.append(f"On the test split, the difference is {signed_points(on_test.mean)} ({span(on_test.interval)}).")
    if verdict.interval_with_images:
        notes.append(f"For other images of the same kind, the interval is {span(verdict.interval_with_images)}.")
    if verdict.detectable_gain:
        notes.append(
            f"This many seeds can detect a gain of about {points(verdict.detectable_gain)} points. "
            "A smaller gain is often missed."
        )
    if verdict.look > 1:
        notes.append(f"This is verdict {verdict.look} on the same question, so its interval is wider than a 95% one.")
    if sweep.rules.grid and sweep.earlier_use.rivals:
        rivals = counted(sweep.earlier_use.rivals, "other candidate")
        notes.append(f"Earlier sweeps tried {rivals}, so the interval allows for those too.")
    if sweep.verdict_split == "val" and plan.screened and not sweep.rules.grid:  # only version 0.1 did this
        notes.append("These images also chose the finalist, which flatters it. Repeat the command for a fair verdict.")
    return notes


def _notes_on_runs(verdict: Verdict, plan: Plan, evidence: Evidence, sides: dict[str, Side]) -> list[str]:
    assert verdict.candidate and verdict.metric
    notes = []
    ours, theirs = sides[verdict.candidate], sides[BASELINE.name]
    strict, loose = (mean(ours.values(metric)) - mean(theirs.values(metric)) for metric in METRICS)
    if strict * loose < 0:
        notes.append("In these runs, mAP50 and mAP50-95 moved in opposite directions.")
    if verdict.candidate_scores == verdict.baseline_scores:
        notes.append(
            f"{verdict.candidate} has exactly the baseline's score on every seed. Check that it does anything."
        )
    if count := sum(obstacles.learnt_nothing(score, verdict.metric) for score in ours.scores):
        notes.append(f"{verdict.candidate} learnt nothing {seeds_of(count, len(ours.scores))}.")
    if mean(verdict.baseline_scores) < NEAR_ZERO:
        notes.append("The baseline is near zero, so this says little about a trained model. Train for longer.")
    if mean(verdict.baseline_scores) > SATURATED:
        notes.append("The baseline is saturated: it is nearly perfect, which leaves little room for any gain.")

    diverged, failed = [], []
    for network, candidate in plan.candidates.items():
        records = [evidence.runs.get(RunId(network, seed)) for seed in range(plan.screened.get(network, 0))]
        if count := sum(record.status == "diverged" for record in records if record):
            diverged.append(f"{_name(candidate)} {seeds_of(count, len(records))}")
        if network in evidence.given_up and candidate.name not in sides:
            failed.append(candidate.name)
    if diverged:
        notes.append(f"In runs that the verdict does not use, training diverged for {listed(diverged)}.")
    if failed:
        notes.append(f"The verdict does not cover candidates that failed: {listed(failed)}.")
    return notes


def _notes_on_images(sweep: Sweep) -> list[str]:
    """What is wrong with the splits, although it does not rule out a verdict."""
    data, notes = sweep.data, []
    if missing := obstacles.missing_classes(data, sweep.verdict_images):
        name = SPLIT_NAMES[sweep.verdict_split]
        notes.append(f"The verdict does not cover these classes, because {name} lacks them: {listed(missing)}.")
    if sweep.has_test_split:
        name, images = (SPLIT_NAMES["test"], data.test) if sweep.rules.grid else ("val", data.val)
        if obstacle := obstacle_in_images(data, images):
            notes.append(f"No differences are given on {name}. {_explain_images(obstacle, sweep, images, name)}")
    return notes
