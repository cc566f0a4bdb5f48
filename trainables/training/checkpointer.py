"""Checkpoints and heartbeats, sent from threads so that training never waits for the store."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Self

import safetensors.torch

from results.store.base import StoreError, StoreUnavailable
from results.store.checkpoints import Checkpoints
from results.store.ledger import HEARTBEAT_SECONDS, Ledger
from results.store.records import Heartbeat
from trainables.job import Cohort, TrialStatus
from trainables.training.snapshots import Tensors, restore, snapshot
from trainables.training.trainer import Trainer


class Checkpointer:
    """One upload at a time, so a slow link makes checkpoints rarer instead of filling the memory."""

    def __init__(self, ledger: Ledger, study: str, cohort: Cohort, report: TrialStatus) -> None:
        self.ledger, self.study, self.cohort, self.report = ledger, study, cohort, report
        self._shelves = {
            task.run.network: Checkpoints(ledger.store, task.run.key(study), cohort.attempt) for task in cohort.tasks
        }
        self._saved_at = dict.fromkeys(self._shelves, time.monotonic())
        self._threads = ThreadPoolExecutor(2)
        self._upload: Future[None] | None = None
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        self._threads.submit(self._beat)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._threads.shutdown()

    def resume(self, network: str, learner: Trainer) -> None:
        if (data := next(self._shelves[network].newest_first(), None)) is not None:
            restore(learner, data)
            self.report.checkpointed[network] = learner.position

    def tend(self, learners: Mapping[str, Trainer]) -> None:
        """Between steps: checkpoint the run that has waited longest, if it is due. Raises if the store refused one."""
        if not learners or (self._upload and not self._upload.done()):
            return
        self._settle()
        network = min(learners, key=self._saved_at.__getitem__)
        learner, due = learners[network], self._saved_at[network] + self.cohort.checkpoint_interval
        if time.monotonic() >= due and learner.position > self.report.checkpointed.get(network, 0):
            self._saved_at[network] = time.monotonic()
            self._upload = self._threads.submit(self._save, network, learner.position, snapshot(learner))

    def clear(self, network: str) -> None:
        """Once the run's record is safe."""
        self._settle()
        self._shelves[network].clear()

    def _settle(self) -> None:
        upload, self._upload = self._upload, None
        if upload:
            with suppress(StoreUnavailable):  # the next one may get through
                upload.result()

    def _save(self, network: str, step: int, tensors: Tensors) -> None:
        self._shelves[network].save(step, safetensors.torch.save(tensors))
        self.report.checkpointed[network] = step

    def _beat(self) -> None:
        while not self._stopped.is_set():
            with suppress(StoreError):  # checkpoints and records report a store's faults
                heartbeat = Heartbeat(seed=self.cohort.seed, progress=dict(self.report.progress))
                self.ledger.beat(self.study, self.cohort.attempt, heartbeat)
            self._stopped.wait(HEARTBEAT_SECONDS)
