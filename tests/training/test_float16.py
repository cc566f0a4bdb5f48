"""Training in float16, which is a GPU's default. A CPU computes it the same way, only more slowly."""

import json
import os
import subprocess
import sys

import pytest
import torch

from search_spaces.candidates import BASELINE
from tests.support import ROOT, make_experiment, save_checkpoint
from trainables.data.image_cache import ImageCache
from trainables.models.build import build_detector
from trainables.training.batches import TrainingBatches, to_device
from trainables.training.trainer import Trainer

CPU = torch.device("cpu")
OPTIMIZERS = ["auto", "SGD", "MuSGD", "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "RMSprop"]
WITH_EACH_OPTIMIZER = """
import json, sys, torch
from pathlib import Path
from search_spaces.candidates import BASELINE
from search_spaces.hashing import sha256
from tests.training.test_float16 import first_batch, make_experiment, Trainer, CPU, OPTIMIZERS
torch.set_num_threads(1)
found = {}
for optimizer in OPTIMIZERS:
    experiment = make_experiment(Path(sys.argv[1]), "fp16", model=sys.argv[2], optimizer=optimizer, batch=2, nbs=2)
    trainer, batch = Trainer(experiment, BASELINE, 0, CPU), first_batch(experiment)
    weight = trainer.model.model[0].conv.weight
    before = weight.clone()
    trainer.step(batch)
    was_skipped = trainer.scaler.get_scale() < 2**16
    trainer.scaler.update(1.0)  # so that the next steps are not skipped
    trainer.step(batch)
    trainer.step(batch)
    state = b"".join(tensor.numpy().tobytes() for tensor in trainer.model.state_dict().values())
    found[optimizer] = [was_skipped, (weight - before).abs().max().item(), sha256(state)]
print(json.dumps(found))
"""


def first_batch(experiment):
    batches = TrainingBatches(ImageCache(experiment.data.train, experiment.recipe.imgsz, 0), experiment.recipe, 0)
    return to_device(batches[0], CPU, experiment.recipe)


def test_no_optimizer_reads_fresh_memory_after_a_skipped_step(tiny_data, tmp_path):
    """glibc fills fresh memory with a byte that MALLOC_PERTURB_ sets, so any use of it would change the weights."""
    detector = build_detector(make_experiment(tiny_data).model.config, [str(number) for number in range(80)], 0)
    save_checkpoint(detector, tmp_path / "eighty.pt", 64)

    def train_with(poison):
        command = [sys.executable, "-c", WITH_EACH_OPTIMIZER, tiny_data, tmp_path / "eighty.pt"]
        variables = os.environ | {"MALLOC_PERTURB_": poison}
        result = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout.splitlines()[-1])

    found = train_with("128")
    assert found == train_with("195")
    for optimizer in OPTIMIZERS:
        was_skipped, moved, _ = found[optimizer]
        assert (was_skipped, 0 < moved < 0.5) == (True, True), optimizer


@pytest.mark.parametrize(("overflows", "diverges"), [(1, False), (3, True)])
def test_one_batch_that_overflows_is_skipped_but_most_of_an_epoch_is_divergence(tiny_data, overflows, diverges):
    experiment = make_experiment(tiny_data, "fp16")
    trainer, batch = Trainer(experiment, BASELINE, 0, CPU), first_batch(experiment)
    for step in range(trainer.steps_per_epoch):
        trainer.step(batch | {"img": batch["img"] * 1e6} if step < overflows else batch)
    assert trainer.overflows == overflows
    assert (trainer.close_epoch() is None) == diverges
    assert all(tensor.isfinite().all() for tensor in trainer.model.state_dict().values())
