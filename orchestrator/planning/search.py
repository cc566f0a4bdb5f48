"""The base of the strategies that find a race's entrants, where not every combination is tried."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from orchestrator.planning.proposer import Proposer
from orchestrator.planning.replay import Replay
from results.plan import Proposal
from search_spaces.candidates import Candidate
from search_spaces.space import Search


class SearchStrategy(ABC):
    """Each candidate that a strategy tries costs one run, on seed 0.

    Attributes:
        most_runs: The most that it takes.
        fewest_runs: The fewest that it can make do with.
        first_batch: How many it asks for at the start.
        first_candidates: Those of them that do not come from a sampler.
        proposer: Its Optuna sampler, if it has one.
    """

    most_runs: int
    fewest_runs: int
    first_batch: int
    first_candidates: list[Candidate]
    proposer: Proposer | None = None

    @abstractmethod
    def find_entrants(self, replay: Replay) -> list[Candidate]:
        """Return the candidates that go on to the race.

        Ask for scores only through `replay`, which raises Waiting while a run is unfinished. This is called again
        after every run, and must make the same choices from the same scores.
        """


def try_proposals(replay: Replay, proposals: Sequence[Proposal]) -> None:
    """Score these on one seed, and add them to the plan's history. One that failed has the value None."""
    scores = replay.scores([proposal.candidate for proposal in proposals], 1)
    for proposal in proposals:
        network = proposal.candidate.network
        replay.plan.proposals.append(proposal._replace(value=scores[network][0] if network in scores else None))


def optimize(replay: Replay, proposer: Proposer, search: Search) -> list[Candidate]:
    """Try batches of proposals until the search has used its trials. Returns every candidate that it tried."""
    history = replay.plan.proposals
    while True:
        affordable = replay.runs_left() - len(history) // 2  # under a limit, a third of the runs is kept for the race
        size = int(min(search.batch, search.trials - len(history), affordable))
        batch = proposer.batch(history, size) if size > 0 else []
        if not batch:
            return [proposal.candidate for proposal in history]
        try_proposals(replay, batch)
