"""The report's tables as cells, and as Markdown and LaTeX."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from results.analysis.breakdown import Group
from results.analysis.summary import CandidateSummary, Summary
from results.report import terminal
from results.report.text import markdown_text
from results.store.records import METRICS, Cost, Metric

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # which would start an argument of the row break before it, as would the star
    "*": "{*}",
    "±": r"$\pm$",
    "²": r"$^2$",
    "–": "--",
}


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def _mean(candidate: CandidateSummary, metric: Metric) -> str:
    spread = candidate.of(metric).spread
    if spread is None:
        return "–"
    return f"{100 * spread.mean:.2f}" + ("" if spread.sd is None else f" ± {100 * spread.sd:.2f}")


def main_table(summary: Summary) -> Table:
    title = METRICS[summary.metric]
    caption = f"Mean ± SD over seeds on val, in points. Differences in {title} are from the baseline"
    if summary.grid:
        caption += f", with joint {100 * summary.verdict.level:.4g}% intervals."
    else:
        caption += ". These are screening scores, which favour the lucky: they are not the gain."
    rows = [
        [
            each.name,
            f"{each.extra_params or 0:,}",
            str(each.n),
            *(_mean(each, metric) for metric in METRICS),
            terminal.difference_cell(each.of(summary.metric).difference),
        ]
        for each in summary.candidates
    ]
    header = ["Candidate", "Extra parameters", "Seeds", *METRICS.values(), "Difference"]
    return Table(f"{caption} {summary.verdict.sentence}", header, rows)


def group_table(summary: Summary, groups: Sequence[Group]) -> Table:
    verdict = summary.verdict
    caption = (
        f"{verdict.candidate} against the baseline in {METRICS[summary.metric]} points on {verdict.split}. "
        "The 95% intervals hold jointly within each kind of group."
    )
    rows = [
        [
            each.by,
            each.name,
            f"{each.objects:,}",
            f"{100 * each.baseline:.2f}",
            terminal.difference_cell(each.difference),
        ]
        for each in groups
    ]
    return Table(caption, ["By", "Group", "Objects", "Baseline", "Difference"], rows)


def cost_table(costs: Sequence[tuple[CandidateSummary, Cost]]) -> Table:
    first = costs[0][1]
    caption = (
        f"One image, fused, in float32 on {first.device}, timed in turn with the baseline. GFLOPs count convolutions "
        f"and matrix products, of which the baseline has {first.baseline_gflops:.3f}."
    )
    rows = [
        [
            each.name,
            f"{each.extra_params or 0:,}",
            f"{cost.gflops - cost.baseline_gflops:+.5f}",
            f"{cost.milliseconds:.2f}",
            f"{cost.baseline_milliseconds:.2f}",
        ]
        for each, cost in costs
    ]
    return Table(caption, ["Candidate", "Extra parameters", "Extra GFLOPs", "ms", "Baseline's ms"], rows)


def markdown(tables: Sequence[Table]) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(markdown_text, cells))} |\n"

    return "\n".join(
        f"{markdown_text(caption)}\n\n{line(header)}{'|---' * len(header)}|\n{''.join(map(line, rows))}"
        for caption, header, rows in tables
    )


def _latex_text(text: str) -> str:
    escaped = "".join(_LATEX.get(char, char) for char in " ".join(text.split()))
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", escaped)


def latex(tables: Sequence[Table]) -> str:
    """Needs no package. Names in scripts other than Latin need XeLaTeX or LuaLaTeX."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(_latex_text, cells)) + " \\\\\n"

    return "\n".join(
        f"\\begin{{table}}\n\\centering\\small\n\\caption{{{_latex_text(caption)}}}\n"
        f"\\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}\n\\hline\n{line(header)}\\hline\n"
        f"{''.join(map(line, rows))}\\hline\n\\end{{tabular}}\n\\end{{table}}\n"
        for caption, header, rows in tables
    )
