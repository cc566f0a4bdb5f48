"""How a running sweep tells the outside what it is doing. The sweep itself prints nothing."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from results.sweep import DataFacts


@dataclass(frozen=True)
class RunProgress:
    """One run that is training now."""

    candidate: str
    seed: int
    epoch: float  # epochs done, with the fraction of the current one
    epochs: int
    loss: float | None  # the last epoch's mean
    score: float | None  # the latest on val, in the metric that decides


@dataclass(frozen=True)
class Progress:
    """A whole sweep at one moment."""

    stage: str
    finished: int  # runs
    total: int  # runs, at most
    completed: float  # the finished runs, and the finished share of each that is training
    training: tuple[RunProgress, ...]
    waiting: int  # runs that wait for a worker to start
    seconds_left: float | None
    metric: str  # its name, such as mAP50-95


class Listener:
    """Override the methods for what you want to hear. All are called from the main thread."""

    def data_checked(self, data: "DataFacts") -> None:
        """The data set has been read."""

    def note(self, text: str) -> None:
        """Something has happened, such as the end of a run."""

    def warn(self, text: str) -> None:
        """The user should know this, and may want to stop and change the command."""

    def progress(self, progress: Progress | None) -> None:
        """Called several times a second while trials train, and with None when they have stopped."""
