"""Screening as a race: seeds are added in rounds, and candidates that cannot win get no more."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.planning.replay import Replay, Waiting
from results.analysis import statistics
from results.plan import Run
from search_spaces.candidates import Candidate

GRID_SHARE = 0.475  # a race gives its candidates at most this share of the runs that a grid would
NARROWING = 1.3  # the field shrinks as the seeds grow, to this power. With 1 it would be successive halving.
USUAL_SEEDS = 5  # the schedule was tuned for this --seeds, and is stretched for others
RISK = 0.05  # of dropping a candidate ahead of the schedule, although it is as good as the leader


class Round(NamedTuple):
    places: int  # how many candidates take part
    seeds: int  # how many each has at its end


def schedule(candidates: int, seeds: int) -> list[Round]:
    """Plan the rounds after the first, in which every candidate has one seed.

    For 24 candidates and five seeds it is [(10, 2), (6, 3), (4, 4), (3, 5), (3, 6), (2, 7), (2, 8), (2, 9)].
    Nobody gets more than twice `seeds`. The race takes under half of a grid's runs, unless it has few candidates.
    """
    seeds_per_round = math.ceil(seeds / USUAL_SEEDS)
    stretch = seeds / USUAL_SEEDS
    runs_after_first_round = int(GRID_SHARE * seeds * candidates) - candidates
    runs_for_two_candidates = 2 * (seeds - 1)
    runs_left = max(runs_after_first_round, runs_for_two_candidates)

    rounds = []
    for seeds_reached in range(1 + seeds_per_round, 2 * seeds + 1, seeds_per_round):
        wanted = max(2, math.ceil(candidates * (stretch / seeds_reached) ** NARROWING))
        affordable = runs_left // seeds_per_round
        places = min(candidates, wanted, affordable)
        if places < 2:
            break
        rounds.append(Round(places, seeds_reached))
        runs_left -= places * seeds_per_round
    return rounds


def cost(rounds: Sequence[Round], candidates: int, seeds_so_far: int) -> int:
    """The most runs that these rounds can take, for candidates that have `seeds_so_far` each."""
    runs = 0
    for places, seeds_reached in rounds:
        runs += min(places, candidates) * (seeds_reached - seeds_so_far)
        seeds_so_far = seeds_reached
    return runs


def race(replay: Replay, entrants: Sequence[Candidate]) -> Candidate | None:
    """Return the candidate to confirm, or None if all have failed. Raises Waiting while a round lacks runs."""
    plan = replay.plan
    rounds = schedule(len(entrants), replay.rules.seeds)
    remaining, seeds = list(entrants), 1
    while True:
        try:
            remaining = replay.ranked(remaining, seeds)
        except Waiting:
            plan.total = replay.reserved + replay.spent + cost(rounds, len(remaining), seeds)
            if rounds:
                plan.spare = _next_runs_of_leaders(replay, math.ceil(rounds[0].places / 2), seeds)
            raise
        if not rounds or len(remaining) < 2:
            break
        next_round = rounds.pop(0)
        trailing = statistics.trailing([replay.latest_scores[candidate.network] for candidate in remaining], RISK)
        affordable = replay.runs_left() / (next_round.seeds - seeds)
        places = int(min(next_round.places, len(remaining) - trailing.sum(), affordable))
        if places < 2:
            break
        plan.eliminated.update(candidate.network for candidate in remaining[places:])
        remaining, seeds = remaining[:places], next_round.seeds
    plan.eliminated.update(candidate.network for candidate in remaining[1:])
    return remaining[0] if remaining else None


def _next_runs_of_leaders(replay: Replay, count: int, seed: int) -> list[Run]:
    """This seed for the best of those that have finished the round. They will probably need it."""
    scores = replay.latest_scores
    leaders = sorted(scores, key=lambda network: -sum(scores[network]))[:count]
    return replay.unfinished(Run(replay.plan.candidates[network], seed) for network in leaders)
