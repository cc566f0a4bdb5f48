"""What a sweep found, read from the files in its output folder. Scores run from 0 to 1."""

import csv
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from html import escape
from pathlib import Path
from typing import Any, Literal, TypeVar

from attnsweep.display import Display
from attnsweep.driver import call
from attnsweep.exporting import AnyPath, export

T = TypeVar("T")
_METRIC_NAMES = {"map50_95": "mAP50-95", "map50": "mAP50"}


@dataclass(frozen=True)
class Verdict:
    """The sweep's answer. It has either an outcome, or an obstacle that says why there is none."""

    sentence: str
    outcome: Literal["better", "inconclusive", "no useful gain", "worse"] | None = None
    obstacle: str | None = None  # such as "too few images"
    advice: str | None = None  # what to do after this outcome
    candidate: str | None = None
    start: str | None = None  # how the candidate's modules start
    metric: str | None = None
    split: str | None = None  # the images that it was reached on
    seeds: list[int] = field(default_factory=list)
    baseline_scores: list[float] = field(default_factory=list)  # one for each of those seeds
    candidate_scores: list[float] = field(default_factory=list)
    difference: float | None = None  # the candidate's mean score less the baseline's
    interval: list[float] | None = None  # of that difference: low and high
    p: float | None = None
    look: int = 1  # the number of this verdict among those on the same question
    level: float = 0.95  # of the interval
    comparisons: int = 1  # for which the interval is adjusted
    interval_with_images: list[float] | None = None  # also allows for the choice of images
    on_test: dict[str, Any] | None = None  # in a grid, the same comparison on the test split
    detectable_gain: float | None = None
    seeds_to_settle: int | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Candidate:
    """One network, with its scores on val. In a race these only chose the finalist: the gain is in the verdict."""

    name: str
    status: Literal["done", "finalist", "eliminated", "failed", "unfinished"]
    n: int  # finished runs
    mean: float | None  # of the metric that decides
    sd: float | None
    seeds: list[int]
    extra_params: int | None
    setting: dict[str, Any]  # its value on each axis
    aliases: list[str]  # other settings that build the same network


@dataclass(frozen=True)
class Run:
    """One candidate on one seed: a row of runs.csv."""

    candidate: str
    seed: int
    status: Literal["done", "diverged", "running", "failed", "waiting"]
    phase: Literal["screening", "confirmation"]
    map50: float | None  # on val
    map50_95: float | None
    test_map50: float | None
    test_map50_95: float | None
    weights_sha256: str | None
    seconds: float | None
    resumed_at: int | None  # the step of the checkpoint that it last went on from
    key: str  # its name in the store


@dataclass(frozen=True)
class DryRun:
    """What a sweep would do. The fields are those of `attnsweep run --dry-run --json`."""

    description: str
    runs: dict[str, int]  # `total`, and how many of them are `cached`
    estimate: dict[str, float] | None  # `hours` and `storage_gb`
    warnings: list[str]
    candidates: list[dict[str, Any]] = field(repr=False)
    data: dict[str, Any] = field(repr=False)
    recipe: dict[str, Any] = field(repr=False)


@dataclass(frozen=True, repr=False)
class Result:
    """A sweep's findings. `pandas.DataFrame(result.runs)` and `pandas.DataFrame(result.candidates)` make tables."""

    verdict: Verdict
    candidates: list[Candidate]  # the baseline first
    runs: list[Run]
    failures: list[dict[str, Any]]  # for each candidate that failed: `candidate`, `seed`, `cause` and `log`
    start: dict[str, Any] | None  # your starting model's `name`, `map50` and `map50_95`, if it predicts these classes
    summary: dict[str, Any]  # all of summary.json
    folder: Path
    report: Path  # the HTML page

    def export(
        self,
        *,
        candidate: str | None = None,
        format: Literal["pt", "onnx"] = "pt",
        to: AnyPath | None = None,
        imgsz: int | tuple[int, int] | None = None,
        dynamic: bool = False,
        verbose: bool = True,
    ) -> Path:
        """Write one of this sweep's models, and return its file. See `attnsweep.export`."""
        return export(
            self.folder, candidate=candidate, format=format, to=to, imgsz=imgsz, dynamic=dynamic, verbose=verbose
        )

    def __repr__(self) -> str:
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        return "\n".join([self.verdict.sentence, *self._notes(), "", self._caption(), *lines])

    def _repr_html_(self) -> str:
        """What a notebook shows."""

        def row(tag: str, cells: list[str]) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        header, *rows = self._table()
        notes = "".join(f"<li>{escape(note)}</li>" for note in self._notes())
        return (
            f"<p><b>{escape(self.verdict.sentence)}</b></p><ul>{notes}</ul><p>{escape(self._caption())}</p>"
            f"<table><thead>{row('th', header)}</thead><tbody>{''.join(row('td', cells) for cells in rows)}</tbody>"
            f"</table><p>The whole report is {escape(str(self.report))}</p>"
        )

    def _notes(self) -> list[str]:
        return [self.verdict.advice, *self.verdict.notes] if self.verdict.advice else self.verdict.notes

    def _caption(self) -> str:
        caption = f"{_METRIC_NAMES[self.summary['metric']]} on val, in points."
        if not self.summary["grid"] and len(self.candidates) > 2:
            caption += " These runs only chose the finalist, so their differences are not the gain."
        return caption

    def _table(self) -> list[list[str]]:
        """The header, and then the rows."""

        def points(score: float | None) -> str:
            return "" if score is None else f"{100 * score:.2f}"

        table = [["candidate", "seeds", "mean", "SD", "extra parameters", "status"]]
        if self.start:
            score = points(self.start[self.summary["metric"]])
            table.append([f"start ({self.start['name']})", "", score, "", "0", "not trained"])
        for candidate in self.candidates:
            scores, parameters = [points(candidate.mean), points(candidate.sd)], f"{candidate.extra_params or 0:,}"
            table.append([candidate.name, str(candidate.n), *scores, parameters, candidate.status])
        return table


def load(out: AnyPath) -> Result:
    """Read a sweep's result from its output folder, such as `sweeps/ca_reduction`.

    That needs neither the store nor the data. If the sweep has written no results yet, because it is running or was
    interrupted, they are first written from the store, as `attnsweep report` does.

    Raises:
        InputError: If the folder is not a sweep's output folder.
    """
    folder = Path(out).expanduser().absolute()
    with suppress(OSError, ValueError, LookupError, TypeError):  # the files are missing, or are the user's own
        return _read_result(folder)
    call(["report", str(folder)], Display(verbose=False))
    return _read_result(folder)


def _read_result(folder: Path) -> Result:
    summary = json.loads(_own_file(folder, "summary.json").read_bytes())
    with _own_file(folder, "runs.csv").open(encoding="utf-8", newline="") as file:
        runs = [_parse_run(row) for row in csv.DictReader(file)]
    return Result(
        verdict=from_fields(Verdict, summary["verdict"]),
        candidates=[from_fields(Candidate, candidate) for candidate in summary["candidates"]],
        runs=runs,
        failures=summary["failures"],
        start=summary.get("start"),
        summary=summary,
        folder=folder,
        report=_own_file(folder, "report.html"),
    )


def from_fields(kind: type[T], content: Mapping[str, Any]) -> T:
    """Make a dataclass from those keys of `content` that it has."""
    names = {known.name for known in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in content.items() if name in names})


def _own_file(folder: Path, name: str) -> Path:
    """Where the user has a file of the same name, ours has a name such as `summary.attnsweep.json`."""
    usual = folder / name
    beside = folder.glob(f"{usual.stem}.attnsweep*{usual.suffix}")
    return max(beside, key=lambda file: file.stat().st_mtime, default=usual)


def _parse_run(row: Mapping[str, str]) -> Run:
    whole_numbers, decimals = ("seed", "resumed_at"), ("map50", "map50_95", "test_map50", "test_map50_95", "seconds")
    values: dict[str, Any] = {name: text or None for name, text in row.items()}
    values |= {name: int(row[name]) for name in whole_numbers if row[name]}
    values |= {name: float(row[name]) for name in decimals if row[name]}
    return from_fields(Run, values)
