"""Sweeps that follow each other in one store, defined as `attnsweep run` defines them."""

import json
from dataclasses import replace

import pytest

from orchestrator.definition import define_sweep
from orchestrator.listener import Listener
from orchestrator.options import Options
from orchestrator.outputs.publish import analyse
from orchestrator.planning.design import Design
from orchestrator.prepare import check_input
from results.store.ledger import Ledger
from results.sweep import Rules
from search_spaces.candidates import BASELINE
from search_spaces.space import Space
from tests.analysis.sweeps import finish_in_store, gaining, noisy
from tests.support import TINY
from trainables.data import demo

ALL = [1, 2, 4, 8]  # reduction ratios


def space_of(reductions):
    return {"axes": {"variant": ["se"], "stages": [["p3"]], "reduction": reductions}}


@pytest.fixture(scope="module")
def checked_inputs(tmp_path_factory):
    """By whether the data has a test split."""
    folder = tmp_path_factory.mktemp("earlier")
    (folder / "space.yaml").write_text(json.dumps(space_of(ALL)))
    data = demo.generate(folder / "data", {"train": 60, "val": 60, "test": 0})
    options = Options(str(folder / "space.yaml"), str(data), recipe=TINY, dry_run=True)
    return {bool(share): check_input(replace(options, test_share=share), Listener()) for share in (0, 0.5)}


class User:
    def __init__(self, checked, folder):
        self.checked, self.ledger = checked, Ledger.open(str(folder))

    def begin(self, reductions, **rules):
        """Define a sweep, and interrupt it before any run has finished."""
        design = Design(Space.parse(space_of(reductions), "space"), self.checked.design.host, Rules(**rules))
        sweep = define_sweep(replace(self.checked, design=design), self.ledger, None).sweep
        self.ledger.save_sweep(sweep)
        return sweep

    def run(self, reductions, scoring, **rules):
        return finish_in_store(self.begin(reductions, **rules), self.ledger, scoring)


@pytest.fixture
def user(checked_inputs, tmp_path):
    return User(checked_inputs[True], tmp_path)


def useless(run, images):
    return noisy(run.id, images)


def lucky_on_the_first_seeds(run, images):
    return gaining(0.05)(run, images) if run.seed < 2000 else useless(run, images)


def reduction_of_finalist(state):
    return [state.plan.finalist.settings[0]["reduction"]]


@pytest.mark.parametrize("before", ["nothing", "a grid of it", "another seed count"])
def test_a_lucky_finalist_that_is_tried_again_gets_new_runs(user, before):
    if before == "a grid of it":
        for reduction in ALL:
            user.run([reduction], lucky_on_the_first_seeds, grid=True)
    race = user.run(ALL, lucky_on_the_first_seeds)
    assert race.judge().outcome == "better"
    again = user.run(reduction_of_finalist(race), lucky_on_the_first_seeds, seeds=4 if "seed" in before else 5)
    assert not {run.id for run in again.plan.runs()} & {run.id for run in race.plan.runs()}
    assert again.judge().outcome != "better"


def test_an_interrupted_sweep_keeps_its_seeds_to_itself(user):
    lone = {reduction: user.begin([reduction]) for reduction in ALL}
    race = user.run(ALL, useless)
    [reduction] = reduction_of_finalist(race)
    again = user.run([reduction], useless)
    assert again.sweep.id == lone[reduction].id
    assert not set(again.plan.confirmation_seeds) & set(race.plan.confirmation_seeds)


def test_a_runner_up_tried_alone_leaves_no_runs_for_the_race_to_call_fresh(user):
    race = user.run(ALL, useless)
    runner_up = next(reduction for reduction in ALL if [reduction] != reduction_of_finalist(race))
    alone = user.run([runner_up], useless)
    assert not set(alone.plan.confirmation_seeds) & set(user.run(ALL, useless, seeds=7).plan.confirmation_seeds)


def test_a_finalist_tried_again_as_a_grid_pays_for_its_rivals(user):
    race = user.run(ALL, useless)
    verdict = analyse(user.run(reduction_of_finalist(race), useless, grid=True)).summary.verdict
    assert verdict.comparisons == len(ALL)
    assert "adjusted for 4 candidates" in verdict.sentence


def test_repeating_a_command_changes_nothing_and_more_seeds_keep_the_runs(user):
    race = user.run(ALL, useless)
    lone = user.run(reduction_of_finalist(race), useless)
    user.run([1, 2], useless)
    for reductions, first in ((ALL, race), (reduction_of_finalist(race), lone)):
        repeated = user.run(reductions, useless)
        assert (repeated.sweep.id, repeated.judge()) == (first.sweep.id, first.judge())
    more = user.run(reduction_of_finalist(race), useless, seeds=7)
    assert more.plan.confirmation_seeds[:5] == lone.plan.confirmation_seeds
    assert more.judge().look == 2


@pytest.mark.parametrize(("scoring", "is_shared"), [(useless, True), (gaining(0.05), False)])
def test_the_baselines_runs_serve_a_new_candidate_unless_they_have_lost_to_one(user, scoring, is_shared):
    first, second = user.run([1], scoring), user.run([2], scoring)
    first_runs, second_runs = (
        {run.id for run in state.plan.runs() if run.candidate == BASELINE} for state in (first, second)
    )
    assert first_runs & second_runs == (first_runs if is_shared else set())


def test_val_is_halved_exactly_when_it_would_both_choose_and_judge(checked_inputs, tmp_path):
    assert User(checked_inputs[True], tmp_path / "test").begin(ALL).val_half is None
    user = User(checked_inputs[False], tmp_path / "val")
    assert [user.begin([16]).val_half, user.begin(ALL, grid=True).val_half] == [None, None]
    race = user.run(ALL, useless)
    assert (race.judge().split, race.sweep.val_half.images) == ("val half", 30)
    assert user.begin(reduction_of_finalist(race)).val_half == race.sweep.val_half
