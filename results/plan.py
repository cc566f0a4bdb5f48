"""What is known of a sweep's runs so far, and what the planner makes of it."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from results.store.records import HalfScores, RunId, RunRecord, Score
from search_spaces.candidates import Candidate


class Run(NamedTuple):
    """One candidate on one seed."""

    candidate: Candidate
    seed: int
    test: bool = False  # whether it is also scored on the test split

    @property
    def id(self) -> RunId:
        return RunId(self.candidate.network, self.seed)

    @property
    def name(self) -> str:
        return f"{self.candidate.name}, seed {self.seed}"


@dataclass(frozen=True)
class Evidence:
    """The results that a store holds for one experiment."""

    runs: Mapping[RunId, RunRecord] = field(default_factory=dict)  # with their scores on val
    tests: Mapping[RunId, Score] = field(default_factory=dict)
    given_up: Set[str] = frozenset()  # networks that failed too often
    halves: Mapping[RunId, HalfScores] | None = None  # None unless the sweep halves val
    to_mend: Set[RunId] = frozenset()  # finished runs that must be made again, because a file of theirs is lost

    def is_done(self, run: Run) -> bool:
        """Whether the run has every score that the sweep needs of it."""
        run_id = run.id
        if run_id not in self.runs or run_id in self.to_mend:
            return False
        if run.test and run_id not in self.tests:
            return False
        return self.halves is None or run_id in self.halves

    def screening_score(self, run_id: RunId) -> Score | None:
        """The score by which a run is ranked. It never includes the images that are held out for the verdict."""
        if self.halves is None:
            return self.runs.get(run_id)
        halves = self.halves.get(run_id)
        return halves.choosing if halves and run_id in self.runs else None

    def held_out_score(self, run: Run) -> Score | None:
        """The score by which a run of confirmation is judged."""
        if run.test:
            return self.tests.get(run.id)
        if self.halves is None:
            return self.runs.get(run.id)
        halves = self.halves.get(run.id)
        return halves.held_out if halves else None


class Proposal(NamedTuple):
    """One point of a search, in Optuna's terms."""

    candidate: Candidate
    parameters: dict[str, Any]
    value: float | None


@dataclass
class Plan:
    """The runs that a sweep is known to need, whether they are finished or not."""

    question: str  # names the experiment and its candidates. It stays the same when the rules change.
    stage: Literal["search", "screening", "confirmation", "finished"] = "search"
    candidates: dict[str, Candidate] = field(default_factory=dict)  # by network, the baseline first
    screened: dict[str, int] = field(default_factory=dict)  # by network: how many seeds it gets, from 0 up
    tests_screening: bool = False  # whether those runs are scored on the test split too, as a grid's are
    eliminated: set[str] = field(default_factory=set)  # networks
    finalist: Candidate | None = None
    confirmation: list[Run] = field(default_factory=list)
    start: Run | None = None  # scoring the user's starting model, which does not count as a run
    proposals: list[Proposal] = field(default_factory=list)
    awaited: list[Run] = field(default_factory=list)  # unfinished runs that the next decision waits for
    later: list[Run] = field(default_factory=list)  # unfinished runs that are needed whatever is decided
    spare: list[Run] = field(default_factory=list)  # runs that will probably be needed, for workers that would idle
    total: int = 0  # runs in the whole sweep, at most

    @property
    def todo(self) -> list[Run]:
        return self.awaited + self.later

    @property
    def confirmation_seeds(self) -> list[int]:
        return list(dict.fromkeys(run.seed for run in self.confirmation))

    def runs(self) -> list[Run]:
        """The runs of screening, and then those of confirmation."""
        screening = [
            Run(self.candidates[network], seed, self.tests_screening)
            for network, seeds in self.screened.items()
            for seed in range(seeds)
        ]
        return screening + self.confirmation
