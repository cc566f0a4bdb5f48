"""The files of a sweep's output folder."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import astuple, fields
from pathlib import Path

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from results.analysis.summary import RunRow, Summary
from results.files import replacing
from search_spaces.errors import InputError

REPORT_FILES = ("report.html", "tables.md", "tables.tex", "runs.csv", "summary.json", "sweep.json", "ray.log")
FIGURES = ("differences", "axes", "curves", "frequencies", "search", "cost", "groups")
FIGURE_FILES = tuple(f"{name}.{kind}" for name in FIGURES for kind in ("svg", "pdf"))


class Pointer(BaseModel, frozen=True):
    """`sweep.json`: where the sweep's state is."""

    store: str
    sweep: str


def file_name(name: str) -> str:
    """A candidate's name, fit for any file system."""
    return re.sub(r"[^\w.+-]", "_", name)


def write_file(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_bytes(data)


def write_pointer(out: Path, pointer: Pointer) -> None:
    write_file(out / "sweep.json", to_json(pointer, indent=2))


def read_pointer(out: Path) -> Pointer:
    try:
        return Pointer.model_validate_json((out / "sweep.json").read_bytes())
    except (OSError, ValidationError):
        raise InputError(f"{out} is not a sweep's output folder: it has no readable sweep.json.") from None


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in (header, *rows):
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell for cell in row
        )
    return text.getvalue().encode()


def read_report(out: Path) -> dict[str, bytes]:
    """What a reader needs of the folder, by name."""
    paths = [out / name for name in REPORT_FILES] + [out / "figures" / name for name in FIGURE_FILES]
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in paths if path.exists()}


def write_results(out: Path, summary: Summary, rows: Sequence[RunRow]) -> None:
    write_file(out / "runs.csv", to_csv([column.name for column in fields(RunRow)], map(astuple, rows)))
    write_file(out / "summary.json", to_json(summary, indent=2))
