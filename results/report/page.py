"""Putting the report's sections together into a page, with tables and figures for a paper."""

import base64
import logging
import warnings
from pathlib import Path

import jinja2
import matplotlib

from results.report import figures
from results.report.findings import DEMONSTRATION
from results.report.markup import to_latex, to_markdown
from results.report.methods import methods
from results.report.sections import SECTIONS, ReportInputs, Section
from search_spaces.text import printable

FIGURE_FILES = tuple(f"figures/{name}.{kind}" for name in SECTIONS for kind in ("svg", "pdf"))


def render_report(inputs: ReportInputs) -> dict[str, bytes]:
    """Return the content of report.html, the tables and the figures, by their names in the output folder."""
    files = {}
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    with matplotlib.rc_context(figures.STYLE), warnings.catch_warnings(action="ignore"):  # of glyphs that a font lacks
        sections = {name: section for name, make_section in SECTIONS.items() if (section := make_section(inputs))}
        for name, section in sections.items():
            if section.figure:
                files[f"figures/{name}.svg"] = figures.render(section.figure, "svg")
                files[f"figures/{name}.pdf"] = figures.render(section.figure, "pdf")

    tables = [section.table for section in sections.values() if section.table]
    files["tables.md"] = "\n".join(map(to_markdown, tables)).encode()
    files["tables.tex"] = "\n".join(map(to_latex, tables)).encode()
    files["report.html"] = printable(_render_page(inputs, sections, files)).encode()
    return files


def _render_page(inputs: ReportInputs, sections: dict[str, Section], files: dict[str, bytes]) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    candidates = inputs.summary.candidates
    return environment.get_template("page.html").render(
        sweep=inputs.sweep,
        summary=inputs.summary,
        sections=sections,
        pictures={name: base64.b64encode(files.get(f"figures/{name}.svg", b"")).decode() for name in sections},
        demonstration=DEMONSTRATION,
        methods=methods(inputs.sweep, inputs.plan, inputs.summary),
        eliminated=[candidate for candidate in candidates if candidate.status == "eliminated"],
        diverged=[candidate for candidate in candidates if candidate.diverged],
        aliased=[candidate for candidate in candidates if candidate.aliases],
    )
