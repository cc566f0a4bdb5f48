"""The report's figures. Scores are drawn in points. A function returns None if it has nothing to show."""

import io
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from results.analysis.breakdown import Group
from results.analysis.statistics import Interval
from results.analysis.summary import CandidateSummary, Summary
from results.plan import Proposal
from results.report.markup import one_line
from results.report.tables import reliable_slowdown
from results.store.records import METRICS, Cost, Metric, RunRecord
from search_spaces.frequencies import GRID, Pair

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # so that names stay text
    "svg.fonttype": "none",
    "svg.hashsalt": "attnsweep",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
}
WIDTH = 7.2  # inches
LONGEST_LABEL = 36
MOST_CLASSES = 20
MOST_LEVELS = 16
ACCENT, MUTED = "#0b62a4", "#8a8f98"
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_MARKERS = "os^"


class _ForestRow(NamedTuple):
    label: str
    mean: float
    interval: Interval
    per_seed: Sequence[float]
    colour: str


def render(figure: Figure, kind: str) -> bytes:
    """Draw a figure as `svg` or `pdf`. It holds no date, so equal results give equal files."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, metadata={"Date": None} if kind == "svg" else {"CreationDate": None})
    figure.set_layout_engine("none")  # the next format can use the same layout
    return buffer.getvalue()


def _panels(count: int, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False, **options)[0])


def _label(name: str) -> str:
    text = one_line(name)
    return text if len(text) <= LONGEST_LABEL else f"{text[: LONGEST_LABEL - 1]}…"


def _legend_label(name: str) -> str:
    return f" {_label(name)}"  # Matplotlib would hide a label that starts with an underscore


def _forest(rows: Sequence[_ForestRow], metric: Metric) -> Figure | None:
    if not rows:
        return None
    figure, [axes] = _panels(1, 0.9 + 0.27 * len(rows))
    axes.axvline(0, color="black", linewidth=0.8)
    for place, row in enumerate(rows):
        axes.plot(100 * np.array(row.interval), [place, place], color=row.colour, linewidth=2)
        below = np.full(len(row.per_seed), place + 0.22)
        axes.plot(100 * np.array(row.per_seed), below, "o", color=row.colour, markersize=3, alpha=0.6)
        axes.plot(100 * row.mean, place, "D", color=row.colour, markersize=6)
    axes.set_yticks(range(len(rows)), [_label(row.label) for row in rows])
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=f"{METRICS[metric]} against the baseline, in points")
    return figure


def differences(summary: Summary, shown: Sequence[CandidateSummary]) -> Figure | None:
    """Each candidate's difference from the baseline, with its interval and a dot for each seed."""
    verdict, rows = summary.verdict, []
    if not summary.grid and verdict.difference is not None and verdict.interval:
        per_seed = np.subtract(verdict.candidate_scores, verdict.baseline_scores).tolist()
        label = f"confirmation: {verdict.candidate}"
        rows.append(_ForestRow(label, verdict.difference, verdict.interval, per_seed, ACCENT))
        if not summary.screened:
            return _forest(rows, summary.metric)  # a lone candidate has no other runs
    baseline = summary.candidates[0].of(summary.metric).scores
    for candidate in shown:
        measured = candidate.of(summary.metric)
        if difference := measured.difference:
            shared = slice(difference.n)
            per_seed = (np.array(measured.scores[shared], float) - np.array(baseline[shared], float)).tolist()
            colour = ACCENT if summary.grid else MUTED
            rows.append(_ForestRow(candidate.name, difference.mean, difference.interval, per_seed, colour))
    return _forest(rows, summary.metric)


def groups(all_groups: Sequence[Group], metric: Metric) -> Figure | None:
    """The verdict's difference for the largest classes, and for each size and shape."""
    colours = dict(zip(("class", "size", "shape"), _COLOURS, strict=False))
    classes = [group for group in all_groups if group.by == "class" and group.difference]
    largest = sorted(classes, key=lambda group: -group.objects)[:MOST_CLASSES]
    rows = [
        _ForestRow(group.name, group.difference.mean, group.difference.interval, [], colours[group.by])
        for group in all_groups
        if group.difference and (group.by != "class" or group in largest)
    ]
    return _forest(rows, metric)


def axis_effects(summary: Summary) -> Figure | None:
    """The mean score of each value of each axis, against the baseline's spread."""
    effects = [effect for effect in summary.axes if len(effect.levels) <= MOST_LEVELS]
    if not effects:
        return None
    figure, panels = _panels(len(effects), 2.8, sharey=True)
    baseline = summary.candidates[0]
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if len(effects) > 1 else {}
    for axes, effect in zip(panels, effects, strict=True):
        if baseline.mean is not None:
            mean, sd = 100 * baseline.mean, 100 * (baseline.sd or 0)
            axes.axhline(mean, color=MUTED, linewidth=1)
            axes.axhspan(mean - sd, mean + sd, color=MUTED, alpha=0.2, linewidth=0)
        axes.plot([100 * score for score in effect.levels.values()], "D", color=ACCENT)
        axes.set_xticks(range(len(effect.levels)), map(_label, effect.levels), **slant)
        axes.set(title=effect.axis, xlim=(-0.5, len(effect.levels) - 0.5), ymargin=0.25)
    panels[0].set_ylabel(f"{METRICS[summary.metric]} on val")
    return figure


def curves(runs_by_name: Mapping[str, Sequence[RunRecord]], summary: Summary) -> Figure | None:
    """Loss and val score over the epochs. The baseline comes first in `runs_by_name`."""
    finished = {
        name: [run for run in runs if run.status == "done" and run.curve] for name, runs in runs_by_name.items()
    }
    if not any(finished.values()):
        return None
    figure, (loss_axes, score_axes) = _panels(2, 3.5)
    for (name, runs), colour in zip(finished.items(), ("black", *_COLOURS), strict=False):
        if runs:
            losses = np.array([[epoch.loss for epoch in run.curve] for run in runs])
            scores = np.array([[getattr(epoch, summary.metric) for epoch in run.curve] for run in runs], float)
            _draw_band(loss_axes, losses, colour, _legend_label(name))
            _draw_band(score_axes, 100 * scores, colour, None)
    if summary.start:
        score = 100 * summary.start.of(summary.metric)
        score_axes.axhline(score, color=MUTED, linestyle="--", label=_legend_label(f"start ({summary.start.name})"))
    for axes, title in ((loss_axes, "Training loss"), (score_axes, f"{METRICS[summary.metric]} on val")):
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(frameon=False, loc="outside lower center", ncols=4)
    return figure


def _draw_band(axes: Axes, values: np.ndarray, colour: str, label: str | None) -> None:
    """Draw the mean and the range of runs × epochs values. An epoch that was not scored has NaN."""
    scored = np.flatnonzero(np.isfinite(values).all(0))
    values, epochs = values[:, scored], scored + 1
    marker = "o" if len(epochs) <= 10 else ""
    axes.plot(epochs, values.mean(0), color=colour, label=label, marker=marker, markersize=3)
    axes.fill_between(epochs, values.min(0), values.max(0), color=colour, alpha=0.13, linewidth=0)


def frequency_map(scored_sets: Sequence[tuple[Sequence[Pair], float]], noise: float | None) -> Figure | None:
    """The worth of each of the 7 × 7 frequencies, from the first score of each set that was tried.

    `noise` is the SD of the baseline over seeds. Without it nobody could judge the map, so none is drawn.
    """
    if len(scored_sets) < 4 or not noise:
        return None
    singles = [(pairs, score) for pairs, score in scored_sets if len(pairs) == 1]
    if len(singles) > 0.7 * len(scored_sets):
        scored_sets = singles
    median = np.median([score for _, score in scored_sets])
    gaps_and_shares = defaultdict(list)
    for pairs, score in scored_sets:
        for pair in pairs:
            gaps_and_shares[pair].append((100 * (score - median), 1 / len(pairs)))
    cells = np.full((GRID, GRID), np.nan)
    for pair, entries in gaps_and_shares.items():
        gaps, shares = zip(*entries, strict=True)
        cells[pair] = np.average(gaps, weights=shares)

    figure, [axes] = _panels(1, 4.0)
    limit = max(3 * 100 * noise, float(np.nanmax(np.abs(cells))))  # at least three SDs, so that noise stays pale
    mesh = axes.pcolormesh(range(GRID), range(GRID), cells, cmap="RdBu", vmin=-limit, vmax=limit)
    for (row, column), value in np.ndenumerate(cells):
        if not math.isnan(value):
            colour = "white" if abs(value) > 0.6 * limit else "black"
            axes.text(column, row, f"{value:+.1f}", ha="center", va="center", color=colour, size=8)
    axes.set(xlabel="Horizontal frequency", ylabel="Vertical frequency", aspect="equal", ylim=(GRID - 0.5, -0.5))
    axes.set_title(f"Seed noise is ± {100 * noise:.1f} points (SD), marked on the scale")
    scale = figure.colorbar(mesh, label="Points against the median")
    scale.ax.hlines([-100 * noise, 100 * noise], 0, 1, color="black")
    return figure


def search_progress(proposals: Sequence[Proposal], baseline_mean: float | None, metric: Metric) -> Figure | None:
    """Each proposal's first score, in the order in which they were made."""
    values = 100 * np.array([proposal.value for proposal in proposals], float)
    if not np.isfinite(values).any():
        return None
    figure, [axes] = _panels(1, 2.8)
    numbers = np.arange(1, len(values) + 1)
    axes.plot(numbers, values, "o", color=ACCENT, markersize=4, label="A proposal's first run")
    axes.step(numbers, np.fmax.accumulate(values), where="post", color=ACCENT, linewidth=1, label="Best so far")
    if baseline_mean is not None:
        axes.axhline(100 * baseline_mean, color=MUTED, label="The baseline's mean")
    axes.set(xlabel="Proposal", ylabel=f"{METRICS[metric]} in screening")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(frameon=False, loc="outside upper center", ncols=3)
    return figure


def gain_against_cost(costs: Sequence[tuple[CandidateSummary, Cost]], summary: Summary) -> Figure | None:
    """Each candidate's difference against its extra parameters, GFLOPs and time, with their intervals."""
    drawn = [(candidate, cost, gain) for candidate, cost in costs if (gain := candidate.of(summary.metric).difference)]
    if not drawn:
        return None
    figure, panels = _panels(3, 2.9 + 0.18 * math.ceil(len(drawn) / 4), sharey=True)
    parameter_axes, gflops_axes, time_axes = panels
    for index, (candidate, cost, gain) in enumerate(drawn):
        lap, colour = divmod(index, len(_COLOURS))
        style: dict[str, Any] = {"fmt": _MARKERS[lap % len(_MARKERS)], "color": _COLOURS[colour], "elinewidth": 1}
        y, (low, high) = 100 * gain.mean, 100 * np.array(gain.interval)
        style["yerr"] = [[max(y - low, 0)], [max(high - y, 0)]]
        parameter_axes.errorbar((candidate.extra_params or 0) / 1000, y, label=_legend_label(candidate.name), **style)
        gflops_axes.errorbar(100 * (cost.gflops / cost.baseline_gflops - 1), y, **style)
        if slowdown := reliable_slowdown(cost):
            time_axes.errorbar(np.mean(slowdown), y, xerr=np.ptp(slowdown) / 2, **style)
    for axes, title in zip(panels, ("Extra parameters, thousands", "Extra GFLOPs, %", "Extra time, %"), strict=True):
        axes.axhline(0, color="black", linewidth=0.8)
        axes.plot(0, 0, "+", color="black", markersize=9)
        axes.set_xlabel(title)
    parameter_axes.set_ylabel("Screening difference, in points" if summary.screened else "Difference on val, in points")
    figure.legend(frameon=False, loc="outside lower center", ncols=4)
    return figure
