import os
import random
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from benchmarks.support.simulation import make_sweep, ratios
from orchestrator.planning.planner import Planner
from results.analysis.breakdown import Group, break_down
from results.analysis.matches import Matches
from results.analysis.statistics import paired
from results.analysis.summary import summarize
from results.analysis.verdict import judge
from results.report.page import write_report
from results.store.records import Cost, Epoch, Failure
from tests.support import need
from tests.test_planner import SPACES, drive

HOSTILE = "<img src=x onerror=alert(1)> $\\frac{1}{$ 50% a_b & [c] | #d ~^"
COMMON = {"differences", "curves", "cost", "groups", "methods", "repeat"}
CASES = {
    "grid": (ratios(4), {"grid": True}, COMMON | {"axes"}),
    "race": (ratios(12), {}, COMMON | {"axes", "dropped"}),
    "search": (SPACES["frequencies"], {}, COMMON | {"frequencies", "search", "dropped"}),
}


def report(out, space, rules, finished=True):
    sweep = make_sweep(space | {"description": HOSTILE}, **rules)
    sweep = sweep.model_copy(
        update={"name": HOSTILE, "command": HOSTILE, "recipe": {"model": HOSTILE, "epochs": 2, "imgsz": 64, "batch": 4}}
    )
    _, evidence = drive(sweep, random.Random(0))
    curve = (Epoch(loss=2), Epoch(loss=1, map50=0.5, map50_95=0.4))
    runs = {run: record.model_copy(update={"curve": curve}) for run, record in evidence.runs.items() if finished}
    evidence = replace(evidence, runs=runs, tests=runs)
    plan = Planner(sweep).plan(evidence)
    failures = [] if finished else [Failure(**plan.todo[1].run._asdict(), cause=HOSTILE, log=HOSTILE)]
    summary = summarize(sweep, plan, evidence, judge(sweep, plan, evidence, lambda _: 1), failures, set())
    figures = {"gflops": 2, "baseline_gflops": 1, "milliseconds": 3, "baseline_milliseconds": 2, "device": "a CPU"}
    costs = {network: Cost(network=network, **figures) for network in plan.candidates if finished}
    groups = [Group("class", name, 9, 0.4, paired([0.01, -0.03])) for name in (HOSTILE, "plain") if finished]
    write_report(out, sweep, plan, evidence, summary, groups, costs)
    return summary


@pytest.fixture(scope="module")
def browser():
    need(shutil.which("chromium"), "needs `chromium` on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0)


@pytest.mark.parametrize("case", [*CASES, "unfinished"])
def test_the_page_opens_offline_with_the_sections_that_apply(browser, tmp_path, case):
    space, rules, sections = CASES.get(case, (ratios(4), {}, {"differences", "dropped", "methods", "repeat"}))
    summary = report(tmp_path, space, rules, finished=case in CASES)
    page, events = browser.new_page(viewport={"width": 375, "height": 800}), []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(error))
    page.on("request", lambda request: events.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert events == [page.url]
    assert page.inner_text("h1") == summary.verdict.sentence
    assert set(page.eval_on_selector_all("section", "all => all.map(each => each.id)")) == sections
    assert page.inner_text("#repeat pre") == HOSTILE
    widths = page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth)")
    assert all(widths)
    assert len(widths) == len(list(tmp_path.glob("figures/*.svg"))) == len(list(tmp_path.glob("figures/*.pdf")))
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_latex_compiles_and_markdown_keeps_its_columns(tmp_path):
    need(shutil.which("pdflatex"), "needs `pdflatex` on PATH")
    report(tmp_path, *CASES["grid"][:2])
    (tmp_path / "paper.tex").write_text(r"\documentclass{article}\begin{document}\input{tables}\end{document}")
    result = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL
    )
    assert result.returncode == 0, result.stdout[-1500:]
    [row] = [line for line in (tmp_path / "tables.md").read_text().splitlines() if "onerror" in line]
    assert (row.count("|") - row.count("\\|"), row.count("<") - row.count("\\<")) == (6, 0)


def test_a_gain_on_wide_objects_shows_there_and_nowhere_else():
    boxes = np.array([[0, 0, 150, 70], [0, 0, 10, 30]] * 10, np.float32)  # large and wide; small and tall
    images, kinds = np.arange(20), np.arange(20) % 2

    def run(found):
        # Detections of the wide objects are nearly square, yet count with the objects that they match.
        own = np.where(kinds[:, None] == 0, [0, 0, 100, 70], boxes).astype(np.float32)[found]
        correct = np.ones((found.sum(), 10), bool)
        return Matches(np.ones((20, 2)), images[found], kinds[found], own, correct, images, kinds, boxes)

    groups = break_down([run(images >= 0)] * 2, [run((kinds == 1) | (images < 10))] * 2, ["a", "b"], "map50_95")
    gains = {group.name.split()[0]: round(group.difference.mean, 2) for group in groups}
    assert gains == {"a": 0.5, "b": 0, "large": 0.5, "small": 0, "wide": 0.5, "tall": 0}
