"""What a worker is given and what it hands back. Plain data, so the driver needs no torch."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from results.credentials import redact
from results.store.base import StoreError, StoreUnavailable
from results.store.records import Epoch, Failure, Setup
from results.sweep import Run
from search_spaces.errors import InputError
from search_spaces.hashing import digest
from search_spaces.recipe import Recipe
from trainables.attention.user_class import ClassSource
from trainables.data.dataset import Dataset
from trainables.models.find import TRAINING_VERSION, ULTRALYTICS, Model

CHECKPOINTS_PER_INTERVAL = 4  # that one trial writes, at most


def recipe_key(recipe: Recipe, model: Model, data: Dataset) -> str:
    """All that decides a run's result but its network, its seed and the precision. It holds no name or path."""
    # Class names matter only in choosing which rows of a pretrained head are kept.
    start = (model.weights.stem, data.names if recipe.cls_remap else None) if model.weights else None
    content = (len(data.names), data.train.digest, data.val.digest)
    return digest(TRAINING_VERSION, ULTRALYTICS, recipe.hyperparameters(), model.config, start, content)


@dataclass(frozen=True)
class Experiment:
    """What all of a sweep's runs share."""

    recipe: Recipe
    model: Model
    data: Dataset
    setup: Setup
    sources: dict[str, ClassSource] = field(default_factory=dict)  # users' classes, by digest

    @cached_property
    def id(self) -> str:
        return digest(recipe_key(self.recipe, self.model, self.data), self.setup.precision)


@dataclass(frozen=True)
class Cohort:
    """Runs of one seed, and how to train them. Nothing here but the tasks changes a result."""

    tasks: tuple[Run, ...]
    attempt: str
    device: str = "cpu"
    loaders: int = 0
    checkpoint_seconds: float = 60.0

    @property
    def seed(self) -> int:
        return self.tasks[0].seed

    @property
    def checkpoint_interval(self) -> float:
        """Seconds between one run's checkpoints. A large cohort's are further apart, so they cost it no more."""
        return self.checkpoint_seconds * max(1, len(self.tasks) / CHECKPOINTS_PER_INTERVAL)

    @property
    def name(self) -> str:
        return f"{' + '.join(task.candidate.name for task in self.tasks)}, seed {self.seed}"


@dataclass
class TrialStatus:
    """A cohort's state, which the worker keeps current. Finished runs are in the store, not here."""

    progress: dict[str, float] = field(default_factory=dict)  # from 0 to 1, by network, for those in training
    checkpointed: dict[str, int] = field(default_factory=dict)  # the last step saved, by network
    curves: dict[str, tuple[Epoch, ...]] = field(default_factory=dict)  # so far, by network
    images: int = 0  # trained on so far, counted once for each run
    seconds: float = 0.0  # that their steps took
    data_seconds: float = 0.0  # of those, the wait for batches
    warning: str | None = None
    failures: list[Failure] = field(default_factory=list)
    lost: str | None = None  # why the whole cohort stopped, if that may not happen again
    fatal: str | None = None  # why no cohort can go on

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Takes the faults of the store, the disk and the input."""
        try:
            yield
        except StoreUnavailable as error:
            self.lost = str(error)
        except (StoreError, InputError, OSError) as error:
            self.fatal = redact(str(error).strip().splitlines()[-1])
