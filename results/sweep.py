"""What a sweep asks. With the records of its runs, this is all that planning and reporting need."""

import time
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from results.store.records import EarlierUse, Metric, Record, Setup
from search_spaces.candidates import HostModel, Untrained
from search_spaces.hashing import digest, key_fields
from search_spaces.space import Space
from search_spaces.strict import Strict

MAX_SEEDS = 300  # screening takes up to twice as many, and must stay below the first seed of confirmation
REVISION = 2  # of sweeps that this version starts. Those of version 0.1 have 1, and keep the design they ran with.
SplitName = Literal["test", "val half", "val"]


class Rules(Strict):
    """How a sweep spends its runs and reaches its verdict."""

    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS)] = 5
    grid: bool = False
    metric: Metric = "map50_95"
    min_gain: NonNegativeFloat = 0.5  # in points, which are hundredths of mAP
    max_runs: PositiveInt | None = None
    max_hours: PositiveFloat | None = None
    slots: PositiveInt = 1  # trials at once, by which hours are turned into runs

    @property
    def confirms(self) -> bool:
        """Whether a finalist is trained again on fresh seeds."""
        return not self.grid and self.seeds > 1

    def key_fields(self) -> dict[str, Any]:
        """The rules as they go into a sweep's id."""
        released = ("seeds", "grid", "metric", "min_gain", "max_runs", "max_hours")
        return key_fields(self, always=released, never=("slots",))


class SplitFacts(BaseModel, frozen=True):
    """The size of a split, and the hash of its content."""

    images: int
    boxes: int
    digest: str
    found_images: int = 0  # in the files, before any were left out or moved to another split
    found_boxes: int = 0
    labelled_images: int | None = None  # those with at least one object
    objects: tuple[int, ...] = ()  # of each class


class ValHalf(SplitFacts, frozen=True):
    """The half of val that is held out for the verdict, where there is no test split."""

    indices: tuple[int, ...]  # of its images in val


class DataFacts(BaseModel, frozen=True):
    """What a report says about the data, which it does not have at hand."""

    classes: tuple[str, ...]
    train: SplitFacts
    val: SplitFacts
    test: SplitFacts
    notes: tuple[str, ...] = ()
    demonstration: bool = False
    source: str = ""  # as the user named it
    val_repeats_train: bool = False


class StartingModel(BaseModel, frozen=True):
    """Starting weights that may already predict the data's classes."""

    name: str  # as the user named the file
    architecture: dict[str, Any]
    knows_names: bool  # it has every class by name. Otherwise it only has as many classes, under other names.


class Sweep(Record, frozen=True, validate_by_name=True, serialize_by_alias=True):
    """One question about one experiment, as the store keeps it."""

    name: str
    space: Space
    host: HostModel
    rules: Rules
    experiment: str = Field(alias="study")  # the id of all that its runs share
    setup: Setup
    data: DataFacts
    recipe: dict[str, Any]
    architecture: dict[str, Any] = {}  # Ultralytics' description of the model
    command: str = ""
    versions: dict[str, str] = {}
    started: float = Field(default_factory=time.time)
    revision: int = 1
    start: StartingModel | None = None
    val_half: ValHalf | None = None
    earlier_use: EarlierUse = EarlierUse()
    edits: dict[str, str] = {}  # a hash of each installed package that the user has edited, such as Ultralytics

    @property
    def id(self) -> str:
        host = key_fields(self.host, always=("table", "imgsz", "classes"))
        parts = [self.experiment, self.space.key_fields(), host, self.rules.key_fields(), self.data.test.digest]
        if self.val_half:
            parts.append(self.val_half.digest)
        return digest(*parts)

    @property
    def start_candidate(self) -> Untrained | None:
        return Untrained(class_names=self.data.classes) if self.start else None

    @property
    def has_test_split(self) -> bool:
        return self.data.test.images > 0

    @property
    def verdict_split(self) -> SplitName:
        """The name of the images on which the verdict is reached."""
        if self.has_test_split and not self.rules.grid:
            return "test"
        return "val half" if self.val_half else "val"

    @property
    def verdict_images(self) -> SplitFacts:
        """The images on which the verdict is reached."""
        return self.data.test if self.verdict_split == "test" else self.val_half or self.data.val
