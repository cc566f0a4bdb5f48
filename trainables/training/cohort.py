"""The loop that trains a cohort on one stream of batches, from the store's checkpoints to its records."""

import importlib.metadata
import logging
import socket
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import cv2
import safetensors.torch
import torch

from results.credentials import redact
from results.store.base import StoreError
from results.store.ledger import Ledger, open_store
from results.store.records import Epoch, Failure, RunRecord, Score
from results.sweep import Run
from search_spaces.errors import InputError
from trainables.attention.frequency import picked_pairs
from trainables.data.image_cache import ImageCache
from trainables.job import Cohort, Experiment, TrialStatus
from trainables.models.build import is_attention
from trainables.tasks.detect import Scored, curve_epochs, score
from trainables.training.batches import TrainingBatches
from trainables.training.checkpointer import Checkpointer
from trainables.training.snapshots import copies
from trainables.training.trainer import Trainer, build_network, device_label, to_device
from trainables.worker.node import native_bf16

_LOG = logging.getLogger(__name__)


def train_cohort(study: Experiment, cohort: Cohort, store: str, report: TrialStatus) -> None:
    """Finish the cohort's tasks in the store. Faults that are not attnsweep's own go into `report`, not raised."""
    torch.set_num_threads(study.setup.threads)
    torch.use_deterministic_algorithms(True, warn_only=True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    cv2.setNumThreads(0)
    if (study.setup.precision, cohort.device) == ("bf16", "cpu") and not native_bf16():
        report.warning = f"{socket.gethostname()} has no native bfloat16. It keeps to that precision, but slowly."
    try:
        with report.catching():
            ledger = Ledger(open_store(store))
            ledger.check_access()
            report.progress.update((task.run.network, 0.0) for task in cohort.tasks)
            with Checkpointer(ledger, study.id, cohort, report) as keeper:
                _Training(study, cohort, ledger, report, keeper).run()
    except Exception as error:
        if not _is_out_of_memory(error):
            raise
        report.lost = "Out of memory. The recipe is never changed for you: lower --batch or --imgsz, or share less."
    if cohort.device != "cpu":
        torch.cuda.empty_cache()


def _is_out_of_memory(error: Exception) -> bool:
    words = ("out of memory", "can't allocate memory", "_ALLOC_FAILED")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(word in str(error) for word in words)


class _Training:
    def __init__(
        self, study: Experiment, cohort: Cohort, ledger: Ledger, report: TrialStatus, keeper: Checkpointer
    ) -> None:
        self.study, self.cohort, self.ledger, self.report, self.keeper = study, cohort, ledger, report, keeper
        self.device = torch.device(cohort.device)
        self.tasks = {task.run.network: task for task in cohort.tasks}
        self.learners: dict[str, Trainer] = {}
        self.resumed_at: dict[str, int] = {}
        self.scored_epochs = curve_epochs(study.recipe, len(study.data.train), len(study.data.val))

    @cached_property
    def val(self) -> ImageCache:
        return ImageCache(self.study.data.val, self.study.recipe.imgsz, share=0.2)

    def run(self) -> None:
        for network, task in self.tasks.items():
            with self._isolated(task):
                if record := self.ledger.run(self.study.id, task.run):
                    self._conclude(task, record)
                    continue
                learner = self.learners[network] = Trainer(self.study, task.candidate, task.seed, self.device)
                self.keeper.resume(network, learner)
                self.resumed_at[network] = learner.position
        if self.learners:
            self._train()

    def _train(self) -> None:
        recipe, cohort = self.study.recipe, self.cohort
        images = ImageCache(self.study.data.train, recipe.imgsz, 0.8, self.study.setup.threads + cohort.loaders)
        start = min(learner.position for learner in self.learners.values())
        batches = TrainingBatches(images, recipe, cohort.seed).stream(start, cohort.loaders, self.device.type == "cuda")
        clock = asked = time.monotonic()
        for step, raw in enumerate(batches, start):
            waited = time.monotonic() - asked
            batch = to_device(raw, self.device, recipe)
            # A run that resumed from a later checkpoint joins when the stream gets there.
            active = {network: learner for network, learner in self.learners.items() if learner.position == step}
            for network, learner in active.items():
                with self._isolated(self.tasks[network]):
                    learner.step(batch)
                    self.report.progress[network] = learner.position / learner.steps
                    if learner.position % learner.per_epoch == 0:
                        self._close_epoch(self.tasks[network], learner)
                        self.report.curves[network] = tuple(learner.curve)
            if not self.learners:
                return
            last, clock = clock, time.monotonic()
            for learner in active.values():
                learner.seconds += (clock - last) / len(active)
            self.report.images += len(active) * len(batch["img"])
            self.report.seconds += clock - last
            self.report.data_seconds += waited
            self.keeper.tend(self.learners)
            asked = time.monotonic()

    @contextmanager
    def _isolated(self, task: Run) -> Iterator[None]:
        """One run's exception is that run's failure. The rest of the cohort goes on."""
        try:
            yield
        except (StoreError, InputError):
            raise
        except Exception as error:
            if _is_out_of_memory(error):
                raise
            cause, log = redact(f"{type(error).__name__}: {error}"), redact(traceback.format_exc())
            self.report.failures.append(Failure(**task.run._asdict(), cause=cause[:1000], log=log[-20_000:]))
            self._retire(task)

    def _retire(self, task: Run) -> None:
        self.learners.pop(task.run.network, None)
        self.report.progress.pop(task.run.network, None)

    def _close_epoch(self, task: Run, learner: Trainer) -> None:
        loss = learner.close_epoch()
        outcome = "diverged" if loss is None else f"loss {loss:.3f}"
        _LOG.info("%s, seed %d: epoch %d, %s", task.candidate.name, task.seed, len(learner.curve) + 1, outcome)
        if loss is None:
            self._record(task, learner, None)
        elif len(learner.curve) + 1 not in self.scored_epochs:
            learner.curve.append(Epoch(loss=loss))
        else:
            scored = score(learner.ema.ema, self.val, self.study.recipe, self.device)
            learner.curve.append(Epoch(loss=loss, map50=scored.map50, map50_95=scored.map50_95))
            if learner.position == learner.steps:
                self._record(task, learner, scored)

    def _saved(self, task: Run, scored: Scored | None) -> Score:
        if scored is None:
            return Score(**task.run._asdict())
        matches = self.ledger.add_blob("matches", scored.matches.to_bytes())
        return Score(**task.run._asdict(), map50=scored.map50, map50_95=scored.map50_95, matches=matches)

    def _record(self, task: Run, learner: Trainer, scored: Scored | None) -> None:
        """Without a score, the run has diverged."""
        final = learner.ema.ema
        weights = (
            self.ledger.add_blob("weights", safetensors.torch.save(copies(final.state_dict()))) if scored else None
        )
        record = RunRecord(
            **dict(self._saved(task, scored)),
            status="done" if scored else "diverged",
            weights_sha256=weights,
            extra_params=sum(p.numel() for name, p in final.named_parameters() if is_attention(name)),
            seconds=round(learner.seconds, 2),
            curve=tuple(learner.curve),
            picked=picked_pairs(final) if scored else (),
            attempt=self.cohort.attempt,
            resumed_at=self.resumed_at[task.run.network],
            about={
                "candidate": task.candidate.name,
                "modules": [vars(attachment) for attachment in task.candidate.attachments],
                "device": device_label(self.device),
                "torch": importlib.metadata.version("torch"),
                **self.study.setup.model_dump(exclude={"format"}),
            },
        )
        self._conclude(task, self.ledger.add_run(self.study.id, record))

    def _conclude(self, task: Run, record: RunRecord) -> None:
        """`record` may be another sweep's, so the test score is always that of the stored weights."""
        study = self.study
        self.keeper.clear(task.run.network)
        if task.test and not self.ledger.test(study.id, study.data.test.digest, task.run):
            scored = None
            if record.weights_sha256:
                model = build_network(study, task.candidate, task.seed)
                model.load_state_dict(safetensors.torch.load(self.ledger.blob("weights", record.weights_sha256)))
                scored = score(model, ImageCache(study.data.test, study.recipe.imgsz, 0), study.recipe, self.device)
            self.ledger.add_test(study.id, study.data.test.digest, self._saved(task, scored))
        self._retire(task)
