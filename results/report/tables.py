"""The report's tables, as cells. `markup.py` writes them as Markdown and LaTeX."""

from collections.abc import Sequence

from results.analysis.breakdown import LEAST_OBJECTS, Group
from results.analysis.summary import CandidateSummary, Summary
from results.report.cells import (
    NOTHING,
    SPLIT_NAMES,
    difference_with_interval,
    mean_and_sd,
    percent,
    points,
    signed_points,
    span,
)
from results.report.markup import Table
from results.store.records import METRICS, Cost

WIDEST_LATENCY_INTERVAL = 0.2  # of the baseline's time. A wider one means that the machine was busy.
NOT_TRAINED = "not trained"


def start_name(summary: Summary) -> str:
    """The name of the starting model's row."""
    return f"start ({summary.start.name})" if summary.start else ""


def val_caveat(summary: Summary) -> str:
    """Why the table of scores on val is not the result. It is empty if it is the result."""
    if summary.screened:
        return "These runs only chose the finalist. The leaders were partly lucky, so this is not their gain."
    if summary.verdict_split != "val":
        return f"The verdict does not use these scores, but those on {SPLIT_NAMES[summary.verdict_split]}."
    return ""


def _caption(summary: Summary, images: str, has_differences: bool) -> str:
    caption = f"Mean ± SD over seeds on {images}, in points."
    if not has_differences:
        return f"{caption} These runs cannot show a difference from the baseline, so none is given."
    caption += (
        f" Differences are in {METRICS[summary.metric]}, from the baseline, with {percent(summary.level)} intervals"
    )
    if len(summary.candidates) > 2:
        return f"{caption} that are adjusted for the number of candidates."
    return f"{caption}."


def confirmation_table(summary: Summary) -> Table | None:
    """The scores that the verdict of a race, or on a lone candidate, rests on."""
    if not summary.confirmation:
        return None
    verdict, rows = summary.verdict, []
    if summary.start and summary.start.held_out:
        rows.append([start_name(summary), NOT_TRAINED, points(summary.start.held_out[summary.metric]), ""])
    for side in summary.confirmation:
        scores = " ".join("diverged" if score is None else points(score) for score in side.scores)
        difference = ""
        if side.name == verdict.candidate and verdict.interval and verdict.difference is not None:
            difference = f"{signed_points(verdict.difference)} ({span(verdict.interval)})"
        rows.append([side.name, scores, mean_and_sd(side.spread), difference])
    caption = f"Confirmation: {METRICS[summary.metric]} on {SPLIT_NAMES[summary.verdict_split]}, in points."
    if verdict.outcome:
        caption += f" The difference has a {percent(verdict.level)} interval."
    return Table(caption, ["Candidate", "Per seed", "Mean ± SD", "Difference"], rows)


def main_table(summary: Summary) -> Table:
    """Every candidate's scores on val."""
    has_differences = any(candidate.of(summary.metric).difference for candidate in summary.candidates)
    caption = [_caption(summary, "val", has_differences), val_caveat(summary), summary.verdict.sentence]
    rows = [
        [
            candidate.name,
            NOTHING if candidate.extra_params is None else f"{candidate.extra_params:,}",
            str(candidate.n),
            *(mean_and_sd(candidate.of(metric).spread) for metric in METRICS),
            difference_with_interval(candidate.of(summary.metric).difference),
        ]
        for candidate in summary.candidates
    ]
    if summary.start:
        scores = [points(summary.start.of(metric)) for metric in METRICS]
        rows.insert(0, [start_name(summary), "0", NOT_TRAINED, *scores, ""])
    header = ["Candidate", "Extra parameters", "Seeds", *METRICS.values(), "Difference"]
    return Table(" ".join(filter(None, caption)), header, rows)


def grid_test_table(summary: Summary) -> Table | None:
    """A grid's scores on the test split."""
    rows = [
        [
            candidate.name,
            *(mean_and_sd(candidate.test[metric].spread) for metric in METRICS),
            difference_with_interval(candidate.test[summary.metric].difference),
        ]
        for candidate in summary.candidates
        if candidate.test
    ]
    if not rows:
        return None
    caption = _caption(summary, SPLIT_NAMES["test"], has_differences=any(row[-1] for row in rows))
    if summary.start and summary.start.held_out:
        rows.insert(0, [start_name(summary), *(points(summary.start.held_out[metric]) for metric in METRICS), ""])
    return Table(caption, ["Candidate", *METRICS.values(), "Difference"], rows)


def group_table(summary: Summary, groups: Sequence[Group]) -> Table | None:
    verdict = summary.verdict
    if not groups or not verdict.split:
        return None
    caption = (
        f"{verdict.candidate} against the baseline, in {METRICS[summary.metric]} points on "
        f"{SPLIT_NAMES[verdict.split]}. The intervals are adjusted for the number of groups of each kind."
    )
    if not all(group.difference for group in groups):
        caption += f" A group has no difference if it has under {LEAST_OBJECTS} objects, or if no run found them."
    rows = [
        [group.by, group.name, f"{group.objects:,}", points(group.baseline), difference_with_interval(group.difference)]
        for group in groups
    ]
    return Table(caption, ["By", "Group", "Objects", "Baseline", "Difference"], rows)


def reliable_slowdown(cost: Cost) -> tuple[float, float] | None:
    """The interval of a candidate's extra time, in percent of the baseline's. None if it is too wide to use."""
    if cost.slowdown_interval is None:
        return None
    low, high = cost.slowdown_interval
    return (100 * (low - 1), 100 * (high - 1)) if high - low <= WIDEST_LATENCY_INTERVAL else None


def cost_table(costs: Sequence[tuple[CandidateSummary, Cost]]) -> Table | None:
    if not costs:
        return None
    rows = []
    for candidate, cost in costs:
        latency = [NOTHING, NOTHING, NOTHING]
        if slowdown := reliable_slowdown(cost):
            interval = f"{slowdown[0]:+.1f} to {slowdown[1]:+.1f}"
            latency = [f"{cost.milliseconds:.2f}", f"{cost.baseline_milliseconds:.2f}", interval]
        extra_gflops = f"{cost.gflops - cost.baseline_gflops:+.5f}"
        rows.append([candidate.name, f"{candidate.extra_params or 0:,}", extra_gflops, *latency])

    _, first = costs[0]
    caption = (
        f"Times are for one image on {first.device}, with the fused model in float32 and batch {first.batch}. "
        "Each candidate is timed in turn with the baseline. Its extra time is a 95% interval. "
        f"GFLOPs count convolutions and matrix products. The baseline has {first.baseline_gflops:.3f} GFLOPs."
    )
    if not all(reliable_slowdown(cost) for _, cost in costs):
        caption += " A dash is a time that varied too much. Repeat the command on an idle machine to measure it."
    header = ["Candidate", "Extra parameters", "Extra GFLOPs", "ms", "Baseline's ms", "Extra time, %"]
    return Table(caption, header, rows)
