"""The report's figures. Scores are drawn in points."""

import io
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from results.analysis.breakdown import Group
from results.analysis.statistics import Difference
from results.analysis.summary import CandidateSummary, Summary
from results.store.records import METRICS, Cost, Metric, RunRecord
from results.sweep import Proposal
from search_spaces.frequencies import GRID, Pair

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # names stay text
    "svg.fonttype": "none",
    "svg.hashsalt": "attnsweep",
    "pdf.fonttype": 42,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
}
WIDTH = 7.2
ACCENT, MUTED = "#0b62a4", "#8a8f98"
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_Row = tuple[str, Difference, Sequence[float], str]  # label, mean and interval, each seed's difference, colour


def render(figure: Figure, kind: str) -> bytes:
    """As `svg` or `pdf`, without a date, so that equal results give equal files."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, metadata={"Date": None} if kind == "svg" else {"CreationDate": None})
    figure.set_layout_engine("none")  # laid out once is enough
    return buffer.getvalue()


def _panels(count: int, height: float, **options: Any) -> tuple[Figure, list[Axes]]:
    figure = Figure((WIDTH, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False, **options)[0])


def _short(name: str) -> str:
    return name if len(name) <= 36 else f"{name[:35]}…"


def _forest(rows: Sequence[_Row], metric: Metric) -> Figure:
    figure, [axes] = _panels(1, 0.9 + 0.27 * len(rows))
    axes.axvline(0, color="black", linewidth=0.8)
    for place, (_, difference, seeds, colour) in enumerate(rows):
        if difference.interval:
            axes.plot(100 * np.array(difference.interval), [place] * 2, color=colour, linewidth=2)
        axes.plot(100 * np.array(seeds), [place + 0.22] * len(seeds), "o", color=colour, markersize=3, alpha=0.6)
        axes.plot(100 * difference.mean, place, "D", color=colour, markersize=6)
    axes.set_yticks(range(len(rows)), [_short(row[0]) for row in rows])
    axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=f"{METRICS[metric]} against the baseline, in points")
    return figure


def differences(summary: Summary, shown: Sequence[CandidateSummary]) -> Figure | None:
    verdict, rows = summary.verdict, []
    if not summary.grid and verdict.difference is not None:
        gaps = np.subtract(verdict.candidate_scores, verdict.baseline_scores).tolist()
        confirmed = Difference(len(gaps), verdict.difference, interval=verdict.interval)
        rows.append((f"confirmation: {verdict.candidate}", confirmed, gaps, ACCENT))
    baseline = summary.candidates[0].of(summary.metric).scores
    for each in shown:
        measured = each.of(summary.metric)
        if difference := measured.difference:
            pairs = zip(measured.scores, baseline, strict=False)
            gaps = [ours - theirs for ours, theirs in pairs if ours is not None and theirs is not None]
            # An interval would lend screening a weight that it does not have.
            drawn = (
                (difference, gaps, ACCENT) if summary.grid else (Difference(len(gaps), difference.mean), gaps, MUTED)
            )
            rows.append((each.name, *drawn))
    return _forest(rows, summary.metric) if rows else None


def groups(found: Sequence[Group], metric: Metric) -> Figure | None:
    colours = dict(zip(("class", "size", "shape"), _COLOURS, strict=False))
    classes = sorted((each for each in found if each.by == "class"), key=lambda each: -each.objects)[:20]
    kept = [each for each in found if each.by != "class" or each in classes]
    return _forest([(each.name, each.difference, [], colours[each.by]) for each in kept], metric) if kept else None


def axes_effects(summary: Summary) -> Figure | None:
    effects = [effect for effect in summary.axes if len(effect.levels) <= 16]
    if not effects:
        return None
    figure, panels = _panels(len(effects), 2.8, sharey=True)
    baseline = summary.candidates[0]
    for axes, effect in zip(panels, effects, strict=True):
        if baseline.mean is not None:
            axes.axhline(100 * baseline.mean, color=MUTED, linewidth=1)
            low, high = (100 * (baseline.mean + sign * (baseline.sd or 0)) for sign in (-1, 1))
            axes.axhspan(low, high, color=MUTED, alpha=0.2, linewidth=0)
        axes.plot([100 * mean for mean in effect.levels.values()], "D", color=ACCENT)
        slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if len(effects) > 1 else {}
        axes.set_xticks(range(len(effect.levels)), map(_short, effect.levels), **slant)
        axes.set(title=effect.axis, xlim=(-0.5, len(effect.levels) - 0.5), ymargin=0.25)
    panels[0].set_ylabel(f"{METRICS[summary.metric]} on val")
    return figure


def curves(runs: Mapping[str, Sequence[RunRecord]], metric: Metric) -> Figure | None:
    """`runs` holds the baseline's first."""
    runs = {
        name: done for name, own in runs.items() if (done := [run for run in own if run.status == "done" and run.curve])
    }
    if not runs:
        return None
    figure, panels = _panels(2, 3.5)
    for (name, own), colour in zip(runs.items(), ("black", *_COLOURS), strict=False):
        for axes, key, scale in zip(panels, ("loss", metric), (1, 100), strict=True):
            values = scale * np.array([[getattr(epoch, key) for epoch in run.curve] for run in own], float)
            epochs = np.flatnonzero(np.isfinite(values).all(0))
            values, label = values[:, epochs], f" {_short(name)}" if key == "loss" else None
            axes.plot(
                epochs + 1, values.mean(0), color=colour, label=label, marker="o" * (len(epochs) <= 10), markersize=3
            )
            axes.fill_between(epochs + 1, values.min(0), values.max(0), color=colour, alpha=0.13, linewidth=0)
    for axes, title in zip(panels, ("Training loss", f"{METRICS[metric]} on val"), strict=True):
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(frameon=False, loc="outside lower center", ncols=4)
    return figure


def frequency_map(sets: Sequence[tuple[Sequence[Pair], float]], noise: float | None) -> Figure | None:
    """From each tried set's first score: of the single frequencies if most were tried, or else of all sets."""
    singles = [(pairs, score) for pairs, score in sets if len(pairs) == 1]
    if len(sets) < 4:
        return None
    sets = singles if len(singles) > 0.7 * len(sets) else sets
    centre, tried = np.median([score for _, score in sets]), defaultdict(list)
    for pairs, score in sets:
        for pair in pairs:
            tried[pair].append((100 * (score - centre), 1 / len(pairs)))
    cells = np.full((GRID, GRID), np.nan)
    for pair, entries in tried.items():
        gaps, shares = zip(*entries, strict=True)
        cells[pair] = np.average(gaps, weights=shares)
    figure, [axes] = _panels(1, 4.0)
    # The scale spans at least three SDs of seed noise, so that mere noise stays pale.
    limit = max(300 * (noise or 0), float(np.nanmax(np.abs(cells))), 1e-3)
    mesh = axes.pcolormesh(range(GRID), range(GRID), cells, cmap="RdBu", vmin=-limit, vmax=limit)
    for (u, v), value in np.ndenumerate(cells):
        colour = "white" if abs(value) > 0.6 * limit else "black"
        axes.text(v, u, "" if math.isnan(value) else f"{value:+.1f}", ha="center", va="center", color=colour, size=8)
    axes.set(xlabel="Horizontal frequency", ylabel="Vertical frequency", aspect="equal", ylim=(GRID - 0.5, -0.5))
    bar = figure.colorbar(mesh, label="Points against the median")
    if noise:
        axes.set_title(f"Seed noise is ± {100 * noise:.1f} points (SD), marked on the scale")
        bar.ax.hlines([-100 * noise, 100 * noise], 0, 1, color="black")
    return figure


def search_progress(proposals: Sequence[Proposal], summary: Summary) -> Figure | None:
    values = 100 * np.array([each.value for each in proposals], float)
    if not np.isfinite(values).any():
        return None
    figure, [axes] = _panels(1, 2.8)
    numbers = np.arange(1, len(values) + 1)
    axes.plot(numbers, values, "o", color=ACCENT, markersize=4, label="A proposal's first run")
    axes.step(numbers, np.fmax.accumulate(values), where="post", color=ACCENT, linewidth=1, label="Best so far")
    if (mean := summary.candidates[0].mean) is not None:
        axes.axhline(100 * mean, color=MUTED, label="The baseline's mean")
    axes.set(xlabel="Proposal", ylabel=f"{METRICS[summary.metric]} on val")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(frameon=False, loc="outside upper center", ncols=3)
    return figure


def gain_against_cost(costs: Sequence[tuple[CandidateSummary, Cost]], summary: Summary) -> Figure | None:
    points = [(each, cost, gap) for each, cost in costs if (gap := each.of(summary.metric).difference)]
    if not points:
        return None
    figure, panels = _panels(3, 2.9 + 0.18 * math.ceil(len(points) / 4), sharey=True)
    for index, (each, cost, gain) in enumerate(points):
        extra = (each.extra_params or 0) / 1000
        shares = (cost.gflops / cost.baseline_gflops, cost.milliseconds / cost.baseline_milliseconds)
        for axes, value in zip(panels, (extra, *(100 * (share - 1) for share in shares)), strict=True):
            label = f" {_short(each.name)}" if axes is panels[0] else None
            colour = _COLOURS[index % 6]
            axes.plot(value, 100 * gain.mean, "os^"[index // 6 % 3], color=colour, label=label)
            if summary.grid and gain.interval:
                axes.plot([value] * 2, 100 * np.array(gain.interval), color=colour, linewidth=1)
    for axes, title in zip(panels, ("Extra parameters, thousands", "Extra GFLOPs, %", "Extra latency, %"), strict=True):
        axes.axhline(0, color="black", linewidth=0.8)
        axes.plot(0, 0, "+", color="black", markersize=9)
        axes.set_xlabel(title)
    panels[0].set_ylabel("Difference, in points" if summary.grid else "Screening difference, in points")
    figure.legend(frameon=False, loc="outside lower center", ncols=4)
    return figure
