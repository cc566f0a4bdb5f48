"""Scoring a run and writing it to the store. This also mends a stored run that has lost a file."""

import importlib.metadata
from typing import Any

import safetensors.torch
import torch

from results.plan import Run
from results.store.base import LostFile
from results.store.ledger import BlobKind, Ledger
from results.store.records import RunRecord, Score
from results.sweep import REVISION
from trainables.attention.frequency import picked_pairs
from trainables.data.image_cache import ImageCache
from trainables.experiment import Experiment
from trainables.models.build import build_network, is_attention
from trainables.models.probe import probe_outputs
from trainables.tasks.detect import Scored, score
from trainables.training.devices import device_label
from trainables.training.snapshots import copies
from trainables.trial import TrialStatus

VAL_CACHE_SHARE = 0.2  # of the image cache. The training images get the rest.


class Recorder:
    """Serves one trial."""

    def __init__(
        self, experiment: Experiment, ledger: Ledger, attempt: str, device: torch.device, status: TrialStatus
    ) -> None:
        self.experiment = experiment
        self.ledger = ledger
        self.attempt = attempt
        self.device = device
        self.status = status
        self._val_images: ImageCache | None = None

    def score_on_val(self, run: Run, model: Any) -> Scored:
        if self._val_images is None:
            self.status.begin(None)
            self._val_images = ImageCache(self.experiment.data.val, self.experiment.recipe.imgsz, VAL_CACHE_SHARE)
        return self._score(run, model, self._val_images)

    def _score(self, run: Run, model: Any, images: ImageCache) -> Scored:
        scored = score(
            model, images, self.experiment.recipe, self.device, lambda: self.status.begin(f"scoring {run.name}")
        )
        self.status.begin(None)
        return scored

    def usable_record(self, run: Run) -> RunRecord | None:
        """The run's stored record, unless it must be trained again."""
        record = self.ledger.run(self.experiment.id, run.id)
        if record is None or record.may_have_only_overflowed or self._is_lost("weights", record.weights_sha256):
            return None
        return record

    def record(self, run: Run, model: Any, scored: Scored | None, **facts: Any) -> RunRecord:
        """Store a run that has ended. Without a score it has diverged. `facts` are further fields of the record.

        If another sweep has finished the same run first, that one's record stands and is returned.
        """
        experiment = self.experiment
        if scored:
            weights = safetensors.torch.save(copies(model.state_dict()))
            facts["weights_sha256"] = self.ledger.add_blob("weights", weights)
            facts["picked"] = picked_pairs(model)
            facts["probe"] = probe_outputs(model, experiment.recipe.imgsz)
        record = RunRecord(
            **dict(self._stored_score(run, scored)),
            **facts,
            status="done" if scored else "diverged",
            extra_params=sum(tensor.numel() for name, tensor in model.named_parameters() if is_attention(name)),
            attempt=self.attempt,
            about={
                "candidate": run.candidate.name,
                "modules": [attachment.as_dict() for attachment in run.candidate.attachments],
                "device": device_label(self.device),
                "torch": importlib.metadata.version("torch"),
                "revision": REVISION,
                "precision": experiment.setup.precision,
                "threads": experiment.setup.threads,
            },
        )
        if self.ledger.add_run(experiment.id, record) == record:
            return record
        if standing := self.usable_record(run):
            return standing
        self.ledger.replace_run(experiment.id, record)
        return record

    def complete(self, run: Run, record: RunRecord) -> None:
        """Make what a stored run still lacks: matches that are lost, and its score on the test split.

        The record may be another sweep's, so both are always made from the stored weights.
        """
        experiment, test = self.experiment, self.experiment.data.test
        if record.attempt != self.attempt and self._is_lost("matches", record.matches):
            rescored = self._stored_score(run, self.score_on_val(run, self._stored_model(run, record)))
            if rescored.matches != record.matches:  # as on another kind of processor
                self.ledger.replace_run(experiment.id, record.model_copy(update=dict(rescored)))
        if not run.test:
            return
        known = self.ledger.test(experiment.id, test.digest, run.id)
        if known is None or record.attempt == self.attempt or self._is_lost("matches", known.matches):
            scored = None
            if record.weights_sha256:
                scored = self._score(run, self._stored_model(run, record), ImageCache(test, experiment.recipe.imgsz, 0))
            self.ledger.save_test(experiment.id, test.digest, self._stored_score(run, scored))

    def _stored_score(self, run: Run, scored: Scored | None) -> Score:
        if scored is None:
            return Score(**run.id._asdict())
        matches = self.ledger.add_blob("matches", scored.matches.to_bytes())
        return Score(**run.id._asdict(), map50=scored.map50, map50_95=scored.map50_95, matches=matches)

    def _stored_model(self, run: Run, record: RunRecord) -> Any:
        assert record.weights_sha256
        model = build_network(self.experiment, run.candidate, run.seed)
        model.load_state_dict(safetensors.torch.load(self.ledger.blob("weights", record.weights_sha256)))
        return model

    def _is_lost(self, kind: BlobKind, name: str | None) -> bool:
        try:
            if name:
                self.ledger.blob(kind, name)
        except LostFile:
            return True
        return False
