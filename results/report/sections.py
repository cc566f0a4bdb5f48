"""The sections of the report. A new section is a function here, and a line in SECTIONS."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean
from typing import NamedTuple

from matplotlib.figure import Figure

from results.analysis.breakdown import Group
from results.analysis.summary import Summary, leaders
from results.plan import Evidence, Plan
from results.report import figures, tables
from results.report.findings import findings
from results.report.markup import Table
from results.store.records import METRICS, Cost, RunId
from results.sweep import Sweep
from search_spaces.candidates import BASELINE

MOST_DRAWN = 30  # candidates in a figure. The table has them all.
MOST_CURVES = 6  # besides the baseline's


@dataclass(frozen=True)
class ReportInputs:
    """All that a report is made from."""

    sweep: Sweep
    plan: Plan
    evidence: Evidence
    summary: Summary
    groups: Sequence[Group]
    costs: Mapping[str, Cost]  # by network

    def networks_by_name(self) -> dict[str, str]:
        return {candidate.name: network for network, candidate in self.plan.candidates.items()}


class Section(NamedTuple):
    """A section with neither a figure nor a table is left out."""

    title: str
    text: Sequence[str]
    figure: Figure | None = None
    table: Table | None = None


def _differences(inputs: ReportInputs) -> Section:
    summary = inputs.summary
    shown = leaders(summary, MOST_DRAWN)
    figure = figures.differences(summary, shown)
    text = []
    if figure:
        text.append("A diamond is a mean, a line is its interval, and each dot is one seed.")
    if figure and not summary.grid and inputs.plan.screened:
        text.append("Grey rows are screening runs on val. They favour the lucky, so they are not the gain.")
    if inputs.sweep.val_half and inputs.plan.screened:
        text.append("The table has scores on all of val. The finalist was chosen on one half of it.")
    if figure and len(shown) < len(summary.candidates) - 1:
        text.append(f"The figure has the {len(shown)} leading candidates.")
    return Section("Against the baseline", text, figure, tables.main_table(summary))


def _on_test(inputs: ReportInputs) -> Section:
    return Section("On the test split", [], table=tables.grid_test_table(inputs.summary))


def _axes(inputs: ReportInputs) -> Section:
    text = ["The grey band is the baseline's mean ± SD over seeds.", *findings(inputs.summary)]
    return Section("What each axis does", text, figures.axis_effects(inputs.summary))


def _curves(inputs: ReportInputs) -> Section:
    summary, networks = inputs.summary, inputs.networks_by_name()
    runs_by_name = {}
    for candidate in (summary.candidates[0], *leaders(summary, MOST_CURVES)):
        records = (inputs.evidence.runs.get(RunId(networks[candidate.name], seed)) for seed in candidate.seeds)
        runs_by_name[candidate.name] = [record for record in records if record]
    text = ["Lines are means, and bands are the range over seeds."]
    return Section("Learning curves", text, figures.curves(runs_by_name, summary))


def _frequencies(inputs: ReportInputs) -> Section:
    summary, scored_sets = inputs.summary, []
    if inputs.sweep.space.searches_frequencies and summary.verdict.obstacle in (None, "unfinished"):
        for candidate in summary.candidates:
            pairs, first_score = candidate.setting.get("frequencies"), candidate.of(summary.metric).scores[0]
            if isinstance(pairs, tuple) and first_score is not None:
                scored_sets.append((pairs, first_score))
    text = [f"Each cell is the {METRICS[summary.metric]} of the sets that use this frequency, on one seed."]
    return Section(
        "Frequencies", text + findings(summary), figures.frequency_map(scored_sets, summary.candidates[0].sd)
    )


def _search(inputs: ReportInputs) -> Section:
    metric, seeds = inputs.summary.metric, range(inputs.plan.screened.get(BASELINE.network, 0))
    scores = (inputs.evidence.screening_score(RunId(BASELINE.network, seed)) for seed in seeds)
    values = [score.of(metric) for score in scores if score]
    figure = figures.search_progress(inputs.plan.proposals, mean(values) if values else None, metric)
    return Section("The search", ["The best of many noisy runs rises even when no proposal is better."], figure)


def _cost(inputs: ReportInputs) -> Section:
    networks, shown = inputs.networks_by_name(), leaders(inputs.summary, MOST_DRAWN)
    costs = [(candidate, cost) for candidate in shown if (cost := inputs.costs.get(networks[candidate.name]))]
    figure = figures.gain_against_cost(costs, inputs.summary)
    text = ["The cross is the baseline, and the lines are intervals."] if figure else []
    return Section("What it costs", text, figure, tables.cost_table(costs))


def _groups(inputs: ReportInputs) -> Section:
    text = ["Sizes are those in the original image. An object is wide or tall if one side is over 1.5 times the other."]
    figure = figures.groups(inputs.groups, inputs.summary.metric)
    return Section("Where the difference lies", text, figure, tables.group_table(inputs.summary, inputs.groups))


# In the page's order. The key is the section's id in the page, and the name of its figure's files.
SECTIONS: dict[str, Callable[[ReportInputs], Section]] = {
    "differences": _differences,
    "test": _on_test,
    "axes": _axes,
    "curves": _curves,
    "frequencies": _frequencies,
    "search": _search,
    "cost": _cost,
    "groups": _groups,
}
