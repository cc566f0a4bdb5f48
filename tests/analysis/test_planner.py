import ast
import json
import random
import re
from dataclasses import replace

import numpy as np
import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.support.simulation import HOST, World, make_sweep, ratios, simulate, with_halved_val
from orchestrator.planning import race
from orchestrator.planning.planner import Planner
from results.analysis.run_table import run_rows
from results.analysis.summary import summarize
from results.analysis.verdict import judge
from results.plan import Evidence
from results.report.findings import findings
from results.report.verdict_text import in_words
from results.store.records import FIRST_CONFIRMATION_SEED, RunId
from search_spaces.candidates import BASELINE, expand
from search_spaces.errors import InputError
from search_spaces.frequencies import TABLES
from search_spaces.space import Axes
from search_spaces.text import parse_yaml
from tests.analysis.sweeps import FCA, SPACES, drive, record_of


def test_the_example_in_the_schedules_docstring_is_true():
    example = re.search(r"For 24 candidates and five seeds it is (\[.*\])", race.schedule.__doc__)
    assert race.schedule(24, 5) == ast.literal_eval(example[1])


@given(candidates=st.integers(2, 200), seeds=st.integers(2, 40))
def test_a_schedule_narrows_and_keeps_to_its_share_of_the_grid(candidates, seeds):
    rounds = race.schedule(candidates, seeds)
    assert rounds[-1].seeds <= 2 * seeds
    runs = candidates + race.cost(rounds, candidates, seeds_so_far=1)
    assert runs <= max(candidates * seeds / 2, candidates + 2 * (seeds - 1))
    places = [places for places, _ in rounds]
    assert places == sorted(places, reverse=True)
    assert 2 <= places[-1] <= places[0] <= candidates


@pytest.mark.parametrize("held_out", ["test", "val half"])
@pytest.mark.parametrize("name", SPACES)
def test_one_set_of_images_chooses_and_another_judges(name, held_out):
    sweep = make_sweep(SPACES[name]) if held_out == "test" else with_halved_val(make_sweep(SPACES[name], test_images=0))
    plan, evidence = drive(sweep, random.Random(0), extras=True)
    other_plan, _ = drive(sweep, random.Random(0), extras=True, held_out_salt=1)
    assert (plan.finalist, plan.screened, plan.proposals) == (
        other_plan.finalist,
        other_plan.screened,
        other_plan.proposals,
    )

    if held_out == "test":
        choosing, judging = evidence.runs, evidence.tests
    else:
        choosing = {run_id: halves.choosing for run_id, halves in evidence.halves.items()}
        judging = {run_id: halves.held_out for run_id, halves in evidence.halves.items()}
    last_round = max(seeds for network, seeds in plan.screened.items() if network != BASELINE.network)
    totals = {
        network: sum(choosing[network, seed].map50_95 for seed in range(seeds))
        for network, seeds in plan.screened.items()
        if seeds == last_round and network != BASELINE.network
    }
    assert plan.finalist.network == max(totals, key=totals.get)
    verdict = judge(sweep, plan, evidence)
    assert verdict.split == held_out
    assert verdict.candidate_scores == tuple(judging[plan.finalist.network, seed].map50_95 for seed in verdict.seeds)
    assert verdict.baseline_scores == tuple(judging[BASELINE.network, seed].map50_95 for seed in verdict.seeds)


@pytest.mark.parametrize("name", SPACES)
@settings(max_examples=5)
@given(salt=st.integers(0, 100), seeds=st.sampled_from([2, 5, 7]))
def test_decisions_depend_on_neither_order_nor_extra_runs_nor_restarts(name, salt, seeds):
    sweep = make_sweep(SPACES[name], seeds=seeds)
    first, _ = drive(sweep, random.Random(1), salt)
    second, _ = drive(sweep, random.Random(2), salt, extras=True)
    assert (first.finalist, first.screened, first.proposals) == (second.finalist, second.screened, second.proposals)
    assert max(first.screened.values()) <= FIRST_CONFIRMATION_SEED <= min(run.seed for run in first.confirmation)
    assert [run for run in first.runs() if run.test] == first.confirmation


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
    straggler, *finished = planner.design.listed
    runs = {run: record_of(run) for run in (RunId(candidate.network, 0) for candidate in (BASELINE, *finished))}
    plan = planner.plan(Evidence(runs))
    assert [run.candidate for run in plan.awaited] == [straggler]
    assert {run.candidate.name for run in plan.later} == {"baseline"}
    leader = max(finished, key=lambda candidate: runs[candidate.network, 0].map50_95)
    assert plan.spare[0].id == (leader.network, 1)


def test_a_failed_candidate_is_left_out_and_never_averaged():
    sweep = make_sweep(ratios(3), grid=True, seeds=3)
    broken = Planner(sweep).design.listed[0].network
    _, evidence = drive(sweep, random.Random(0), given_up={broken})
    evidence.runs.update(
        {RunId(broken, seed): record_of(RunId(broken, seed)).model_copy(update={"map50_95": 0.9}) for seed in (0, 1)}
    )
    plan = Planner(sweep).plan(evidence)
    verdict = in_words(judge(sweep, plan, evidence), sweep, plan, evidence)
    row = summarize(sweep, plan, evidence, verdict, [], set()).candidates[1]
    assert (row.status, row.n, row.mean, row.sd, row.map50_95.difference) == ("failed", 2, None, None, None)
    assert verdict.candidate != row.name
    assert "The verdict does not cover candidates that failed: se-r1." in verdict.notes


def test_test_scores_stay_unseen_until_the_verdict():
    sweep = make_sweep(ratios(2))
    plan, evidence = drive(sweep, random.Random(0))
    assert sum(row.test_map50 is not None for row in run_rows(sweep, plan, evidence, [])) == 10
    partial = replace(evidence, tests={run.id: evidence.tests[run.id] for run in plan.confirmation[1:]})
    assert all(row.test_map50 is None for row in run_rows(sweep, Planner(sweep).plan(partial), partial, []))


def test_axis_effects_and_additivity_recover_what_was_planted():
    sweep = make_sweep({"axes": {"variant": ["ca", "ca_x", "ca_y"], "reduction": [8, 16]}}, grid=True, seeds=20)
    planner, worth = Planner(sweep), {"ca": 9, "ca_x": 3, "ca_y": 1}
    gains = {candidate.network: worth[candidate.settings[0]["variant"]] for candidate in planner.design.listed}
    world = World(np.random.default_rng(0), gains.__getitem__)
    plan, verdict = simulate(planner, world)
    summary = summarize(sweep, plan, world.evidence(sweep), verdict, [], set())
    variant, reduction = summary.axes
    assert (variant.best, variant.worst) == ("ca", "ca_y")
    assert variant.gap.interval[0] < 0.08 < variant.gap.interval[1]
    assert reduction.gap.interval[0] < 0
    assert [pair.excess.mean for pair in summary.additivity] == pytest.approx([0.05, 0.05], abs=0.012)
    lines = findings(summary)
    assert lines[0].startswith("variant: ca beats ca_y by +")
    assert lines[1].startswith("reduction: no value is shown to be better than another.")
    assert sum("do not add up" in line for line in lines) == 2


def test_the_frequency_search_starts_from_the_known_sets_and_its_result_can_be_pasted(tmp_path):
    sweep = make_sweep(SPACES["frequencies"])
    plan, evidence = drive(sweep, random.Random(0))
    starts = [proposal.candidate.settings[0]["frequencies"] for proposal in plan.proposals[:4]]
    assert starts == [((0, 0),), TABLES["low"][:4], TABLES["top"][:4], TABLES["bot"][:4]]
    assert len({proposal.candidate.network for proposal in plan.proposals}) == 12

    summary = summarize(sweep, plan, evidence, judge(sweep, plan, evidence))
    pasted = parse_yaml(findings(summary)[-1].partition(":  ")[2], "")
    assert expand(Axes.parse(FCA | pasted, ""), HOST)[0].network == plan.finalist.network

    path = tmp_path / "optuna.db"
    path.write_bytes(Planner(sweep).design.search.proposer.to_sqlite(plan.proposals, "study"))
    study = optuna.load_study(study_name="study", storage=f"sqlite:///{path}")
    assert [trial.value for trial in study.trials] == [proposal.value for proposal in plan.proposals]
    assert json.dumps(study.trials[1].params) == json.dumps(
        {"k": 4} | {f"group_{i}": f"{u},{v}" for i, (u, v) in enumerate(starts[1])}
    )


def test_two_step_joins_the_best_single_frequencies():
    plan, evidence = drive(make_sweep(SPACES["two_step"]), random.Random(0))
    pairs = {tried.name: tried.settings[0]["frequencies"] for tried in list(plan.candidates.values())[1:]}
    singles = [tried for tried in plan.candidates.values() if len(pairs.get(tried.name, ())) == 1]
    singles.sort(key=lambda single: -evidence.runs[single.network, 0].map50_95)
    assert len(singles) == 49
    assert pairs["fca-k4-best"] == tuple(pairs[single.name][0] for single in singles[:4])
