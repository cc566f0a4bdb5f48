"""What the driver gives a worker for one trial, and what the worker says back. Both are plain data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from results.credentials import redact
from results.plan import Run
from results.store.base import StoreError, StoreUnavailable
from results.store.records import Device, Epoch, Failure
from search_spaces.errors import InputError

CHECKPOINTS_PER_INTERVAL = 4  # that one trial writes, at most


@dataclass(frozen=True)
class Cohort:
    """Runs of one seed, which one trial trains side by side on the same batches. Only `runs` affects any result."""

    runs: tuple[Run, ...]
    attempt: str  # names this trial in the store
    device: Device = "cpu"
    loaders: int = 0  # processes that make batches
    checkpoint_seconds: float = 60.0
    retired_gpus: frozenset[str] = frozenset()  # a worker that has one of these must not train

    @property
    def seed(self) -> int:
        return self.runs[0].seed

    @property
    def checkpoint_interval(self) -> float:
        """Seconds between one run's checkpoints. A large cohort's are further apart, so that they cost it no more."""
        return self.checkpoint_seconds * max(1, len(self.runs) / CHECKPOINTS_PER_INTERVAL)

    @property
    def name(self) -> str:
        return f"{' + '.join(run.candidate.name for run in self.runs)}, seed {self.seed}"


@dataclass
class TrialStatus:
    """The state of a trial, which its worker keeps up to date. Finished runs are in the store, not here."""

    # By network
    progress: dict[str, float] = field(default_factory=dict)  # from 0 to 1, of the runs that are training
    checkpointed: dict[str, int] = field(default_factory=dict)  # the last step that was saved
    curves: dict[str, tuple[Epoch, ...]] = field(default_factory=dict)

    images: int = 0  # trained on so far, counted once for each run
    seconds: float = 0.0  # that those steps took
    data_seconds: float = 0.0  # of those, the wait for batches
    activity: str | None = None  # what it is doing. None during work that may rightly take long, such as a download.
    activity_count: int = 0  # rises with every step, so that the driver can notice a trial that hangs
    gpu: str | None = None  # which GPU it has, such as "GPU 1 of node-a"
    warning: str | None = None

    # How it ended, if not well
    failures: list[Failure] = field(default_factory=list)  # of single runs, whose own code raised an error
    stopped_by: str | None = None  # why the whole cohort stopped, if that may not happen again
    gpu_may_be_at_fault: bool = False  # for that stop
    needs_new_process: bool = False  # because CUDA cannot recover from its error
    gpu_fault: str | None = None  # why its GPU cannot train at all
    fatal: str | None = None  # why no trial can go on

    def begin(self, activity: str | None) -> None:
        """Note the start of a short piece of work, such as one step."""
        self.activity = activity
        self.activity_count += 1

    @contextmanager
    def catching_faults(self) -> Iterator[None]:
        """Record a fault of the store, the disk or the input here, in place of raising it."""
        try:
            yield
        except StoreUnavailable as error:
            self.stopped_by = str(error)
        except (StoreError, InputError, OSError) as error:
            self.fatal = redact(str(error).strip().splitlines()[-1])
