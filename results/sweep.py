"""What a sweep asks, what is known so far, and what the planner makes of the two."""

import time
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from results.store.records import Metric, Record, RunId, RunRecord, Score, Setup
from search_spaces.candidates import Candidate, HostModel
from search_spaces.hashing import digest
from search_spaces.space import Space
from search_spaces.strict import Strict

FIRST_CONFIRMATION_SEED = 1000
MAX_SEEDS = 300  # screening takes up to twice as many, and must stay below the confirmation's


class Rules(Strict):
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS)] = 5
    grid: bool = False
    metric: Metric = "map50_95"
    min_gain: NonNegativeFloat = 0.5  # in points, which are hundredths
    max_runs: PositiveInt | None = None
    max_hours: PositiveFloat | None = None
    slots: PositiveInt = 1  # trials at once, which turns hours into runs


class SplitFacts(BaseModel, frozen=True):
    images: int
    boxes: int
    digest: str
    found_images: int = 0  # in the files, before any were left out or moved to another split
    found_boxes: int = 0


class DataFacts(BaseModel, frozen=True):
    classes: tuple[str, ...]
    train: SplitFacts
    val: SplitFacts
    test: SplitFacts
    notes: tuple[str, ...] = ()
    demonstration: bool = False


class Sweep(Record, frozen=True):
    """All that planning and reporting need, so that both work from the store alone."""

    name: str
    space: Space
    host: HostModel
    rules: Rules
    study: str
    setup: Setup
    data: DataFacts
    recipe: dict[str, Any]
    architecture: dict[str, Any] = {}  # Ultralytics' description of the model
    command: str = ""
    versions: dict[str, str] = {}
    started: float = Field(default_factory=time.time)

    @property
    def id(self) -> str:
        return digest(
            self.study, self.space, self.host, self.rules.model_dump(exclude={"slots"}), self.data.test.digest
        )


@dataclass(frozen=True)
class Evidence:
    runs: Mapping[RunId, RunRecord] = field(default_factory=dict)
    tests: Mapping[RunId, Score] = field(default_factory=dict)
    given_up: Set[str] = frozenset()  # networks


class Run(NamedTuple):
    candidate: Candidate
    seed: int
    test: bool = False  # also score it on the test split

    @property
    def run(self) -> RunId:
        return RunId(self.candidate.network, self.seed)

    def done(self, evidence: Evidence) -> bool:
        run = self.run
        return run in evidence.runs and (not self.test or run in evidence.tests)


class Proposal(NamedTuple):
    """One point of a search, in Optuna's terms."""

    candidate: Candidate
    parameters: dict[str, Any]
    value: float | None


@dataclass
class Plan:
    """The runs that a sweep is known to need, finished or not."""

    question: str  # identifies the sweep across changes of its rules, for the error budget
    stage: Literal["search", "screening", "confirmation", "finished"] = "search"
    candidates: dict[str, Candidate] = field(default_factory=dict)  # by network, the baseline first
    screened: dict[str, int] = field(default_factory=dict)  # by network: it has the seeds from 0 up to this
    eliminated: set[str] = field(default_factory=set)
    finalist: Candidate | None = None
    confirmation: list[Run] = field(default_factory=list)
    proposals: list[Proposal] = field(default_factory=list)
    todo: list[Run] = field(default_factory=list)  # unfinished; first those that the next decision waits for
    blocking: int = 0  # how many of them it waits for
    spare: list[Run] = field(default_factory=list)  # likely to be needed, for workers that would idle
    total: int = 0  # runs in the whole sweep, at most

    def tasks(self) -> list[Run]:
        screening = (Run(self.candidates[net], seed) for net, count in self.screened.items() for seed in range(count))
        return [*screening, *self.confirmation]
