"""How often simulated sweeps are wrong. Every simulation is seeded."""

import numpy as np
import pytest

from benchmarks import verdicts
from benchmarks.support.simulation import Noise, planner_for
from results.plan import Evidence


@pytest.mark.parametrize(
    ("count", "seeds", "mode", "noise", "sweeps"),
    [
        (24, (3,), "race", Noise(3, 0), 1000),
        (4, (5,), "race", Noise(1, 0.5), 1000),
        (24, (3,), "grid", Noise(3, 0.5), 600),
        (4, (5,), "search", Noise(), 600),
        (4, verdicts.TOP_UPS, "race", Noise(), 400),
        (4, verdicts.TOP_UPS, "grid", Noise(3, 0), 400),
    ],
    ids=str,
)
def test_useless_candidates_are_rarely_called_better(count, seeds, mode, noise, sweeps):
    alarms, coverage = verdicts.false_alarms(sweeps, count, seeds, mode, noise)
    assert alarms <= 0.05
    assert 0.93 <= coverage <= (1 if mode == "grid" else 0.97)


def test_halving_val_removes_the_false_alarms_that_come_from_choosing_on_it():
    assert verdicts.false_alarms_from_images(500, "nothing") > 0.13
    assert verdicts.false_alarms_from_images(500, "half") < 0.09


def test_a_lucky_finalist_is_not_lucky_again():
    retries = verdicts.retries(1200)
    assert retries.lucky_sweeps >= 20
    assert max(retries.alone, retries.other_candidate) < 0.12  # of a few dozen sweeps
    assert retries.as_grid < 0.04


@pytest.mark.parametrize("seeds", [3, 5])
def test_the_stated_detectable_gain_is_found_four_times_in_five(seeds):
    assert verdicts.power_at_detectable_gain(1000, seeds) == pytest.approx(0.8, abs=0.04)


def test_a_real_gain_is_found():
    assert verdicts.power(300) >= 0.85


@pytest.mark.parametrize("spread", [0.5, 1, 2])
def test_the_race_picks_as_well_as_the_grid_in_half_the_runs(spread):
    choice = verdicts.choice(600, spread)
    assert choice.race_shortfall <= choice.grid_shortfall
    assert choice.screening_runs <= planner_for(24, 5, "grid").plan(Evidence()).total / 2


def test_the_search_beats_random_proposals():
    assert np.mean(verdicts.planted_search(200, "ours")) > np.mean(verdicts.planted_search(200, "random"))
