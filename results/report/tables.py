"""The report's tables, as cells. `markup.py` writes them as Markdown and LaTeX."""

from collections.abc import Sequence

from results.analysis.breakdown import Group
from results.analysis.summary import CandidateSummary, Summary
from results.report.cells import NOTHING, difference_with_interval, mean_and_sd, percent, points
from results.report.markup import Table
from results.report.verdict_text import SPLIT_NAMES
from results.store.records import METRICS, Cost

WIDEST_LATENCY_INTERVAL = 0.2  # of the baseline's time. A wider one means that the machine was busy.


def start_name(summary: Summary) -> str:
    """The name of the starting model's row."""
    return f"start ({summary.start.name})" if summary.start else ""


def main_table(summary: Summary) -> Table:
    caption = f"Mean ± SD over seeds on val, in points. Differences in {METRICS[summary.metric]} are from the baseline"
    if summary.grid:
        caption += f", with joint {percent(summary.verdict.level)} intervals."
    elif len(summary.candidates) > 2:
        caption += ". These are screening scores, which favour the lucky. They are not the gain."
    else:
        caption += "."
    rows = [
        [
            candidate.name,
            f"{candidate.extra_params or 0:,}",
            str(candidate.n),
            *(mean_and_sd(candidate.of(metric).spread) for metric in METRICS),
            difference_with_interval(candidate.of(summary.metric).difference),
        ]
        for candidate in summary.candidates
    ]
    if summary.start:
        scores = [points(summary.start.of(metric)) for metric in METRICS]
        rows.insert(0, [start_name(summary), "0", "not trained", *scores, ""])
    header = ["Candidate", "Extra parameters", "Seeds", *METRICS.values(), "Difference"]
    return Table(f"{caption} {summary.verdict.sentence}", header, rows)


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
    caption = (
        f"Mean ± SD over seeds on the test split, in points. Differences in {METRICS[summary.metric]} are from the "
        f"baseline, with joint {percent(summary.verdict.level)} intervals."
    )
    return Table(caption, ["Candidate", *METRICS.values(), "Difference"], rows) if rows else None


def group_table(summary: Summary, groups: Sequence[Group]) -> Table | None:
    verdict = summary.verdict
    if not groups or not verdict.split:
        return None
    caption = (
        f"{verdict.candidate} against the baseline, in {METRICS[summary.metric]} points on "
        f"{SPLIT_NAMES[verdict.split]}. The 95% intervals hold jointly within each kind of group."
    )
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
        f"For each image, fused, in float32 and with batch {first.batch}, on {first.device}. Each candidate is timed "
        "in turn with the baseline, and its extra time is given as a 95% interval. GFLOPs count convolutions and "
        f"matrix products, of which the baseline has {first.baseline_gflops:.3f}."
    )
    if not all(reliable_slowdown(cost) for _, cost in costs):
        caption += " A dash is a time that varied too much. Repeat the command on an idle machine to measure it."
    header = ["Candidate", "Extra parameters", "Extra GFLOPs", "ms", "Baseline's ms", "Extra time, %"]
    return Table(caption, header, rows)
