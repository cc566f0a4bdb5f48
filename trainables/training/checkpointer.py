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
from trainables.training.snapshots import Tensors, restore, snapshot
from trainables.training.trainer import Trainer
from trainables.trial import Cohort, TrialStatus


class Checkpointer:
    """Saves a cohort's runs, which it knows by their networks. Use it as a context manager.

    It uploads one checkpoint at a time, so a slow link makes checkpoints rarer and does not fill the memory.
    """

    def __init__(self, ledger: Ledger, experiment: str, cohort: Cohort, status: TrialStatus) -> None:
        self.ledger = ledger
        self.experiment = experiment
        self.cohort = cohort
        self.status = status
        self._checkpoints = {
            run.candidate.network: Checkpoints(ledger.store, run.id.key(experiment), cohort.attempt)
            for run in cohort.runs
        }
        self._saved_at = dict.fromkeys(self._checkpoints, time.monotonic())
        self._threads = ThreadPoolExecutor(2)
        self._upload: Future[None] | None = None
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        self._threads.submit(self._send_heartbeats)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._threads.shutdown()

    def resume(self, network: str, trainer: Trainer) -> None:
        """Bring a new trainer to the run's latest sound checkpoint, if it has one."""
        data = next(self._checkpoints[network].newest_first(), None)
        if data is not None:
            restore(trainer, data)
            self.status.checkpointed[network] = trainer.position

    def save_if_due(self, trainers: Mapping[str, Trainer]) -> None:
        """Between steps, save the run that has waited longest. Raises if the store refused the last checkpoint."""
        is_uploading = self._upload is not None and not self._upload.done()
        if not trainers or is_uploading:
            return
        self._wait_for_upload()
        network = min(trainers, key=self._saved_at.__getitem__)
        trainer = trainers[network]
        is_due = time.monotonic() >= self._saved_at[network] + self.cohort.checkpoint_interval
        if is_due and trainer.position > self.status.checkpointed.get(network, 0):
            self._saved_at[network] = time.monotonic()
            self._upload = self._threads.submit(self._save, network, trainer.position, snapshot(trainer))

    def delete_checkpoints(self, network: str) -> None:
        """Call this once the run's record is safe."""
        self._wait_for_upload()
        self._checkpoints[network].delete_all()

    def _wait_for_upload(self) -> None:
        upload, self._upload = self._upload, None
        if upload:
            with suppress(StoreUnavailable):  # the next one may get through
                upload.result()

    def _save(self, network: str, step: int, tensors: Tensors) -> None:
        self._checkpoints[network].save(step, safetensors.torch.save(tensors))
        self.status.checkpointed[network] = step

    def _send_heartbeats(self) -> None:
        while not self._stopped.is_set():
            heartbeat = Heartbeat(seed=self.cohort.seed, progress=dict(self.status.progress))
            with suppress(StoreError):  # checkpoints and records will report the store's fault
                self.ledger.save_heartbeat(self.experiment, self.cohort.attempt, heartbeat)
            self._stopped.wait(HEARTBEAT_SECONDS)
