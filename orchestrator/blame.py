"""Deciding who is at fault when runs fail or their workers are lost: a candidate, a GPU, or nobody."""

from collections import Counter, defaultdict
from typing import Literal

from results.plan import Run
from results.store.records import RunId
from search_spaces.candidates import BASELINE

MAX_FAILURES = 3  # errors in a row from one candidate's own code
MAX_LOSSES = 6  # of one run's worker, with no new checkpoint between them
Culprit = Literal["nobody yet", "the GPU", "the candidate"]


class Blame:
    """A worker is lost if it crashes, hangs, runs out of memory or meets a CUDA error. The cause is then unknown."""

    def __init__(self) -> None:
        self.retired_gpus: dict[str, str] = {}  # each with its cause
        self._failures: Counter[str] = Counter()  # by network
        self._losses: dict[RunId, list[str | None]] = defaultdict(list)  # the GPU of each, if it may be at fault
        self._checkpointed: dict[RunId, int] = {}
        self._excused_by: dict[str, str] = {}  # by network: the GPU that was retired in its place

    def succeeded(self, run: Run) -> None:
        self._failures[run.candidate.network] = 0

    def failed(self, run: Run) -> bool:
        """Count an error in the run's own code. Returns whether to give its candidate up."""
        self._failures[run.candidate.network] += 1
        return self._failures[run.candidate.network] >= MAX_FAILURES

    def losses(self, run: Run) -> int:
        return len(self._losses.get(run.id, ()))

    def lost(self, run: Run, checkpointed: int, gpu: str | None, cause: str, other_gpus: bool) -> Culprit:
        """Count the loss of the run's worker.

        Args:
            run: A run that the worker had not finished.
            checkpointed: The step of its last checkpoint. A run that makes progress is never given up.
            gpu: The worker's GPU, if that may be at fault.
            cause: What happened.
            other_gpus: Whether the sweep has another GPU that works.
        """
        if checkpointed > self._checkpointed.get(run.id, 0):
            self._checkpointed[run.id] = checkpointed
            self._losses[run.id].clear()
        if gpu in self.retired_gpus:
            return "nobody yet"
        losses, network = self._losses[run.id], run.candidate.network
        losses.append(gpu)
        if len(losses) < MAX_LOSSES:
            return "nobody yet"

        # The baseline's code is known to work. A candidate gets one chance to show the same on another GPU.
        may_be_excused = network == BASELINE.network or (other_gpus and network not in self._excused_by)
        suspect, count = Counter(losses).most_common(1)[0]
        if suspect and 2 * count >= len(losses) and may_be_excused:
            self._excused_by[network] = suspect
            self.retire(suspect, cause)
            return "the GPU"
        if network in self._excused_by:  # it fails everywhere, so that GPU was not at fault
            self.retired_gpus.pop(self._excused_by[network], None)
        return "the candidate"

    def retire(self, gpu: str, cause: str) -> None:
        """Give no more work to a GPU, and forget the losses on it."""
        self.retired_gpus.setdefault(gpu, cause)
        for run_id, losses in self._losses.items():
            self._losses[run_id] = [lost_on for lost_on in losses if lost_on != gpu]
