"""No claim without evidence: in the sentence, and in everything else that a sweep shows."""

import re
from dataclasses import asdict

import numpy as np
import pytest
import scipy.stats

from benchmarks.support.simulation import make_sweep, ratios, split_facts, with_halved_val
from orchestrator.outputs.publish import analyse
from orchestrator.planning.planner import Planner
from orchestrator.state import SweepState
from results.analysis.matches import Matches
from results.plan import Evidence
from results.report.verdict_text import warnings_before_training
from results.store.ledger import Ledger
from results.store.records import RunRecord, Score, Setup
from search_spaces.candidates import BASELINE
from tests.analysis.sweeps import (
    DIVERGED,
    FAILED,
    SPACES,
    finish_in_store,
    gaining,
    noisy,
    run_and_show,
    run_and_summarize,
    terminal_text,
    with_data,
)

SIGNED_NUMBER = re.compile(r"(?<![\w.])[+-]\d+\.\d\d")
GAIN = gaining(0.05)


def differences_in(content):
    """Every difference, interval or p-value anywhere in a summary."""
    if isinstance(content, list | tuple):
        return [found for item in content for found in differences_in(item)]
    if not isinstance(content, dict):
        return []
    keys = ("difference", "interval", "p", "gap", "excess", "detectable_gain", "interval_with_images", "on_test")
    return [content[key] for key in keys if content.get(key) is not None] + differences_in(list(content.values()))


def baseline_gets(value, seeds):
    """On these seeds of every block. All other runs are sound, and the candidates gain."""
    return lambda run, images: value if run.candidate == BASELINE and run.seed % 1000 in seeds else GAIN(run, images)


def candidates_get(value, seeds):
    return lambda run, images: value if run.candidate != BASELINE and run.seed % 1000 in seeds else GAIN(run, images)


def six_classes(sweep, **objects):
    """`objects` gives the counts by class of splits that do not have every class."""
    splits = {name: split_facts(name, 100, 6) for name in ("train", "val", "test")}
    splits |= {name: splits[name].model_copy(update={"objects": counts}) for name, counts in objects.items()}
    return with_data(sweep, classes=tuple("abcdef"), **splits)


RACE, GRID, LONE = make_sweep(ratios(3)), make_sweep(ratios(3), grid=True), make_sweep(ratios(1))
SEARCH = make_sweep(SPACES["frequencies"])
OLD_SGD = {"revision": 1, "setup": Setup(precision="fp16", threads=1), "recipe": GRID.recipe | {"optimizer": "SGD"}}
BACKGROUND = split_facts("test", 100).model_copy(update={"labelled_images": 3})
KNOWN_BEFORE_TRAINING = {
    "one seed, race": (make_sweep(ratios(3), seeds=1), "One seed"),
    "one seed, search": (make_sweep(SPACES["frequencies"], seeds=1), "One seed"),
    "one test image": (make_sweep(ratios(3), test_images=1), "the test split has 1 image with objects"),
    "mostly background": (with_data(LONE, test=BACKGROUND), "has 3 images with objects"),
    "a small val, grid": (with_data(GRID, val=split_facts("val", 19)), "val has 19 images"),
    "a small half": (
        with_halved_val(with_data(make_sweep(ratios(2), test_images=0), val=split_facts("val", 30))),
        "the held-out half of val has 15 images",
    ),
    "missing classes": (six_classes(RACE, test=(9, 0, 0, 0, 0, 0)), "lacks 5 of the 6 (b, c, d, e and f)"),
    "val repeats train": (with_data(GRID, val_repeats_train=True), "val repeats train"),
    "old SGD in float16": (GRID.model_copy(update=OLD_SGD), "trained these runs wrongly"),
}
SEEN_IN_TRAINING = {
    "baseline diverges 4 times": (RACE, baseline_gets(DIVERGED, range(4)), "the baseline on 4 of 5 seeds"),
    "baseline diverges always": (GRID, baseline_gets(DIVERGED, range(5)), "the baseline on 5 of 5 seeds"),
    "baseline diverges once": (LONE, baseline_gets(DIVERGED, [2]), "the baseline on 1 of 5 seeds"),
    "candidate diverges once": (LONE, candidates_get(DIVERGED, [0]), "se on 1 of 5 seeds"),
    "all diverge": (SEARCH, lambda *_: DIVERGED, "diverged"),
    "all score 0": (SEARCH, lambda *_: 0.0, "learnt nothing on 5 of 5 seeds"),
    "all score nearly 0": (GRID, lambda run, images: noisy(run.id, images) / 100, "learnt nothing"),
    "baseline collapses": (RACE, baseline_gets(0.002, range(4)), "learnt nothing on 4 of 5 seeds"),
    "baseline fails": (LONE, baseline_gets(FAILED, [3]), "have failed"),
    "all candidates fail": (RACE, candidates_get(FAILED, [0]), "have failed"),
}
NO_VERDICT = SEEN_IN_TRAINING | {case: (sweep, GAIN, why) for case, (sweep, why) in KNOWN_BEFORE_TRAINING.items()}


@pytest.mark.parametrize("case", NO_VERDICT)
def test_without_evidence_nothing_states_an_effect_and_the_sentence_says_why(tmp_path, case):
    sweep, scoring, reason = NO_VERDICT[case]
    shown = run_and_show(sweep, tmp_path, scoring)
    assert shown.json["verdict"]["outcome"] is None
    assert shown.verdict.sentence.startswith("No verdict. ")
    assert reason in shown.verdict.sentence
    assert differences_in(shown.json) == []
    page = re.sub(r'base64,[^"]*', "", shown.text("report.html"))
    for text in (shown.terminal, page, shown.text("tables.md")):
        assert not SIGNED_NUMBER.search(text)
        assert "frequencies: [" not in text
        assert "paired t interval" not in text
    assert {name for name in shown.files if name.endswith(".svg")} <= {"figures/curves.svg", "figures/search.svg"}


def test_those_checks_do_find_the_effects_of_a_sound_sweep(tmp_path):
    shown = run_and_show(SEARCH, tmp_path, GAIN)
    assert differences_in(shown.json)
    assert SIGNED_NUMBER.search(shown.terminal)
    assert "To use the finalist's frequencies in a space, write:  frequencies: [" in shown.terminal
    assert "paired t interval" in shown.text("report.html")
    assert {"figures/differences.svg", "figures/frequencies.svg"} < shown.files.keys()


@pytest.mark.parametrize("case", KNOWN_BEFORE_TRAINING)
def test_what_rules_out_a_verdict_is_said_before_training(case):
    sweep, reason = KNOWN_BEFORE_TRAINING[case]
    [warning] = warnings_before_training(sweep)
    assert "no verdict" in warning
    assert reason in warning


def test_a_sound_sweep_has_no_warning():
    assert warnings_before_training(RACE) == warnings_before_training(GRID) == []


@pytest.mark.parametrize("case", ["a small val, grid", "old SGD in float16"])
def test_an_unfinished_sweep_states_no_effect_that_the_finished_one_would_withhold(tmp_path, case):
    sweep, ledger = KNOWN_BEFORE_TRAINING[case][0], Ledger.open(str(tmp_path))
    last = finish_in_store(sweep, ledger, GAIN).plan.runs()[-1]
    ledger.store.delete(f"runs/study/{last.id.key('study')}.json")
    summary = analyse(SweepState.as_stored(ledger, sweep)).summary
    assert summary.verdict.obstacle == "unfinished"
    assert differences_in(asdict(summary)) == []


def test_a_diverged_run_is_not_shown_as_a_score_of_zero(tmp_path):
    summary = run_and_summarize(LONE, tmp_path, baseline_gets(DIVERGED, [0, 1]))
    assert (summary.confirmation[0].spread, summary.candidates[0].mean) == (None, None)
    assert re.search(r"baseline +diverged diverged \d\d\.\d\d", terminal_text(summary))
    assert " 0.00" not in terminal_text(summary)


def test_a_candidate_that_diverges_is_named_and_the_others_get_their_verdict(tmp_path):
    def scoring(run, images):
        return DIVERGED if (run.candidate.name, run.seed) == ("se-r1", 0) else GAIN(run, images)

    for sweep, seeds in ((GRID, "1 of 5 seeds"), (RACE, "1 of 1 seed")):
        summary = run_and_summarize(sweep, tmp_path / str(sweep.rules.grid), scoring)
        assert summary.verdict.outcome == "better"
        assert summary.verdict.candidate != "se-r1"
        assert any(f"diverged for se-r1 on {seeds}" in note for note in summary.verdict.notes)
        assert (summary.candidates[1].mean, summary.candidates[1].map50_95.difference) == (None, None)


def test_a_baseline_that_diverged_only_in_screening_gives_no_screening_differences(tmp_path):
    def scoring(run, images):
        return DIVERGED if (run.candidate, run.seed) == (BASELINE, 4) else GAIN(run, images)

    summary = run_and_summarize(RACE, tmp_path, scoring)
    assert summary.verdict.outcome == "better"
    assert any("diverged for the baseline on 1 of 5 seeds" in note for note in summary.verdict.notes)
    assert differences_in([asdict(candidate) for candidate in summary.candidates]) == []


def test_the_verdict_says_what_it_rests_on(tmp_path):
    def verdict_for(scoring, **rules):
        folder = tmp_path / str(len(list(tmp_path.iterdir())))
        return run_and_summarize(make_sweep(ratios(1), **rules), folder, scoring).verdict

    def gains(run, images):
        return 0.3 if run.candidate == BASELINE else 0.32 + 0.001 * (run.seed - 1000)

    assert verdict_for(gains).sentence == (
        "se (identity start) is better than the baseline. The difference is +2.20 mAP50-95 points "
        "(95% interval +2.00 to +2.40), over 5 fresh seeds on the test split."
    )
    assert "on val, because there is no test split" in verdict_for(gains, test_images=0).sentence
    assert verdict_for(gains, min_gain=3).outcome == "no useful gain"
    assert verdict_for(gaining(-0.05)).outcome == "worse"
    assert any("near zero" in note for note in verdict_for(lambda *_: 0.015).notes)
    assert any("saturated" in note for note in verdict_for(lambda *_: 0.99).notes)
    assert any("exactly the baseline's score" in note for note in verdict_for(lambda *_: 0.5).notes)
    assert "se learnt nothing on 5 of 5 seeds." in verdict_for(candidates_get(0.0, range(5))).notes
    unsure = verdict_for(lambda run, _: 0.3 if run.candidate == BASELINE else 0.3 + 0.01 * (run.seed - 1001))
    assert unsure.sentence.endswith(f"About {unsure.seeds_to_settle} seeds would settle it.")
    assert unsure.advice.endswith(f"--seeds {unsure.seeds_to_settle}.")


def verdict_from_records(folder, sweep, fields):
    """`fields` gives the fields of a run's scores, from the store and whether the run is the candidate's."""
    ledger = Ledger.open(str(folder))
    for run in Planner(sweep).plan(Evidence()).runs():
        score = Score(**run.id._asdict(), **fields(ledger, run.candidate != BASELINE))
        ledger.add_run("study", RunRecord(**dict(score)))
        ledger.save_test("study", "test", score)
    return analyse(SweepState.as_stored(ledger, sweep)).summary.verdict


def test_the_chosen_metric_decides_and_a_disagreement_is_noted(tmp_path):
    def fields(ledger, is_ours):
        return {"map50_95": 0.32, "map50": 0.59} if is_ours else {"map50_95": 0.3, "map50": 0.6}

    assert verdict_from_records(tmp_path, LONE, fields).outcome == "better"
    verdict = verdict_from_records(tmp_path, make_sweep(ratios(1), metric="map50"), fields)
    assert verdict.outcome == "worse"
    assert any("opposite directions" in note for note in verdict.notes)


def gain_on_two_images(ledger, is_ours):
    images, box = np.arange(100), np.zeros((100, 4))
    correct = np.repeat((images < (52 if is_ours else 50))[:, None], 10, 1)
    matches = Matches(box, images, 0 * images, box, correct, images, 0 * images, box)
    return {"map50_95": 0.52 if is_ours else 0.5, "matches": ledger.add_blob("matches", matches.to_bytes())}


def test_a_gain_on_two_images_is_said_to_hold_only_for_these_images(tmp_path):
    verdict = verdict_from_records(tmp_path, LONE, gain_on_two_images)
    assert verdict.sentence.endswith("But the gain is shown only for these images.")
    assert "more images" in verdict.advice


def test_lost_detections_cost_only_what_needs_them(tmp_path):
    verdict_from_records(tmp_path, LONE, gain_on_two_images)
    next((tmp_path / "matches").iterdir()).unlink()
    verdict = analyse(SweepState.as_stored(Ledger.open(str(tmp_path)), LONE)).summary.verdict
    assert (verdict.outcome, verdict.interval_with_images) == ("better", None)
    assert "Repeat the sweep's command" in verdict.notes[-1]


def test_two_seeds_are_warned_of_and_print_no_impossible_number(tmp_path):
    sweep = make_sweep(ratios(3), seeds=2, grid=True)
    assert "Two seeds" in warnings_before_training(sweep)[0]
    summary = run_and_summarize(sweep, tmp_path, lambda run, images: noisy(run.id, images, sd=0.1))
    baseline = 100 * min(summary.candidates[0].mean, summary.candidates[0].test["map50"].spread.mean)
    changes = [float(number) for number in SIGNED_NUMBER.findall(terminal_text(summary))]
    assert min(changes) > -100
    assert max(changes) == pytest.approx(100 - baseline, abs=0.01)
    assert summary.verdict.detectable_gain is None


def test_one_seed_in_common_gives_no_axis_effect_and_no_difference(tmp_path):
    summary = run_and_summarize(make_sweep(ratios(4), seeds=3), tmp_path, lambda run, images: noisy(run.id, images))
    early_leavers = [candidate for candidate in summary.candidates if candidate.n == 1]
    assert early_leavers
    assert summary.axes == []
    assert differences_in([asdict(candidate) for candidate in early_leavers]) == []


def test_a_grid_scores_its_test_split_and_says_if_that_disagrees(tmp_path):
    def gains_on_val_only(run, images):
        return GAIN(run, images) if images == "val" else noisy(run.id, images)

    shown = run_and_show(GRID, tmp_path, gains_on_val_only)
    assert shown.verdict.sentence.endswith("But the test split does not confirm the gain.")
    runs = shown.state.plan.runs()
    ours, theirs = (
        [noisy(run.id, "test") for run in runs if run.candidate.name == name]
        for name in (shown.verdict.candidate, "baseline")
    )
    expected = scipy.stats.ttest_rel(ours, theirs).confidence_interval(1 - 0.05 / 3)
    assert shown.verdict.on_test.interval == pytest.approx(tuple(expected))
    assert all(str(noisy(run.id, "test")) in shown.text("runs.csv") for run in runs)
    assert "on the test split" in shown.text("tables.md")


@pytest.mark.parametrize(
    "sweep", [make_sweep(ratios(3), grid=True, test_images=1), six_classes(GRID, test=(9, 0, 0, 0, 0, 0))]
)
def test_a_grid_states_no_difference_on_a_test_split_that_cannot_bear_one(tmp_path, sweep):
    [warning] = warnings_before_training(sweep)
    summary = run_and_summarize(sweep, tmp_path, GAIN)
    assert warning.startswith("No differences are given on the test split.")
    assert warning in summary.verdict.notes
    assert (summary.verdict.outcome, summary.verdict.on_test) == ("better", None)
    assert [candidate.test["map50_95"].difference for candidate in summary.candidates] == [None] * 4
    assert all(candidate.test["map50_95"].spread for candidate in summary.candidates)


def test_a_race_states_no_difference_on_a_tiny_val(tmp_path):
    sweep = with_data(make_sweep(ratios(2)), val=split_facts("val", 2))
    assert warnings_before_training(sweep)[0].startswith("No differences are given on val.")
    summary = run_and_summarize(sweep, tmp_path, GAIN)
    assert summary.verdict.outcome == "better"
    assert differences_in([asdict(row) for row in (*summary.candidates, *summary.axes)]) == []


def test_a_few_missing_classes_are_named_before_and_after(tmp_path):
    sweep = six_classes(LONE, test=(9, 9, 9, 9, 0, 9))
    [warning] = warnings_before_training(sweep)
    assert warning.endswith("the test split lacks them: e.")
    assert warning in run_and_summarize(sweep, tmp_path, GAIN).verdict.notes


@pytest.mark.parametrize("grid", [False, True])
def test_a_later_verdict_is_stricter_in_the_tables_too_and_its_seeds_are_not_called_fresh(tmp_path, grid):
    for seeds in (3, 5, 5):  # repeating a command spends no look
        summary = run_and_summarize(make_sweep(ratios(1), seeds=seeds, grid=grid, test_images=0), tmp_path, GAIN)
    assert (summary.verdict.look, summary.verdict.level, summary.level) == (2, 0.975, 0.975)
    assert summary.candidates[1].map50_95.difference.interval == pytest.approx(summary.verdict.interval)
    assert "fresh" not in summary.verdict.sentence
    assert "(95%" not in terminal_text(summary)


@pytest.mark.parametrize(("gain", "offer"), [(-0.05, None), (0, "are not shown to help")])
def test_frequencies_are_not_recommended_without_a_gain(tmp_path, gain, offer):
    def scoring(run, images):
        return noisy(run.id, images) + (0 if run.candidate == BASELINE else gain)

    text = terminal_text(run_and_summarize(SEARCH, tmp_path, scoring))
    assert "To use the finalist's" not in text
    assert (offer in text) if offer else ("frequencies: [" not in text)


def test_an_old_sweep_that_chose_and_judged_on_val_says_so(tmp_path):
    sweep = make_sweep(ratios(3), test_images=0).model_copy(update={"revision": 1})
    assert any("also chose the finalist" in note for note in run_and_summarize(sweep, tmp_path, GAIN).verdict.notes)
