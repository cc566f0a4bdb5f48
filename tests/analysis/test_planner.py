import json
import random
from dataclasses import replace

import numpy as np
import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import verdicts
from benchmarks.support.simulation import HOST, Noise, World, make_sweep, planner_for, ratios, simulate
from orchestrator.planning.planner import Planner
from results.analysis.summary import run_rows, summarize
from results.analysis.verdict import judge
from results.report.terminal import findings
from results.store.records import RunId, RunRecord
from results.sweep import FIRST_CONFIRMATION_SEED, Evidence
from search_spaces.candidates import BASELINE, expand
from search_spaces.errors import InputError
from search_spaces.frequencies import TABLES
from search_spaces.space import Axes
from search_spaces.text import parse_yaml

FCA = {"variant": "fca", "stages": [["p3"]], "k": [1, 2, 4]}
SPACES = {
    "race": ratios(12),
    "optuna": ratios(40) | {"search": {"method": "optuna", "trials": 14}},
    "frequencies": {"axes": FCA, "search": {"method": "frequencies", "trials": 12}},
    "two_step": {"axes": FCA, "search": "two_step"},
}


def record_of(run, salt=0):
    score = random.Random(f"{run}{salt}").gauss(0.4, 0.01)
    return RunRecord(**run._asdict(), map50=score, map50_95=score, seconds=60, picked=TABLES["bot"][:4])


def drive(sweep, order, salt=0, extras=False, given_up=frozenset()):
    """Finish runs a few at a time in a random order, with a new planner now and then, as after a restart."""
    runs, planner = {}, Planner(sweep)
    evidence = Evidence(runs, runs, given_up)
    while (plan := planner.plan(evidence)).stage != "finished":
        assert len(plan.tasks()) <= plan.total
        offered = plan.todo + plan.spare
        for task in order.sample(offered, order.randint(1, len(offered))):
            for seed in [task.seed, *range(8)] if extras else [task.seed]:
                runs[task.run._replace(seed=seed)] = record_of(task.run._replace(seed=seed), salt)
        planner = Planner(sweep) if order.random() < 0.2 else planner
    return plan, evidence


@pytest.mark.parametrize("name", SPACES)
@settings(max_examples=5)
@given(salt=st.integers(0, 100), seeds=st.sampled_from([2, 5, 7]))
def test_decisions_depend_on_neither_order_nor_extra_runs_nor_restarts(name, salt, seeds):
    sweep = make_sweep(SPACES[name], seeds=seeds)
    first, _ = drive(sweep, random.Random(1), salt)
    second, _ = drive(sweep, random.Random(2), salt, extras=True)
    assert (first.finalist, first.screened, first.proposals) == (second.finalist, second.screened, second.proposals)
    assert max(first.screened.values()) <= FIRST_CONFIRMATION_SEED <= min(task.seed for task in first.confirmation)
    assert [task for task in first.tasks() if task.test] == first.confirmation


@pytest.mark.parametrize("name", SPACES)
@settings(max_examples=8)
@given(limit=st.integers(1, 90))
def test_max_runs_is_kept_with_room_for_confirmation(name, limit):
    try:
        plan, evidence = drive(make_sweep(SPACES[name], max_runs=limit), random.Random(0))
    except InputError as error:
        assert int(str(error).split("at least ")[1].split()[0]) > limit
    else:
        assert len(evidence.runs) <= limit
        assert len(plan.confirmation) == 10


def test_max_hours_shortens_the_race_and_keeps_the_confirmation():
    free, _ = drive(make_sweep(ratios(24)), random.Random(0))
    plan, evidence = drive(make_sweep(ratios(24), max_hours=0.4, slots=2), random.Random(0))
    assert len(plan.confirmation) == 10
    assert 35 < len(evidence.runs) <= 0.4 * 2 * 60 < free.total


def test_idle_workers_get_the_baseline_and_the_leaders_next_seed():
    planner = Planner(make_sweep(ratios(8)))
    runs = {run: record_of(run) for run in (RunId(each.network, 0) for each in (BASELINE, *planner.listed[1:]))}
    plan = planner.plan(Evidence(runs))
    assert [task.candidate for task in plan.todo[: plan.blocking]] == planner.listed[:1]
    assert {task.candidate.name for task in plan.todo[plan.blocking :]} == {"baseline"}
    leader = max(planner.listed[1:], key=lambda each: runs[each.network, 0].map50_95)
    assert plan.spare[0].run == (leader.network, 1)


def test_a_failed_candidate_is_left_out_and_never_averaged():
    sweep = make_sweep(ratios(3), grid=True, seeds=3)
    broken = Planner(sweep).listed[0].network
    _, evidence = drive(sweep, random.Random(0), given_up={broken})
    evidence.runs.update(
        {RunId(broken, seed): record_of(RunId(broken, seed)).model_copy(update={"map50_95": 0.9}) for seed in (0, 1)}
    )
    plan = Planner(sweep).plan(evidence)
    verdict = judge(sweep, plan, evidence, lambda _: 1)
    row = summarize(sweep, plan, evidence, verdict, [], set()).candidates[1]
    assert (row.status, row.n, row.mean, row.sd, row.map50_95.difference) == ("failed", 2, None, None, None)
    assert verdict.candidate != row.name
    assert "Candidates that failed are not covered." in verdict.notes


def verdict_for(scores, test_images=100, **rules):
    """`scores` gives a record's fields from whether it is the candidate's, and the seed."""
    sweep = make_sweep(ratios(1), test_images=test_images, **rules)
    planner = Planner(sweep)
    tasks = planner.plan(Evidence()).todo
    runs = {t.run: RunRecord(**t.run._asdict(), **scores(t.candidate is not BASELINE, t.seed % 1000)) for t in tasks}
    evidence = Evidence(runs, runs if test_images else {})
    return judge(sweep, planner.plan(evidence), evidence, lambda _: 1)


def test_the_verdict_says_what_it_rests_on():
    def gains(ours, seed):
        return {"map50_95": 0.3 + ours * (0.02 + 0.001 * seed), "map50": 0.6 - 0.01 * ours}

    verdict = verdict_for(gains)
    assert verdict.sentence == (
        "se (identity start) is better than the baseline: +2.20 mAP50-95 points, "
        "95% interval +2.00 to +2.40, over 5 fresh seeds on the test split."
    )
    assert any("opposite directions" in note for note in verdict.notes)
    assert "as there is no test split" in verdict_for(gains, test_images=0).sentence
    assert verdict_for(gains, metric="map50").outcome == "worse"
    assert verdict_for(gains, min_gain=3).outcome == "no useful gain"
    assert (verdict_for(gains, seeds=1).outcome, verdict_for(gains, seeds=1).interval) == (None, None)
    assert any("near zero" in note for note in verdict_for(lambda *_: {"map50_95": 0.001}).notes)
    assert any("saturated" in note for note in verdict_for(lambda *_: {"map50_95": 0.99}).notes)
    noisy = verdict_for(lambda ours, seed: {"map50_95": 0.3 + ours * 0.01 * (seed - 1)})
    assert noisy.sentence.endswith(f"about {noisy.seeds_to_settle} seeds would settle it.")


def test_a_diverged_run_counts_against_its_candidate():
    verdict = verdict_for(
        lambda ours, seed: {"status": "diverged"} if ours and not seed else {"map50_95": 0.3 + 0.02 * ours}
    )
    assert verdict.difference == pytest.approx((4 * 0.02 - 0.3) / 5)
    assert "1 of the runs of se diverged, and count as 0." in verdict.notes


def test_a_gain_on_one_image_is_said_to_hold_only_for_these_images():
    from results.analysis.matches import Matches

    def load(name):
        images, box = np.arange(100), np.zeros((100, 4))
        correct = np.repeat((images < (52 if name == "ours" else 50))[:, None], 10, 1)
        return Matches(box, images, 0 * images, box, correct, images, 0 * images, box)

    sweep = make_sweep(ratios(1))
    runs = {}
    for task in Planner(sweep).plan(Evidence()).todo:
        ours = task.candidate is not BASELINE
        runs[task.run] = RunRecord(
            **task.run._asdict(), map50_95=0.5 + 0.02 * ours, matches="ours" if ours else "theirs"
        )
    evidence = Evidence(runs, runs)
    verdict = judge(sweep, Planner(sweep).plan(evidence), evidence, lambda _: 1, load)
    assert verdict.sentence.endswith("but the gain is shown only for these images.")


def test_test_scores_stay_unseen_until_the_verdict():
    sweep = make_sweep(ratios(2))
    plan, evidence = drive(sweep, random.Random(0))
    assert sum(row.test_map50 is not None for row in run_rows(sweep, plan, evidence, [])) == 10
    partial = replace(evidence, tests={task.run: evidence.tests[task.run] for task in plan.confirmation[1:]})
    assert all(row.test_map50 is None for row in run_rows(sweep, Planner(sweep).plan(partial), partial, []))


def test_axis_effects_and_additivity_recover_what_was_planted():
    sweep = make_sweep({"axes": {"variant": ["ca", "ca_x", "ca_y"], "reduction": [8, 16]}}, grid=True, seeds=20)
    planner, worth = Planner(sweep), {"ca": 9, "ca_x": 3, "ca_y": 1}
    gains = {each.network: worth[each.settings[0]["variant"]] for each in planner.listed}
    world = World(np.random.default_rng(0), gains.__getitem__)
    plan, verdict = simulate(planner, world)
    summary = summarize(sweep, plan, Evidence(world), verdict, [], set())
    variant, reduction = summary.axes
    assert (variant.best, variant.worst) == ("ca", "ca_y")
    assert variant.gap.interval[0] < 0.08 < variant.gap.interval[1]
    assert reduction.gap.interval[0] < 0
    assert [each.excess.mean for each in summary.additivity] == pytest.approx([0.05, 0.05], abs=0.012)
    assert sum("do not add up" in line for line in findings(summary)) == 2


def test_the_frequency_search_starts_from_the_known_sets_and_its_result_can_be_pasted(tmp_path):
    sweep = make_sweep(SPACES["frequencies"])
    plan, evidence = drive(sweep, random.Random(0))
    starts = [each.candidate.settings[0]["frequencies"] for each in plan.proposals[:4]]
    assert starts == [((0, 0),), TABLES["low"][:4], TABLES["top"][:4], TABLES["bot"][:4]]
    assert len({each.candidate.network for each in plan.proposals}) == 12

    summary = summarize(sweep, plan, evidence, judge(sweep, plan, evidence, lambda _: 1), [], set())
    pasted = parse_yaml(findings(summary)[-1].partition(":  ")[2], "")
    assert expand(Axes.parse(FCA | pasted, ""), HOST)[0].network == plan.finalist.network

    path = tmp_path / "50% off? no" / "optuna.db"
    path.parent.mkdir()
    Planner(sweep).search.proposer.write(plan.proposals, "study", path)
    study = optuna.load_study(study_name="study", storage=f"sqlite:///{path.rename(tmp_path / 'optuna.db')}")
    assert [trial.value for trial in study.trials] == [each.value for each in plan.proposals]
    assert json.dumps(study.trials[1].params) == json.dumps(
        {"k": 4} | {f"group_{i}": f"{u},{v}" for i, (u, v) in enumerate(starts[1])}
    )


def test_two_step_joins_the_best_single_frequencies():
    plan, evidence = drive(make_sweep(SPACES["two_step"]), random.Random(0))
    pairs = {each.name: each.settings[0]["frequencies"] for each in list(plan.candidates.values())[1:]}
    singles = [each for each in plan.candidates.values() if len(pairs.get(each.name, ())) == 1]
    singles.sort(key=lambda each: -evidence.runs[each.network, 0].map50_95)
    assert len(singles) == 49
    assert pairs["fca-k4-best"] == tuple(pairs[each.name][0] for each in singles[:4])


@pytest.mark.parametrize(
    ("count", "seeds", "mode", "noise"),
    [
        (24, (3,), "race", Noise(3, 0)),
        (4, (5,), "race", Noise(1, 0.5)),
        (24, (3,), "grid", Noise(3, 0.5)),
        (4, (5,), "search", Noise()),
        (4, verdicts.TOP_UPS, "race", Noise()),
        (4, verdicts.TOP_UPS, "grid", Noise(3, 0)),
    ],
    ids=str,
)
def test_useless_candidates_are_rarely_called_better(count, seeds, mode, noise):
    alarms, coverage = verdicts.false_alarms(2000 if len(seeds) == 1 else 600, count, seeds, mode, noise)
    assert alarms <= 0.05
    assert 0.93 <= coverage <= (1 if mode == "grid" else 0.97)


def test_a_real_gain_is_found():
    assert verdicts.power(400) >= 0.85


@pytest.mark.parametrize("spread", [0.5, 1, 2])
def test_the_race_picks_as_well_as_the_grid_in_half_the_runs(spread):
    choice = verdicts.choice(1000, spread)
    assert choice.race_shortfall <= choice.grid_shortfall
    assert choice.screening_runs <= planner_for(24, 5, "grid").plan(Evidence()).total / 2


def test_the_search_beats_random_proposals():
    assert np.mean(verdicts.planted_search(60, "ours")) > np.mean(verdicts.planted_search(60, "random"))
