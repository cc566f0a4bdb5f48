"""Screening: seeds are added in rounds, and candidates that cannot win get no more."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.planning.replay import Replay, Waiting
from results.analysis import statistics
from results.sweep import Run
from search_spaces.candidates import Candidate

GRID_SHARE = 0.475  # of the runs that a grid gives the candidates, at most
NARROWING = 1.3  # the field shrinks as seeds to this power; 1 would be successive halving
RISK = 0.05  # of dropping, ahead of the schedule, a candidate that is as good as the leader


class Round(NamedTuple):
    places: int
    seeds: int  # that each has by its end


def schedule(candidates: int, seeds: int) -> list[Round]:
    """The rounds after the first, in which all have one seed. The last two can always reach `seeds`."""
    step = math.ceil(seeds / 5)
    left = max(int(GRID_SHARE * seeds * candidates) - candidates, 2 * (seeds - 1))
    rounds = []
    for reached in range(1 + step, 2 * seeds + 1, step):
        places = min(candidates, left // step, max(2, math.ceil(candidates * (seeds / 5 / reached) ** NARROWING)))
        if places < 2:
            break
        rounds.append(Round(places, reached))
        left -= places * step
    return rounds


def cost(rounds: Sequence[Round], alive: int, seeds: int) -> int:
    """The most runs that these rounds can take, from `alive` candidates that have `seeds` each."""
    total = 0
    for places, reached in rounds:
        total += min(places, alive) * (reached - seeds)
        seeds = reached
    return total


def race(replay: Replay, field: Sequence[Candidate]) -> Candidate | None:
    """The candidate to confirm, or None if all have failed."""
    plan, rounds = replay.plan, schedule(len(field), replay.rules.seeds)
    alive, seeds = list(field), 1
    while True:
        try:
            alive = replay.ranked(alive, seeds)
        except Waiting:
            plan.total = replay.reserved + replay.spent + cost(rounds, len(alive), seeds)
            if rounds:
                plan.spare = leaders_next(replay, math.ceil(rounds[0].places / 2), seeds)
            raise
        if not rounds or len(alive) < 2:
            break
        places, reached = rounds.pop(0)
        behind = statistics.trailing([replay.finished[each.network] for each in alive], RISK)
        places = int(min(places, len(alive) - behind.sum(), replay.room() / (reached - seeds)))
        if places < 2:
            break
        plan.eliminated.update(each.network for each in alive[places:])
        alive, seeds = alive[:places], reached
    plan.eliminated.update(each.network for each in alive[1:])
    return alive[0] if alive else None


def leaders_next(replay: Replay, count: int, seed: int) -> list[Run]:
    """This seed for the best of those whose round is in, who will probably need it."""
    leaders = sorted(replay.finished, key=lambda network: -sum(replay.finished[network]))[:count]
    return replay.unfinished([Run(replay.plan.candidates[network], seed) for network in leaders])
