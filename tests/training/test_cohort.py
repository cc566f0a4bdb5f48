"""A run's result depends on nothing but its key."""

import random
import threading
from dataclasses import replace

import pytest
import safetensors.torch
import torch

from results.store.address import open_store
from results.store.checkpoints import Checkpoints
from results.store.ledger import Ledger
from results.store.records import RunId
from search_spaces.candidates import BASELINE
from tests.support import ROOT, candidates_for, make_experiment, train
from trainables.attention.capture import capture
from trainables.data.image_cache import ImageCache
from trainables.training.batches import TrainingBatches, to_device
from trainables.training.snapshots import restore, snapshot
from trainables.training.trainer import Trainer

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def own_experiment(data, name, precision="fp32", **settings):
    variant = f"own_modules:{name}"
    experiment = make_experiment(data, precision, [capture(variant, [ROOT / "tests/fixtures"])], **settings)
    return experiment, candidates_for(experiment, variant=variant, stages="p3")[0]


def hashes(records):
    return [record.weights_sha256 for record in records]


def batches_of(experiment, seed=0):
    return TrainingBatches(ImageCache(experiment.data.train, experiment.recipe.imgsz, 0.8), experiment.recipe, seed)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_weights_are_the_same_alone_or_in_a_cohort_with_any_loaders(tiny_data, tmp_path, precision, device):
    experiment, noisy = own_experiment(tiny_data, "Noisy", precision, epochs=2)
    field = [BASELINE, *candidates_for(experiment, variant="ca"), noisy]
    _, together = train(experiment, field, tmp_path / "together", loaders=2, device=device)
    alone = [train(experiment, [candidate], tmp_path / "alone", device=device)[1][0] for candidate in reversed(field)][
        ::-1
    ]
    assert hashes(together) == hashes(alone)
    assert len(set(hashes(together))) == 3


def test_batches_differ_by_seed_and_step_and_by_nothing_else(tiny_data):
    experiment = make_experiment(tiny_data)
    expected = [batches_of(experiment)[step]["img"] for step in range(15)]
    assert not torch.equal(expected[0], batches_of(experiment, seed=1)[0]["img"])
    assert not torch.equal(expected[0], expected[5])
    stop = threading.Event()

    def draw():
        while not stop.is_set():
            random.random()

    threading.Thread(target=draw).start()
    try:
        batches = batches_of(experiment)
        assert all(torch.equal(batches[step]["img"], expected[step]) for step in (14, 3, 9, 10, 0))
    finally:
        stop.set()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("model", "optimizer", "precision"),
    [("yolo26n", "MuSGD", "bf16"), ("yolo11n", "AdamW", "bf16"), ("yolov8n", "SGD", "fp32")],
)
def test_a_snapshot_at_any_step_continues_to_the_same_bits(tiny_data, model, optimizer, precision, device):
    experiment, noisy = own_experiment(tiny_data, "Noisy", precision, model=f"{model}.yaml", optimizer=optimizer)
    batches, device = batches_of(experiment), torch.device(device)

    def run(restart_at):
        trainer = Trainer(experiment, noisy, 0, device)
        for step in range(len(batches)):
            if step in restart_at:
                saved, trainer = safetensors.torch.save(snapshot(trainer)), Trainer(experiment, noisy, 0, device)
                restore(trainer, saved)
            trainer.step(to_device(batches[step], device, experiment.recipe))
        return safetensors.torch.save(snapshot(trainer))

    assert run({1, 7, 10, 11}) == run(set())


def test_the_loss_scale_is_saved(tiny_data):
    experiment = make_experiment(tiny_data, "fp16", batch=2)
    first, second = (Trainer(experiment, BASELINE, 0, torch.device("cpu")) for _ in range(2))
    first.step(to_device(batches_of(experiment)[0], first.device, experiment.recipe))
    restore(second, safetensors.torch.save(snapshot(first)))
    assert second.scaler.state_dict() == first.scaler.state_dict() != torch.amp.GradScaler("cpu").state_dict()


def test_runs_resume_from_their_own_steps_and_skip_a_truncated_checkpoint(tiny_data, tmp_path):
    experiment = make_experiment(tiny_data)
    field = [BASELINE, *candidates_for(experiment, variant=["ca", "se"])]
    _, unbroken = train(experiment, field, tmp_path / "unbroken")
    store, batches = open_store(str(tmp_path / "store")), batches_of(experiment)
    for candidate, steps in ((field[0], (2, 4)), (field[1], (3,))):
        trainer = Trainer(experiment, candidate, 0, torch.device("cpu"))
        shelf = Checkpoints(store, RunId(candidate.network, 0).key(experiment.id), "earlier")
        for step in range(max(steps)):
            trainer.step(to_device(batches[step], trainer.device, experiment.recipe))
            if trainer.position in steps:
                shelf.save(trainer.position, safetensors.torch.save(snapshot(trainer)))
    [newest] = (tmp_path / "store").rglob("000000004-*")
    newest.write_bytes(newest.read_bytes()[:-1000])
    _, resumed = train(experiment, field, store.address, checkpoint_seconds=0)
    assert [record.resumed_at for record in resumed] == [2, 3, 0]
    assert hashes(resumed) == hashes(unbroken)
    assert [record.curve for record in resumed] == [record.curve for record in unbroken]
    assert not store.list("checkpoints")


def test_a_finished_run_is_scored_on_test_without_training_again(tiny_data, tmp_path):
    experiment = make_experiment(tiny_data, epochs=1)
    _, [first] = train(experiment, [BASELINE], tmp_path)
    ledger = Ledger.open(str(tmp_path))
    assert not ledger.tests(experiment.id, experiment.data.test.digest)
    same_images = replace(experiment, data=replace(experiment.data, test=experiment.data.val))
    _, [again] = train(same_images, [BASELINE], tmp_path, test=True, attempt="b" * 12)
    assert again == first
    assert ledger.test(experiment.id, experiment.data.val.digest, first.run_id).matches == first.matches


def test_nan_is_recorded_as_diverged_and_spares_the_cohort(tiny_data, tmp_path):
    experiment, diverges = own_experiment(tiny_data, "Diverges", epochs=2)
    status, records = train(experiment, [diverges, BASELINE], tmp_path, test=True)
    assert not status.failures
    assert [(record.status, len(record.curve)) for record in records] == [("diverged", 0), ("done", 2)]
    assert (records[0].map50_95, records[0].weights_sha256) == (0, None)


def test_an_exception_fails_one_run_and_shows_no_key(tiny_data, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "of the user's")
    experiment, raises = own_experiment(tiny_data, "Raises", epochs=1)
    status, (failed, baseline) = train(experiment, [raises, BASELINE], tmp_path)
    assert (failed, baseline.status) == (None, "done")
    [failure] = status.failures
    assert failure.cause == "ValueError: a bug [hidden]"
    assert "own_modules.py" in failure.log


def test_out_of_memory_stops_the_cohort_and_changes_nothing(tiny_data, tmp_path):
    experiment, hungry = own_experiment(tiny_data, "Hungry")
    status, records = train(experiment, [BASELINE, hungry], tmp_path)
    assert status.stopped_by.startswith("It ran out of memory")
    assert records == [None, None]


def test_an_image_that_changes_under_a_sweep_stops_it(own_data, tmp_path):
    experiment = make_experiment(own_data, imgsz=160)
    (own_data.parent / "images/train/00003.png").write_bytes(b"other")
    status, records = train(experiment, [BASELINE], tmp_path / "store")
    assert "00003.png changed" in status.fatal
    assert records == [None]
