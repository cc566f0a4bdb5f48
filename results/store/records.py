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
Device = Literal["cpu", "cuda"]
FIRST_CONFIRMATION_SEED = 1000


class RunId(NamedTuple):
    """A run within an experiment, which is one recipe, model, data set and precision."""

    network: str
    seed: int

    def key(self, experiment: str) -> str:
        """The run's name in a store."""
        return digest(experiment, self.network, self.seed)


class Record(BaseModel, frozen=True):
    format: int = FORMAT


class Setup(Record, frozen=True):
    """The precision and threads with which a recipe was first trained on a kind of device.

    Both change a run's weights in the last bits, so every later machine uses the same.
    """

    precision: Precision
    threads: int


class AboutRun(Record, frozen=True):
    """The base of records that belong to one run."""

    network: str
    seed: int

    @property
    def run_id(self) -> RunId:
        return RunId(self.network, self.seed)


class Score(AboutRun, frozen=True):
    """A run's final weights on one split. A diverged run scores 0."""

    map50: float = 0.0
    map50_95: float = 0.0
    matches: str | None = None  # the SHA-256 of its `Matches`

    def of(self, metric: Metric) -> float:
        return self.map50 if metric == "map50" else self.map50_95


class HalfScores(AboutRun, frozen=True):
    """A run's scores on the two halves of val, for a sweep that has no test split."""

    choosing: Score  # the race goes by this half
    held_out: Score  # and the verdict by this one


class Epoch(BaseModel, frozen=True):
    """One point of a learning curve. Only some epochs are scored."""

    loss: float
    map50: float | None = None
    map50_95: float | None = None


class RunRecord(Score, frozen=True):
    """A finished run, with its score on val. It is written last, so it stands for a whole run."""

    status: Literal["done", "diverged"] = "done"
    weights_sha256: str | None = None
    extra_params: int = 0
    seconds: float = 0.0  # its share of its trials' time
    curve: tuple[Epoch, ...] = ()
    picked: tuple[Pair, ...] = ()  # what a softmax relaxation chose
    attempt: str = ""
    resumed_at: int = 0  # the step of the checkpoint that the last attempt began from
    probe: tuple[float, ...] = ()  # some of its outputs for a fixed image, by which export checks the rebuilt model
    about: dict[str, Any] = {}  # the candidate's name and modules, the machine and the versions

    @property
    def may_have_only_overflowed(self) -> bool:
        """Version 0.1 called a float16 run diverged after a single overflow, so such a run is trained again."""
        return self.status == "diverged" and self.about.get("precision") == "fp16" and "revision" not in self.about


class Cost(Record, frozen=True):
    """What inference costs for each image, measured in turn with the baseline."""

    network: str
    gflops: float
    baseline_gflops: float
    milliseconds: float
    baseline_milliseconds: float
    device: str
    batch: int = 1
    slowdown_interval: tuple[float, float] | None = None  # 95%, of its time over the baseline's time


class Failure(AboutRun, frozen=True):
    """One attempt at a run that ended in an error."""

    cause: str
    log: str = ""
    gave_up: bool = False  # the sweep stopped trying this candidate
    time: float = Field(default_factory=time.time)


class Heartbeat(Record, frozen=True):
    """A trial's sign of life."""

    seed: int
    progress: dict[str, float]  # by network, from 0 to 1
    time: float = Field(default_factory=time.time)


class EarlierUse(BaseModel, frozen=True):
    """What other sweeps had already seen of a question's candidates when it was first asked."""

    first_fresh_seed: int = FIRST_CONFIRMATION_SEED  # none of its candidates had been trained from this seed on
    rivals: int = 0  # other candidates, from among which the user may have picked these


class Look(Record, frozen=True):
    """One verdict that a sweep has given. Each spends part of its error budget."""

    candidate: str | None  # the finalist's network; None for a grid
    seeds: int
    metric: Metric
    split: str  # the digest of the images it was scored on
