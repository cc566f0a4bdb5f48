"""Writing tables as Markdown, LaTeX and CSV, so that a user's names always stay plain text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from search_spaces.text import UNREADABLE, printable

_LATEX_ESCAPES = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, this and the star would be read as options of the line break before it
    "*": "{*}",
    "±": r"$\pm$",
    "²": r"$^2$",
    "–": r"\textendash{}",
    UNREADABLE: "?",
}
_FORMULA_STARTS = tuple("=+-@\t\r")


class Table(NamedTuple):
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", one_line(text))


def to_markdown(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(markdown_text, cells))} |\n"

    rule = "|---" * len(table.header) + "|\n"
    return f"{markdown_text(table.caption)}\n\n{line(table.header)}{rule}{''.join(map(line, table.rows))}"


def _latex_text(text: str) -> str:
    escaped = "".join(_LATEX_ESCAPES.get(char, char) for char in one_line(text))
    escaped = re.sub(r"-(?=-)", "-{}", escaped)  # an option such as --seeds must not become a dash
    return re.sub(r"(?<![\w-])-(?=\d)", "$-$", escaped)  # a minus sign, not a hyphen


def to_latex(table: Table) -> str:
    """The result needs no package. Names in scripts other than Latin need XeLaTeX or LuaLaTeX."""

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(_latex_text, cells)) + r" \\"

    alignment = "l" + "r" * (len(table.header) - 1)
    lines = [
        r"\begin{table}",
        r"\centering\small",
        rf"\caption{{{_latex_text(table.caption)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\hline",
        line(table.header),
        r"\hline",
        *map(line, table.rows),
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(as_text, row) for row in (header, *rows))
    return text.getvalue()
