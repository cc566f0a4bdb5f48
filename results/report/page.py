"""Putting the report together, and writing its files."""

import base64
import logging
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import matplotlib
from matplotlib.figure import Figure

from results.analysis.breakdown import Group
from results.analysis.summary import Summary, leaders
from results.outputs import FIGURES, write_file
from results.report import figures, tables, terminal
from results.report.tables import Table
from results.report.text import methods
from results.store.records import METRICS, Cost, RunId
from results.sweep import Evidence, Plan, Sweep

MOST_DRAWN = 30  # candidates in a figure; the table has them all


class Section(NamedTuple):
    title: str
    text: Sequence[str]
    figure: Figure | None
    table: Table | None = None


def write_report(
    out: Path,
    sweep: Sweep,
    plan: Plan,
    evidence: Evidence,
    summary: Summary,
    groups: Sequence[Group],
    costs: Mapping[str, Cost],
) -> None:
    """`costs` is by network."""
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    with matplotlib.rc_context(figures.STYLE), warnings.catch_warnings(action="ignore"):  # of glyphs that a PDF lacks
        sections = dict(zip(FIGURES, _sections(sweep, plan, evidence, summary, groups, costs), strict=True))
        pictures = {}
        for name, section in sections.items():
            for kind in ("svg", "pdf"):
                path = out / "figures" / f"{name}.{kind}"
                path.unlink(missing_ok=True)
                if section.figure:
                    write_file(path, figures.render(section.figure, kind))
            if section.figure:
                pictures[name] = base64.b64encode((out / "figures" / f"{name}.svg").read_bytes()).decode()
    printed = [section.table for section in sections.values() if section.table]
    write_file(out / "tables.md", tables.markdown(printed).encode())
    write_file(out / "tables.tex", tables.latex(printed).encode())
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    page = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined).get_template(
        "page.html"
    )
    html = page.render(
        sweep=sweep,
        summary=summary,
        sections={name: section for name, section in sections.items() if section.figure or section.table},
        pictures=pictures,
        demonstration=terminal.DEMONSTRATION,
        methods=methods(sweep, len(summary.candidates) - 1),
        eliminated=[each for each in summary.candidates if each.status == "eliminated"],
        diverged=[each for each in summary.candidates if each.diverged],
        aliased=[each for each in summary.candidates if each.aliases],
    )
    write_file(out / "report.html", html.encode())


def _sections(
    sweep: Sweep, plan: Plan, evidence: Evidence, summary: Summary, groups: Sequence[Group], costs: Mapping[str, Cost]
) -> list[Section]:
    networks = {candidate.name: network for network, candidate in plan.candidates.items()}
    baseline, metric, shown = summary.candidates[0], summary.metric, leaders(summary, MOST_DRAWN)
    runs = {
        each.name: [run for seed in each.seeds if (run := evidence.runs.get(RunId(networks[each.name], seed)))]
        for each in (baseline, *leaders(summary, 6))
    }
    sets = [
        (pairs, score)
        for each in summary.candidates
        if sweep.space.searches_frequencies
        and isinstance(pairs := each.setting.get("frequencies"), tuple)
        and (score := each.of(metric).scores[0]) is not None
    ]
    measured = [(each, costs[networks[each.name]]) for each in shown if networks[each.name] in costs]
    reading = ["A diamond is a mean, a line its interval, and each dot one seed."]
    if not summary.grid:
        reading.append("Grey rows are screening runs on val. They favour the lucky, and are not the gain.")
    if len(shown) < len(summary.candidates) - 1:
        reading.append(f"The figure has the {len(shown)} leading candidates.")
    return [
        Section("Against the baseline", reading, figures.differences(summary, shown), tables.main_table(summary)),
        Section(
            "What each axis does",
            ["The grey band is the baseline's mean ± SD over seeds.", *terminal.findings(summary)],
            figures.axes_effects(summary),
        ),
        Section("Learning curves", ["Lines are means, and bands the range over seeds."], figures.curves(runs, metric)),
        Section(
            "Frequencies",
            [f"{METRICS[metric]} on one seed, of the sets that use each frequency.", *terminal.findings(summary)],
            figures.frequency_map(sets, baseline.sd),
        ),
        Section(
            "The search",
            ["The best of many noisy runs rises even when no proposal is better than another."],
            figures.search_progress(plan.proposals, summary),
        ),
        Section(
            "What it costs",
            ["The cross is the baseline."],
            figures.gain_against_cost(measured, summary),
            tables.cost_table(measured) if measured else None,
        ),
        Section(
            "Where the difference lies",
            ["By class, by size in the original image, and by shape: wide or tall means sides beyond 3 to 2."],
            figures.groups(groups, metric),
            tables.group_table(summary, groups) if groups else None,
        ),
    ]
