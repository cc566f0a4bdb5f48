"""What a store holds besides tensors. docs/store.md gives the layout."""

import time
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from search_spaces.frequencies import Pair
from search_spaces.hashing import digest

FORMAT = 1
Metric = Literal["map50_95", "map50"]
METRICS: dict[Metric, str] = {"map50_95": "mAP50-95", "map50": "mAP50"}
Precision = Literal["fp32", "bf16", "fp16"]


class RunId(NamedTuple):
    """A run within a study, which is one recipe, model, data set and precision."""

    network: str
    seed: int

    def key(self, study: str) -> str:
        return digest(study, self.network, self.seed)


class Record(BaseModel, frozen=True):
    format: int = FORMAT


class Setup(Record, frozen=True):
    """What the first machine to train a recipe chose for all that follow, since both change a run's bits."""

    precision: Precision
    threads: int


class AboutRun(Record, frozen=True):
    network: str
    seed: int

    @property
    def run(self) -> RunId:
        return RunId(self.network, self.seed)


class Score(AboutRun, frozen=True):
    """A run's final weights on one split. A diverged run scores 0."""

    map50: float = 0.0
    map50_95: float = 0.0
    matches: str | None = None  # the SHA-256 of its `Matches`

    def of(self, metric: Metric) -> float:
        return self.map50 if metric == "map50" else self.map50_95


class Epoch(BaseModel, frozen=True):
    loss: float
    map50: float | None = None
    map50_95: float | None = None


class RunRecord(Score, frozen=True):
    """A finished run, with its score on val. Written last, and never again."""

    status: Literal["done", "diverged"] = "done"
    weights_sha256: str | None = None
    extra_params: int = 0
    seconds: float = 0.0  # its share of its trials' time
    curve: tuple[Epoch, ...] = ()
    picked: tuple[Pair, ...] = ()  # what a softmax relaxation chose
    attempt: str = ""
    resumed_at: int = 0  # the step of the checkpoint that the last attempt began from
    about: dict[str, Any] = {}  # the candidate's name and modules, the machine and the versions


class Cost(Record, frozen=True):
    """Of inference on one image, beside the baseline's at the same time."""

    network: str
    gflops: float
    baseline_gflops: float
    milliseconds: float
    baseline_milliseconds: float
    device: str


class Failure(AboutRun, frozen=True):
    cause: str
    log: str = ""
    gave_up: bool = False  # the sweep stopped trying this candidate
    time: float = Field(default_factory=time.time)


class Heartbeat(Record, frozen=True):
    """A trial's sign of life."""

    seed: int
    progress: dict[str, float]  # by network, from 0 to 1
    time: float = Field(default_factory=time.time)


class Look(Record, frozen=True):
    """One verdict that a sweep has given. Each spends part of its error budget."""

    candidate: str | None  # the finalist's network; None for a grid
    seeds: int
    metric: Metric
    split: str  # the digest of the images it was scored on
