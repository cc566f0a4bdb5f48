"""The sections of the report. A new section is a function here, and a line in SECTIONS."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean
from typing import NamedTuple

from matplotlib.figure import Figure

from results.analysis.breakdown import Group
from results.analysis.obstacles import LEAST_SCORE
from results.analysis.summary import Summary, leaders, may_compare
from results.plan import Evidence, Plan
from results.report import figures, tables
from results.report.findings import axis_findings, frequency_findings
from results.report.markup import Table
from results.store.records import Cost, RunId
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
    """One part of the page. Its figure and its table are also written to files, for a paper."""

    title: str
    text: Sequence[str]
    figure: Figure | None = None
    table: Table | None = None


def _confirmation(inputs: ReportInputs) -> Section | None:
    table = tables.confirmation_table(inputs.summary)
    if table is None:
        return None
    text = ["These runs had no part in choosing the candidate."]
    if inputs.summary.verdict.outcome:
        text = ["The verdict rests on these runs. They had no part in choosing the candidate."]
    return Section("Confirmation", text, table=table)


def _differences(inputs: ReportInputs) -> Section:
    summary = inputs.summary
    shown = leaders(summary, MOST_DRAWN)
    figure = figures.differences(summary, shown)
    text = []
    if figure:
        text.append("A diamond is a mean, a line is its interval, and each dot is one seed.")
        text.append("If a line crosses zero, luck can explain that difference.")
    if figure and summary.screened:
        text.append("Grey rows are the runs on val that chose the finalist. They do not show the gain.")
    if inputs.sweep.val_half and inputs.plan.screened:
        text.append("The table has scores on all of val. The finalist was chosen on one half of it.")
    if figure and len(shown) < len(summary.candidates) - 1:
        text.append(f"The figure has the {len(shown)} leading candidates.")
    return Section("Against the baseline", text, figure, tables.main_table(summary))


def _on_test(inputs: ReportInputs) -> Section | None:
    table = tables.grid_test_table(inputs.summary)
    return Section("On the test split", [], table=table) if table else None


def _axes(inputs: ReportInputs) -> Section | None:
    summary = inputs.summary
    if not summary.axes:
        return None
    text, figure = axis_findings(summary), figures.axis_effects(summary)
    if figure:
        text.append("A diamond is the mean score of one value. The grey band is the baseline's mean ± SD over seeds.")
    return Section("What each axis does", text, figure)


def _curves(inputs: ReportInputs) -> Section | None:
    summary, networks = inputs.summary, inputs.networks_by_name()
    runs_by_name = {}
    for candidate in (summary.candidates[0], *leaders(summary, MOST_CURVES)):
        records = (inputs.evidence.runs.get(RunId(networks[candidate.name], seed)) for seed in candidate.seeds)
        runs_by_name[candidate.name] = [record for record in records if record]
    figure = figures.curves(runs_by_name, summary)
    text = [
        "A line is the mean over seeds. Its band goes from the lowest seed to the highest.",
        "If the score still rises at the end, longer training may give another result.",
    ]
    return Section("Learning curves", text, figure) if figure else None


def _frequencies(inputs: ReportInputs) -> Section | None:
    sweep, summary = inputs.sweep, inputs.summary
    if not sweep.space.searches_frequencies or not may_compare(sweep, summary.verdict, sweep.data.val):
        return None
    scored_sets = []
    for candidate in summary.candidates:
        pairs, first_score = candidate.setting.get("frequencies"), candidate.of(summary.metric).scores[0]
        if isinstance(pairs, tuple) and first_score is not None:
            scored_sets.append((pairs, first_score))
    baseline = summary.candidates[0]
    has_learnt = baseline.mean is not None and baseline.mean >= LEAST_SCORE
    figure = figures.frequency_map(scored_sets, baseline.sd) if has_learnt else None
    text = frequency_findings(summary)
    if figure:
        text.append("A cell shows how the sets with this frequency scored, against the middle score of all sets.")
        text.append("Each set had only one seed here, so the map gives hints, and proves nothing.")
    return Section("Frequencies", text, figure) if text else None


def _search(inputs: ReportInputs) -> Section | None:
    metric, seeds = inputs.summary.metric, range(inputs.plan.screened.get(BASELINE.network, 0))
    scores = (inputs.evidence.screening_score(RunId(BASELINE.network, seed)) for seed in seeds)
    values = [score.of(metric) for score in scores if score]
    figure = figures.search_progress(inputs.plan.proposals, mean(values) if values else None, metric)
    text = ["Each dot is one run. The best score so far rises by luck alone, so this line does not show a gain."]
    return Section("The search", text, figure) if figure else None


def _cost(inputs: ReportInputs) -> Section | None:
    networks, shown = inputs.networks_by_name(), leaders(inputs.summary, MOST_DRAWN)
    costs = [(candidate, cost) for candidate in shown if (cost := inputs.costs.get(networks[candidate.name]))]
    if not costs:
        return None
    figure = figures.gain_against_cost(costs, inputs.summary)
    text = ["The cross is the baseline, and the lines are intervals."] if figure else []
    return Section("What it costs", text, figure, tables.cost_table(costs))


def _groups(inputs: ReportInputs) -> Section | None:
    if not inputs.groups:
        return None
    text = [
        "This is the verdict's comparison again, for each class, size and shape of object.",
        "Sizes are those in the original image. An object is wide or tall if one side is over 1.5 times the other.",
    ]
    figure = figures.groups(inputs.groups, inputs.summary.metric)
    return Section("By class, size and shape", text, figure, tables.group_table(inputs.summary, inputs.groups))


# In the page's order. The key is the section's id in the page, and the name of its figure's files.
# A function returns None if its section does not apply.
SECTIONS: dict[str, Callable[[ReportInputs], Section | None]] = {
    "confirmation": _confirmation,
    "differences": _differences,
    "test": _on_test,
    "axes": _axes,
    "curves": _curves,
    "frequencies": _frequencies,
    "search": _search,
    "cost": _cost,
    "groups": _groups,
}
