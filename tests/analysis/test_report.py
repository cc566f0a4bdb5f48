import os
import re
import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

from benchmarks.support.simulation import make_sweep, ratios, split_facts, with_halved_val
from orchestrator.outputs.publish import analyse
from orchestrator.state import SweepState
from results.report.methods import methods
from results.report.model_card import model_card
from results.report.tables import cost_table
from results.store.ledger import Ledger
from results.store.records import Cost, Failure
from results.sweep import StartingModel
from search_spaces.candidates import BASELINE, Untrained
from tests.analysis.sweeps import (
    DIVERGED,
    FAILED,
    SPACES,
    finish_in_store,
    gaining,
    run_and_show,
    run_and_summarize,
    show,
    terminal_text,
    with_data,
)
from tests.support import need

HOSTILE = "<img src=x onerror=alert(1)> $\\frac{1}{$ 50% a_b & [c] | #d ~^"
CONTROLS = "bell\x07 nul\x00 esc\x1b[2J c1\x9b\ufffe line\nbreak"
GAIN = gaining(0.05)
COMMON = {"differences", "curves", "cost", "methods", "repeat"}
RACED = COMMON | {"confirmation", "dropped"}
CASES = {
    "grid": (make_sweep(ratios(4), grid=True), COMMON | {"test", "axes"}),
    "race": (with_halved_val(make_sweep(ratios(4), test_images=0)), RACED | {"groups"}),
    "search": (make_sweep(SPACES["frequencies"]), RACED | {"frequencies", "search"}),
    "unfinished": (make_sweep(ratios(4)), {"differences", "dropped", "methods", "repeat"}),
}


def cost_of(network, interval=(1.45, 1.55)):
    times = {"milliseconds": 3, "baseline_milliseconds": 2, "slowdown_interval": interval}
    return Cost(network=network, gflops=2, baseline_gflops=1, device="a CPU", **times)


def hostile_report(folder, case):
    """A report in which every text of the user's is full of markup and control characters."""
    sweep, _ = CASES[case]
    splits = {name: split_facts(name, getattr(sweep.data, name).images, 2) for name in ("train", "val", "test")}
    sweep = with_data(sweep, classes=(HOSTILE, CONTROLS), notes=(HOSTILE, CONTROLS), **splits)
    texts = {"name": HOSTILE, "command": HOSTILE, "recipe": sweep.recipe | {"model": HOSTILE}}
    texts["space"] = sweep.space.model_copy(update={"description": HOSTILE + CONTROLS})
    texts["start"] = StartingModel(name=f"my_model&{CONTROLS}.pt", architecture={}, knows_names=True)
    sweep = sweep.model_copy(update=texts)
    if sweep.val_half:
        sweep = with_halved_val(sweep)
    ledger = Ledger.open(str(folder / "store"))
    if case == "unfinished":
        state = SweepState.to_continue(ledger, sweep)
        state.add_failure("a" * 12, Failure(**state.plan.todo[1].id._asdict(), cause=HOSTILE, log=HOSTILE))
    else:
        state = finish_in_store(sweep, ledger, GAIN)
        for network in state.plan.candidates:
            ledger.save_cost("study", cost_of(network))
    return show(state, folder / "out")


@pytest.fixture(scope="module")
def browser():
    need(shutil.which("chromium"), "needs `chromium` on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0)


@pytest.mark.parametrize("case", CASES)
def test_the_page_opens_offline_with_the_sections_that_apply(browser, tmp_path, case):
    shown, out = hostile_report(tmp_path, case), tmp_path / "out"
    page, events = browser.new_page(viewport={"width": 375, "height": 800}), []
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(error))
    page.on("request", lambda request: events.append(request.url))
    page.goto((out / "report.html").as_uri())
    assert events == [page.url]
    assert page.inner_text("h1").startswith(shown.verdict.sentence.partition(" Your starting model")[0])
    assert set(page.eval_on_selector_all("section", "all => all.map(section => section.id)")) == CASES[case][1]
    assert page.inner_text("#repeat pre") == HOSTILE
    widths = page.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)")
    assert all(widths)
    assert len(widths) == len(list(out.glob("figures/*.svg"))) == len(list(out.glob("figures/*.pdf")))
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_names_stay_text_in_every_format(tmp_path):
    need(shutil.which("pdflatex"), "needs `pdflatex` on PATH")
    shown, out = hostile_report(tmp_path, "race"), tmp_path / "out"
    for text in (shown.terminal, *map(shown.text, ("report.html", "tables.md", "tables.tex"))):
        assert "bell" in text
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe]", text)
    assert shown.json["data"]["classes"] == [HOSTILE, CONTROLS]
    figures = {path.stem: "".join(ElementTree.parse(path).getroot().itertext()) for path in out.glob("figures/*.svg")}
    assert "bell" in figures["groups"]
    assert HOSTILE[:30] in figures["groups"]

    (out / "paper.tex").write_text(r"\documentclass{article}\begin{document}\input{tables}\end{document}")
    result = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper"], cwd=out, capture_output=True, stdin=subprocess.DEVNULL
    )
    assert result.returncode == 0, result.stdout[-1500:]
    [row] = [line for line in shown.text("tables.md").splitlines() if "onerror" in line]
    assert (row.count("|") - row.count("\\|"), row.count("<") - row.count("\\<")) == (6, 0)


@pytest.mark.parametrize("interval", [None, (0.6, 0.95)])
def test_a_time_without_a_narrow_interval_is_not_shown(tmp_path, interval):
    candidate = run_and_summarize(make_sweep(ratios(1)), tmp_path, GAIN).candidates[1]
    assert cost_table([(candidate, cost_of("n"))]).rows[0][3:] == ["3.00", "2.00", "+45.0 to +55.0"]
    assert cost_table([(candidate, cost_of("n", interval))]).rows[0][3:] == ["–"] * 3


# The user's starting model


def from_start(sweep, knows_names=True):
    return sweep.model_copy(update={"start": StartingModel(name="best.pt", architecture={}, knows_names=knows_names)})


def start_gets(**scores):
    return lambda run, images: scores[images] if isinstance(run.candidate, Untrained) else GAIN(run, images)


@pytest.mark.parametrize("grid", [False, True])
def test_the_starting_model_is_a_row_everywhere(tmp_path, grid):
    sweep = from_start(make_sweep(ratios(2), grid=grid))
    shown = run_and_show(sweep, tmp_path, start_gets(val=0.6123, test=0.5987))
    assert (shown.json["start"]["map50"], shown.json["start"]["map50_95"]) == (0.6123, 0.6123)
    for text in (shown.terminal, *map(shown.text, ("report.html", "tables.md", "tables.tex"))):
        rows = [line for line in text.splitlines() if "start (best.pt)" in line]
        assert any("61.23" in row for row in rows)
        assert any("59.87" in row for row in rows)
    assert "start (best.pt)" in shown.text("figures/curves.svg")
    assert f"best.pt scores {'61.23 on val' if grid else '59.87 on the test split'}" in shown.verdict.sentence
    assert shown.verdict.advice.startswith("Keep your starting model.")
    assert shown.summary.runs.total == len(shown.state.plan.runs()) == shown.text("runs.csv").count("\n") - 1

    for run in (shown.state.plan.runs()[-1], shown.state.plan.start):
        record = shown.state.evidence.runs[run.id]
        card = model_card("m.pt", sweep, shown.verdict, shown.summary.start, run.candidate, record, [record])
        rows = card.partition("| Classes")[0]
        assert "best.pt" in rows
        assert "61.23" in rows


def test_a_starting_model_that_is_beaten_gets_a_note_and_is_no_spare_run(tmp_path):
    state = finish_in_store(
        from_start(make_sweep(ratios(1))), Ledger.open(str(tmp_path)), start_gets(val=0.3, test=0.2)
    )
    state.trained.update(state.evidence.runs)
    summary = analyse(state).summary
    assert "best.pt" not in summary.verdict.sentence
    assert "Your starting model best.pt scores 20.00 on the test split, without any training." in summary.verdict.notes
    assert (summary.runs.trained, summary.runs.spare) == (10, 0)


def test_the_starting_model_is_shown_without_a_verdict_too(tmp_path):
    def scoring(run, images):
        return 0.6 if isinstance(run.candidate, Untrained) else DIVERGED

    summary = run_and_summarize(from_start(make_sweep(ratios(1))), tmp_path, scoring)
    assert "best.pt scores 60.00 on val" in terminal_text(summary)


def test_weights_for_as_many_other_classes_are_no_starting_model(tmp_path):
    sweep = from_start(make_sweep(ratios(1)), knows_names=False)
    assert run_and_summarize(sweep, tmp_path, start_gets(val=0.001, test=0.001)).start is None


# The Methods paragraph


def methods_of(sweep, folder, scoring=GAIN):
    state = finish_in_store(sweep, Ledger.open(str(folder)), scoring)
    return methods(sweep, state.plan, analyse(state).summary)


def fails_in_confirmation(run, images):
    return FAILED if run.seed == 1002 and run.candidate != BASELINE else GAIN(run, images)


def diverges_in_confirmation(run, images):
    return DIVERGED if run.seed == 1002 and run.candidate == BASELINE else GAIN(run, images)


@pytest.mark.parametrize(
    ("sweep", "scoring", "said", "not_said"),
    [
        (make_sweep(ratios(4)), GAIN, ["screened on 100", "5 fresh seeds (1000 to 1004)", "100 test"], ["Bonferroni"]),
        (make_sweep(ratios(1)), GAIN, ["5 fresh seeds"], ["screened", "finalist"]),
        (make_sweep(ratios(4), seeds=1), GAIN, ["No candidate was confirmed"], ["fresh", "interval", "leaders"]),
        (CASES["grid"][0], GAIN, ["same 5 seeds", "100 test images", "for 4 candidates"], ["screened", "fresh"]),
        (CASES["race"][0], GAIN, ["screened on 50", "50 validation images that were held out"], ["test images"]),
        (make_sweep(SPACES["optuna"]), GAIN, ["14 candidates", "TPE"], []),
        (make_sweep(ratios(3) | {"search": SPACES["optuna"]["search"]}), GAIN, ["3 candidates"], ["TPE"]),
        (make_sweep(ratios(4)), fails_in_confirmation, ["No candidate was confirmed", "failed to train"], ["fresh"]),
        (make_sweep(ratios(4)), diverges_in_confirmation, ["such a run: baseline"], ["interval"]),
    ],
)
def test_the_methods_say_what_happened_and_nothing_else(tmp_path, sweep, scoring, said, not_said):
    text = methods_of(sweep, tmp_path, scoring)
    always = ["Squeeze and Excitation", "the stage p3", "identity start", "from scratch"]
    assert [phrase for phrase in said + always if phrase not in text] == []
    assert [phrase for phrase in not_said if phrase in text] == []


def test_the_methods_name_the_weights_and_only_the_settings_that_were_changed(tmp_path):
    sweep = make_sweep({"axes": {"variant": ["ca"], "stages": [["p3", "p4"]], "init": ["paper"]}})
    sweep = sweep.model_copy(update={"recipe": sweep.recipe | {"model": "yolo11n.pt", "mosaic": 0.5}})
    text = methods_of(sweep, tmp_path)
    assert "from the weights yolo11n.pt" in text
    assert "defaults of Ultralytics 8, except mosaic=0.5." in text
    assert "the stages p3+p4. The modules used the published start" in text


def test_the_methods_of_an_unfinished_sweep_claim_no_design(tmp_path):
    state = finish_in_store(make_sweep(ratios(4)), Ledger.open(str(tmp_path)), GAIN)
    text = methods(state.sweep, replace(state.plan, stage="confirmation"), analyse(state).summary)
    assert "not finished" in text
    assert "fresh" not in text
