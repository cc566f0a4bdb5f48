"""The loop that trains a cohort on one stream of batches, from the store's checkpoints to its records."""

import logging
import math
import socket
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import torch

from results.credentials import redact
from results.plan import Run
from results.store.base import StoreError
from results.store.ledger import Ledger
from results.store.records import Epoch, Failure, RunRecord
from search_spaces.candidates import Untrained
from search_spaces.errors import InputError
from trainables.data.image_cache import ImageCache
from trainables.experiment import Experiment
from trainables.models.build import build_network
from trainables.tasks.detect import Scored
from trainables.training import devices
from trainables.training.batches import Batch, TrainingBatches, to_device
from trainables.training.checkpointer import Checkpointer
from trainables.training.recorder import VAL_CACHE_SHARE, Recorder
from trainables.training.timing import find_gpu_fault
from trainables.training.trainer import Trainer
from trainables.trial import Cohort, TrialStatus

OUT_OF_MEMORY = "It ran out of memory. attnsweep never changes the recipe for you: lower --batch or --imgsz."
_LOG = logging.getLogger(__name__)
_proven: set[str] = set()  # the experiments of which this process's GPU has trained a step


def train_cohort(experiment: Experiment, cohort: Cohort, store: str, status: TrialStatus) -> None:
    """Finish the cohort's runs in the store at the address `store`.

    Faults of a run, the device, the store or the input are put into `status`. Only attnsweep's own bugs are raised.
    """
    torch.set_num_threads(experiment.setup.threads)
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    cv2.setNumThreads(0)
    if (experiment.setup.precision, cohort.device) == ("bf16", "cpu") and not devices.has_native_bf16():
        status.warning = f"{socket.gethostname()} has no native bfloat16. It keeps to that precision, but slowly."
    try:
        with status.catching_faults():
            if cohort.device == "cuda" and not _gpu_can_train(experiment, cohort, status):
                return
            ledger = Ledger.open(store)
            ledger.check_access()
            status.progress.update((run.candidate.network, 0.0) for run in cohort.runs)
            with Checkpointer(ledger, experiment.id, cohort, status) as checkpointer:
                _CohortTraining(experiment, cohort, ledger, status, checkpointer).run()
    except Exception as error:
        if not devices.is_out_of_memory(error) and not devices.is_cuda_error(error):
            raise
        _proven.discard(experiment.id)
        is_memory = devices.is_out_of_memory(error)
        status.stopped_by = OUT_OF_MEMORY if is_memory else redact(devices.first_line(error))
        status.gpu_may_be_at_fault = cohort.device == "cuda"
        status.needs_new_process = devices.is_cuda_error(error)
    finally:
        status.begin(None)
    if cohort.device == "cuda" and not status.needs_new_process:
        torch.cuda.empty_cache()


def _gpu_can_train(experiment: Experiment, cohort: Cohort, status: TrialStatus) -> bool:
    """Have the GPU train one real step of the baseline, so that its faults are never put down to a candidate."""
    status.gpu = devices.gpu_id()
    if status.gpu in cohort.retired_gpus:
        status.gpu_fault = "It is retired."
    elif experiment.id not in _proven:
        status.begin("trying one step of the baseline")
        status.gpu_fault = find_gpu_fault(experiment)
        status.begin(None)
    if status.gpu_fault is None:
        _proven.add(experiment.id)
    return status.gpu_fault is None


def scored_epochs(epochs: int, train_images: int, val_images: int) -> set[int]:
    """The epochs, from 1, to score on val: about one image for 25 trained on, at most ten, and always the last."""
    count = min(math.ceil(epochs * train_images / (25 * val_images)), 10)
    return {math.ceil(epochs * point / count) for point in range(1, count + 1)}


class _CohortTraining:
    """Runs are known by their networks here, because they all have the same seed."""

    def __init__(
        self, experiment: Experiment, cohort: Cohort, ledger: Ledger, status: TrialStatus, checkpointer: Checkpointer
    ) -> None:
        self.experiment = experiment
        self.cohort = cohort
        self.status = status
        self.checkpointer = checkpointer
        self.device = devices.open_device(cohort.device)
        self.recorder = Recorder(experiment, ledger, cohort.attempt, self.device, status)
        self.runs = {run.candidate.network: run for run in cohort.runs}
        self.trainers: dict[str, Trainer] = {}
        self.resumed_at: dict[str, int] = {}
        self.scored_epochs = scored_epochs(
            experiment.recipe.epochs, len(experiment.data.train), len(experiment.data.val)
        )

    def run(self) -> None:
        for run in self.runs.values():
            with self._failing_alone(run):
                self._prepare(run)
        if self.trainers:
            self._train()

    def _prepare(self, run: Run) -> None:
        """Make the run's trainer, unless there is nothing to train."""
        network = run.candidate.network
        if record := self.recorder.usable_record(run):
            self._finish(run, record)
        elif isinstance(run.candidate, Untrained):
            model = build_network(self.experiment, run.candidate, run.seed)
            self._finish(run, self.recorder.record(run, model, self.recorder.score_on_val(run, model)))
        else:
            trainer = self.trainers[network] = Trainer(self.experiment, run.candidate, run.seed, self.device)
            self.checkpointer.resume(network, trainer)
            self.resumed_at[network] = trainer.position

    def _train(self) -> None:
        experiment, cohort, status = self.experiment, self.cohort, self.status
        threads = experiment.setup.threads + cohort.loaders
        images = ImageCache(experiment.data.train, experiment.recipe.imgsz, 1 - VAL_CACHE_SHARE, threads)
        batches = TrainingBatches(images, experiment.recipe, cohort.seed)
        first_step = min(trainer.position for trainer in self.trainers.values())

        step_began = asked_at = time.monotonic()
        status.begin("waiting for a batch")
        for step, raw in enumerate(batches.stream(first_step, cohort.loaders, self.device.type == "cuda"), first_step):
            status.data_seconds += time.monotonic() - asked_at
            batch = to_device(raw, self.device, experiment.recipe)
            # A run that resumed from a later checkpoint joins when the stream gets there.
            active = {network: trainer for network, trainer in self.trainers.items() if trainer.position == step}
            for network, trainer in active.items():
                with self._failing_alone(self.runs[network]):
                    self._step(self.runs[network], trainer, batch)
            if not self.trainers:
                return

            seconds = time.monotonic() - step_began
            step_began += seconds
            for trainer in active.values():
                trainer.seconds += seconds / len(active)
            status.images += len(active) * len(batch["img"])
            status.seconds += seconds
            self.checkpointer.save_if_due(self.trainers)
            status.begin("waiting for a batch")
            asked_at = time.monotonic()

    def _step(self, run: Run, trainer: Trainer, batch: Batch) -> None:
        self.status.begin(f"training {run.name}")
        trainer.step(batch)
        self.status.progress[run.candidate.network] = trainer.position / trainer.total_steps
        if trainer.position % trainer.steps_per_epoch == 0:
            self._close_epoch(run, trainer)
            self.status.curves[run.candidate.network] = tuple(trainer.curve)

    def _close_epoch(self, run: Run, trainer: Trainer) -> None:
        loss, epoch = trainer.close_epoch(), len(trainer.curve) + 1
        _LOG.info("%s: epoch %d, %s", run.name, epoch, "diverged" if loss is None else f"loss {loss:.3f}")
        if loss is None:
            self._check_gpu()
            self._record(run, trainer, None)
        elif epoch in self.scored_epochs:
            scored = self.recorder.score_on_val(run, trainer.ema.ema)
            trainer.curve.append(Epoch(loss=loss, map50=scored.map50, map50_95=scored.map50_95))
            if trainer.position == trainer.total_steps:
                self._record(run, trainer, scored)
        else:
            trainer.curve.append(Epoch(loss=loss))

    def _record(self, run: Run, trainer: Trainer, scored: Scored | None) -> None:
        self.status.begin(None)
        record = self.recorder.record(
            run,
            trainer.ema.ema,
            scored,
            seconds=round(trainer.seconds, 2),
            curve=tuple(trainer.curve),
            resumed_at=self.resumed_at[run.candidate.network],
        )
        self._finish(run, record)

    def _finish(self, run: Run, record: RunRecord) -> None:
        self.checkpointer.delete_checkpoints(run.candidate.network)
        self.recorder.complete(run, record)
        self._drop(run)

    def _drop(self, run: Run) -> None:
        self.trainers.pop(run.candidate.network, None)
        self.status.progress.pop(run.candidate.network, None)

    def _check_gpu(self) -> None:
        """Before a run is blamed for anything, make sure that the GPU still works."""
        if self.cohort.device == "cuda":
            devices.check_arithmetic(self.device)

    @contextmanager
    def _failing_alone(self, run: Run) -> Iterator[None]:
        """An exception from one run's own code is that run's failure. The rest of the cohort goes on."""
        try:
            yield
        except (StoreError, InputError):
            raise
        except Exception as error:
            if devices.is_out_of_memory(error) or devices.is_cuda_error(error):
                raise
            self._check_gpu()
            cause, log = redact(f"{type(error).__name__}: {error}"), redact(traceback.format_exc())
            self.status.failures.append(Failure(**run.id._asdict(), cause=cause[:1000], log=log[-20_000:]))
            self._drop(run)
