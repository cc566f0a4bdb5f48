"""How often the verdict is wrong, and what the race saves, in seeded simulations.

python -m benchmarks.verdicts --sweeps 1000
"""

import argparse
import itertools
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
import optuna

from benchmarks.support.simulation import (
    HOST,
    SD,
    Noise,
    World,
    make_sweep,
    planner_for,
    ratios,
    simulate,
    with_halved_val,
)
from orchestrator.planning.design import Design
from orchestrator.planning.earlier_use import find_earlier_use
from orchestrator.planning.frequency_search import FrequencySearch
from orchestrator.planning.planner import Planner
from results.analysis.summary import summarize
from results.store.records import RunId, RunRecord
from search_spaces.candidates import BASELINE, Candidate, HostModel
from search_spaces.frequencies import ALL_PAIRS, TABLES
from search_spaces.variants import Setting

NOISES = [Noise(ratio, correlation) for ratio in (1, 3) for correlation in (0, 0.5)]
TOP_UPS = (5, 10, 15, 20, 25, 30, 35, 40)


def no_gain(network: str) -> float:
    return 0


def false_alarms(sweeps: int, count: int, seeds: Sequence[int], mode: str, noise: Noise) -> tuple[float, float]:
    """With no true effect: how often any of these looks says "better", and how often the first covers 0."""
    random = np.random.default_rng([count, *seeds, len(mode), int(noise.ratio), int(10 * noise.correlation)])
    planners = [planner_for(count, seed_count, mode) for seed_count in seeds]
    alarms = covered = 0
    for _ in range(sweeps):
        world = World(random, no_gain, noise)
        outcomes = [simulate(planner, world) for planner in planners]
        alarms += any(outcome.verdict.outcome == "better" for outcome in outcomes)
        sweep, (plan, verdict) = planners[0].sweep, outcomes[0]
        intervals = [verdict.interval]
        if mode == "grid":
            rows = summarize(sweep, plan, world.evidence(sweep), verdict).candidates[1:]
            intervals = [row.map50_95.difference and row.map50_95.difference.interval for row in rows]
        covered += all(interval and interval[0] <= 0 <= interval[1] for interval in intervals)
    return alarms / sweeps, covered / sweeps


def false_alarms_from_images(sweeps: int, held_out: str) -> float:
    """How often a race of 24 says "better", if its candidates only have gains that belong to particular images.

    `held_out` is `test`, `half` or `nothing`, in which case the images that chose the finalist also judge it.
    The simulation has no detections, so the interval over images, which warns of such gains, plays no part.
    """
    sweep = make_sweep(ratios(24), test_images=100 if held_out == "test" else 0)
    planner = Planner(with_halved_val(sweep) if held_out == "half" else sweep)
    random = np.random.default_rng(2)
    verdicts = (simulate(planner, World(random, no_gain, Noise(images=0.5))).verdict for _ in range(sweeps))
    return sum(verdict.outcome == "better" for verdict in verdicts) / sweeps


class Retries(NamedTuple):
    """How often a useless finalist is called better when it is tried again."""

    lucky_sweeps: int  # those whose race had called it better
    alone: float  # of the lucky sweeps
    other_candidate: float  # of the lucky sweeps: not the finalist but a new candidate, against the same baseline
    as_grid: float  # of all sweeps, because every finalist was lucky on the seeds of a grid


def retries(sweeps: int) -> Retries:
    """After a race of 24 useless candidates, try the finalist again in a sweep of its own."""
    random, planner = np.random.default_rng(3), planner_for(24, 5, "race")
    alone, other_candidate, as_grid = [], [], []
    for _ in range(sweeps):
        world = World(random, no_gain)
        race = simulate(planner, world)
        was_lucky = race.verdict.outcome == "better"
        trained = [run.id for run in race.plan.runs()]
        is_better = partial(_is_better_in_a_later_sweep, world, planner, trained, was_lucky)
        reduction = race.chosen.settings[0]["reduction"]
        as_grid.append(is_better(reduction, grid=True))
        if was_lucky:
            alone.append(is_better(reduction, grid=False))
            other_candidate.append(is_better(25, grid=False))
    return Retries(len(alone), float(np.mean(alone)), float(np.mean(other_candidate)), float(np.mean(as_grid)))


def _is_better_in_a_later_sweep(
    world: World, first: Planner, trained: Sequence[RunId], was_better: bool, reduction: int, grid: bool
) -> bool:
    sweep = make_sweep({"axes": ratios(1)["axes"] | {"reduction": [reduction]}}, grid=grid)
    design = Design(sweep.space, sweep.host, sweep.rules)
    earlier_use = find_earlier_use(sweep, design, [first.sweep], trained, lambda _: was_better)
    world.looks.clear()  # each of these sweeps is an alternative to the others
    planner = Planner(sweep.model_copy(update={"earlier_use": earlier_use}), design)
    return simulate(planner, world).verdict.outcome == "better"


def power_at_detectable_gain(sweeps: int, seeds: int) -> float:
    """How often a sweep says "better", if the true gain is the one that another such sweep said it could detect."""
    random, planner = np.random.default_rng([4, seeds]), planner_for(1, seeds, "race")
    found = 0
    for _ in range(sweeps):
        stated = simulate(planner, World(random, no_gain)).verdict.detectable_gain
        assert stated
        gains = {planner.design.listed[0].network: stated / SD}
        found += simulate(planner, World(random, gains.__getitem__)).verdict.outcome == "better"
    return found / sweeps


def power(sweeps: int) -> float:
    """How often the one candidate in 24 that gains 3 SD is found and called better."""
    random, planner = np.random.default_rng(1), planner_for(24, 5, "race")
    found = 0
    for _ in range(sweeps):
        best = planner.design.listed[random.integers(24)]
        gains = {candidate.network: 3.0 if candidate is best else 0.0 for candidate in planner.design.listed}
        verdict = simulate(planner, World(random, gains.__getitem__)).verdict
        found += (verdict.candidate, verdict.outcome) == (best.name, "better")
    return found / sweeps


class Choice(NamedTuple):
    race_shortfall: float  # from the best candidate's true score, in SDs
    grid_shortfall: float
    screening_runs: float  # the baseline's included
    coverage: float  # of the finalist's true gain


def choice(sweeps: int, spread: float) -> Choice:
    """Compare a race with a grid, for 24 candidates whose true gains have the SD `spread`."""
    random, planner = np.random.default_rng(int(10 * spread)), planner_for(24, 5, "race")
    rows = []
    for _ in range(sweeps):
        gains = {candidate.network: spread * random.standard_normal() for candidate in planner.design.listed}
        world, best = World(random, gains.__getitem__), max(gains.values())
        outcome = simulate(planner, world)
        by_grid = max(gains, key=lambda network: sum(world.runs[RunId(network, seed)].map50_95 for seed in range(5)))
        gain, interval = gains[outcome.chosen.network], outcome.verdict.interval
        assert interval
        runs = sum(outcome.plan.screened.values())
        rows.append((best - gain, best - gains[by_grid], runs, interval[0] <= gain * SD <= interval[1]))
    return Choice(*np.mean(rows, 0).tolist())


class _Planted(World):
    """A set gains by the share of its groups on or beside three frequencies that neither LF nor TS has."""

    def __init__(self, random: np.random.Generator, built: dict[str, Candidate]) -> None:
        outside = np.array([pair for pair in ALL_PAIRS if pair not in TABLES["low"][:16] + TABLES["top"][:16]])
        self.planted, self.built = random.permutation(outside)[:3], built
        super().__init__(random, self.worth)

    def worth(self, network: str) -> float:
        pairs = np.array(self.built[network].attachments[0].arguments["pairs"])
        distance = np.abs(pairs[:, None] - self.planted).sum(2).min(1)
        return float(np.mean(4.0 * (distance == 0) + 1.0 * (distance == 1)))

    def record(self, run: RunId) -> RunRecord:
        record = super().record(run)
        if run.network != BASELINE.network and "groups" in self.built[run.network].attachments[0].arguments:
            return record.model_copy(update={"picked": TABLES["bot"][:16]})  # a relaxation that knows nothing
        return record


def planted_search(sweeps: int, sampler: str) -> list[float]:
    """The finalist's true gain in each sweep. `sampler` is `ours` or `random`."""
    built: dict[str, Candidate] = {}

    class Remembering(HostModel, frozen=True):
        def candidate(self, name: str, setting: Setting) -> Candidate:
            candidate = super().candidate(name, setting)
            built.setdefault(candidate.network, candidate)
            return candidate

    space = {"axes": {"variant": "fca", "stages": [["p3"]]}, "search": {"method": "frequencies", "trials": 32}}
    sweep = make_sweep(space, Remembering(**dict(HOST)))
    gains = []
    for index in range(sweeps):
        planner = Planner(sweep)
        search = planner.design.search
        assert isinstance(search, FrequencySearch)
        make = search.make_sampler if sampler == "ours" else optuna.samplers.RandomSampler
        search.proposer.sampler = lambda seed, make=make, index=index: make(seed + 1000 * index)
        world = _Planted(np.random.default_rng(index), built)
        gains.append(world.worth(simulate(planner, world).chosen.network))
    return gains


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=1000, help="for each case")
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    sweeps = options.sweeps
    cases = [
        (mode, count, seeds)
        for mode, count, seeds in itertools.product(("race", "grid", "search"), (4, 24), ((3,), (5,), TOP_UPS))
        if seeds != TOP_UPS or (count == 4 and mode != "search")
    ]
    say = partial(print, flush=True)
    with ProcessPoolExecutor(options.processes) as pool:
        say(f"A gain of 3 SD is found and confirmed in {power(sweeps):.1%}")
        say(f"Tried again: {retries(5 * sweeps)}")
        for seeds in (3, 5, 10):
            say(f"Power at the stated detectable gain, {seeds} seeds: {power_at_detectable_gain(sweeps, seeds):.1%}")
        for held_out in ("nothing", "half", "test"):
            say(
                f"Gains on images only, {held_out} held out: better in {false_alarms_from_images(sweeps, held_out):.1%}"
            )
        for spread in (0.5, 1, 2):
            say(f"Spread {spread} SD: {choice(sweeps, spread)}")
        for sampler in ("ours", "random"):
            gains = np.array(planted_search(sweeps, sampler))
            say(f"Planted, {sampler}: true gain {gains.mean():.2f} ± {gains.std() / sweeps**0.5:.2f} SD")
        say(f"With no effect, better (and coverage), for {NOISES}")
        for mode, count, seeds in cases:
            rates = pool.map(partial(false_alarms, sweeps, count, seeds, mode), NOISES)
            say((mode, count, seeds), " | ".join(f"{alarms:.1%} ({coverage:.1%})" for alarms, coverage in rates))


if __name__ == "__main__":
    main()
