"""How often the verdict is wrong, and what the race saves, in seeded simulations.

python -m benchmarks.verdicts --sweeps 2000
"""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
import optuna
from orchestrator.planning.searches import FrequencySearch

from benchmarks.support.simulation import HOST, SD, Noise, World, make_sweep, planner_for, simulate
from orchestrator.planning.planner import Planner
from results.analysis.summary import summarize
from results.store.records import RunId, RunRecord
from results.sweep import Evidence
from search_spaces.candidates import BASELINE, Candidate, HostModel
from search_spaces.frequencies import ALL_PAIRS, TABLES

NOISES = [Noise(ratio, correlation) for ratio in (1, 3) for correlation in (0, 0.5)]
TOP_UPS = (5, 10, 15, 20, 25, 30, 35, 40)


def false_alarms(sweeps: int, count: int, seeds: tuple[int, ...], mode: str, noise: Noise) -> tuple[float, float]:
    """With no true effect: how often any of these looks says "better", and how often the first covers 0."""
    random = np.random.default_rng([count, *seeds, len(mode), int(noise.ratio), int(10 * noise.correlation)])
    alarms = covered = 0
    for _ in range(sweeps):
        world = World(random, lambda _: 0, noise)
        planners = [planner_for(count, each, mode) for each in seeds]
        outcomes = [simulate(planner, world) for planner in planners]
        alarms += any(outcome.verdict.outcome == "better" for outcome in outcomes)
        plan, verdict = outcomes[0]
        intervals = [verdict.interval]
        if mode == "grid":
            rows = summarize(planners[0].sweep, plan, Evidence(world), verdict, [], set()).candidates[1:]
            intervals = [row.map50_95.difference and row.map50_95.difference.interval for row in rows]
        covered += all(interval and interval[0] <= 0 <= interval[1] for interval in intervals)
    return alarms / sweeps, covered / sweeps


def power(sweeps: int) -> float:
    """How often the one candidate in 24 that gains 3 SD is found and called better."""
    random, planner = np.random.default_rng(1), planner_for(24, 5, "race")
    found = 0
    for _ in range(sweeps):
        best = planner.listed[random.integers(24)]
        gains = {each.network: 3.0 * (each is best) for each in planner.listed}
        verdict = simulate(planner, World(random, gains.__getitem__)).verdict
        found += (verdict.candidate, verdict.outcome) == (best.name, "better")
    return found / sweeps


class Choice(NamedTuple):
    race_shortfall: float  # from the best candidate's true score, in SDs
    grid_shortfall: float
    screening_runs: float  # the baseline's included
    coverage: float  # of the finalist's true gain


def choice(sweeps: int, spread: float) -> Choice:
    random, planner = np.random.default_rng(int(10 * spread)), planner_for(24, 5, "race")
    rows = []
    for _ in range(sweeps):
        gains = {each.network: spread * random.standard_normal() for each in planner.listed}
        world, best = World(random, gains.__getitem__), max(gains.values())
        outcome = simulate(planner, world)
        by_grid = max(gains, key=lambda network: sum(world[RunId(network, seed)].map50_95 for seed in range(5)))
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

    def __getitem__(self, run: RunId) -> RunRecord:
        record = super().__getitem__(run)
        if run.network != BASELINE.network and "groups" in self.built[run.network].attachments[0].arguments:
            return record.model_copy(update={"picked": TABLES["bot"][:16]})  # a relaxation that knows nothing
        return record


def planted_search(sweeps: int, sampler: str) -> list[float]:
    """The finalist's true gain in each sweep. `sampler` is ours, random or tpe."""
    built: dict[str, Candidate] = {}

    class Remembering(HostModel, frozen=True):
        def candidate(self, name: str, setting: object) -> Candidate:
            candidate = super().candidate(name, setting)  # type: ignore[arg-type]
            return built.setdefault(candidate.network, candidate) and candidate

    space = {"axes": {"variant": "fca", "stages": [["p3"]]}, "search": {"method": "frequencies", "trials": 32}}
    sweep = make_sweep(space, Remembering(**dict(HOST)))
    gains = []
    for index in range(sweeps):
        planner = Planner(sweep)
        assert isinstance(planner.search, FrequencySearch) and planner.search.proposer
        others = {"random": optuna.samplers.RandomSampler, "tpe": lambda seed: optuna.samplers.TPESampler(seed=seed)}
        make = others.get(sampler, planner.search.sampler)
        planner.search.proposer.sampler = lambda seed, make=make, index=index: make(seed + 1000 * index)  # type: ignore[misc]
        world = _Planted(np.random.default_rng(index), built)
        gains.append(world.worth(simulate(planner, world).chosen.network))
    return gains


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=2000)
    sweeps = parser.parse_args().sweeps
    cases = [
        (mode, count, seeds)
        for mode, count, seeds in itertools.product(("race", "grid", "search"), (4, 24), ((3,), (5,), TOP_UPS))
        if (mode, seeds) != ("search", TOP_UPS)
    ]
    with ProcessPoolExecutor() as pool:
        found = pool.submit(power, sweeps)
        choices = {spread: pool.submit(choice, sweeps, spread) for spread in (0.5, 1, 2)}
        planted = {sampler: pool.submit(planted_search, sweeps, sampler) for sampler in ("ours", "random")}
        nulls = {
            (mode, count, seeds): [pool.submit(false_alarms, sweeps, count, seeds, mode, noise) for noise in NOISES]
            for mode, count, seeds in cases
        }
        print(f"A gain of 3 SD is found and confirmed in {found.result():.1%}", flush=True)
        for spread, each in choices.items():
            print(f"Spread {spread} SD: {each.result()}", flush=True)
        for sampler, gains in planted.items():
            values = np.array(gains.result())
            print(
                f"Planted, {sampler}: true gain {values.mean():.2f} ± {values.std() / sweeps**0.5:.2f} SD", flush=True
            )
        print(f"With no effect, better (and coverage), for {NOISES}")
        for case, results in nulls.items():
            print(case, " | ".join("{:.1%} ({:.1%})".format(*result.result()) for result in results), flush=True)


if __name__ == "__main__":
    main()
