"""A run's result depends on nothing but its key."""

import random
import threading
from dataclasses import replace

import pytest
import safetensors.torch
import torch

from results.store.checkpoints import Checkpoints
from results.store.ledger import Ledger, open_store
from results.store.records import RunId
from search_spaces.candidates import BASELINE
from tests.support import ROOT, candidates_for, make_experiment, train
from trainables.attention.user_class import capture
from trainables.data.image_cache import ImageCache
from trainables.training.batches import TrainingBatches
from trainables.training.snapshots import restore, snapshot
from trainables.training.trainer import Trainer, to_device

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def own_study(data, name, precision="fp32", **settings):
    variant = f"own_modules:{name}"
    study = make_experiment(data, precision, [capture(variant, [ROOT / "tests/fixtures"])], **settings)
    return study, candidates_for(study, variant=variant, stages="p3")[0]


def hashes(records):
    return [record.weights_sha256 for record in records]


def batches_of(study, seed=0):
    return TrainingBatches(ImageCache(study.data.train, study.recipe.imgsz, 0.8), study.recipe, seed)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_weights_are_the_same_alone_or_in_a_cohort_with_any_loaders(tiny_data, tmp_path, precision, device):
    study, noisy = own_study(tiny_data, "Noisy", precision, epochs=2)
    field = [BASELINE, *candidates_for(study, variant="ca"), noisy]
    _, together = train(study, field, tmp_path / "together", loaders=2, device=device)
    alone = [train(study, [each], tmp_path / "alone", device=device)[1][0] for each in reversed(field)][::-1]
    assert hashes(together) == hashes(alone)
    assert len(set(hashes(together))) == 3


def test_batches_differ_by_seed_and_step_and_by_nothing_else(tiny_data):
    study = make_experiment(tiny_data)
    expected = [batches_of(study)[step]["img"] for step in range(15)]
    assert not torch.equal(expected[0], batches_of(study, seed=1)[0]["img"])
    assert not torch.equal(expected[0], expected[5])
    stop = threading.Event()

    def draw():
        while not stop.is_set():
            random.random()

    threading.Thread(target=draw).start()
    try:
        batches = batches_of(study)
        assert all(torch.equal(batches[step]["img"], expected[step]) for step in (14, 3, 9, 10, 0))
    finally:
        stop.set()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("model", "optimizer", "precision"),
    [("yolo26n", "MuSGD", "bf16"), ("yolo11n", "AdamW", "bf16"), ("yolov8n", "SGD", "fp32")],
)
def test_a_snapshot_at_any_step_continues_to_the_same_bits(tiny_data, model, optimizer, precision, device):
    study, noisy = own_study(tiny_data, "Noisy", precision, model=f"{model}.yaml", optimizer=optimizer)
    batches, device = batches_of(study), torch.device(device)

    def run(restart_at):
        learner = Trainer(study, noisy, 0, device)
        for step in range(len(batches)):
            if step in restart_at:
                saved, learner = safetensors.torch.save(snapshot(learner)), Trainer(study, noisy, 0, device)
                restore(learner, saved)
            learner.step(to_device(batches[step], device, study.recipe))
        return safetensors.torch.save(snapshot(learner))

    assert run({1, 7, 10, 11}) == run(set())


def test_the_loss_scale_is_saved(tiny_data):
    study = make_experiment(tiny_data, "fp16", batch=2)
    first, second = (Trainer(study, BASELINE, 0, torch.device("cpu")) for _ in range(2))
    first.step(to_device(batches_of(study)[0], first.device, study.recipe))
    restore(second, safetensors.torch.save(snapshot(first)))
    assert second.scaler.state_dict() == first.scaler.state_dict() != torch.amp.GradScaler("cpu").state_dict()


def test_runs_resume_from_their_own_steps_and_skip_a_truncated_checkpoint(tiny_data, tmp_path):
    study = make_experiment(tiny_data)
    field = [BASELINE, *candidates_for(study, variant=["ca", "se"])]
    _, unbroken = train(study, field, tmp_path / "unbroken")
    store, batches = open_store(str(tmp_path / "store")), batches_of(study)
    for candidate, steps in ((field[0], (2, 4)), (field[1], (3,))):
        learner = Trainer(study, candidate, 0, torch.device("cpu"))
        shelf = Checkpoints(store, RunId(candidate.network, 0).key(study.id), "earlier")
        for step in range(max(steps)):
            learner.step(to_device(batches[step], learner.device, study.recipe))
            if learner.position in steps:
                shelf.save(learner.position, safetensors.torch.save(snapshot(learner)))
    [newest] = (tmp_path / "store").rglob("000000004-*")
    newest.write_bytes(newest.read_bytes()[:-1000])
    _, resumed = train(study, field, store.address, checkpoint_seconds=0)
    assert [record.resumed_at for record in resumed] == [2, 3, 0]
    assert hashes(resumed) == hashes(unbroken)
    assert [record.curve for record in resumed] == [record.curve for record in unbroken]
    assert not store.list("checkpoints")


def test_a_finished_run_is_scored_on_test_without_training_again(tiny_data, tmp_path):
    study = make_experiment(tiny_data, epochs=1)
    _, [first] = train(study, [BASELINE], tmp_path)
    ledger = Ledger(open_store(str(tmp_path)))
    assert not ledger.tests(study.id, study.data.test.digest)
    same_images = replace(study, data=replace(study.data, test=study.data.val))
    _, [again] = train(same_images, [BASELINE], tmp_path, test=True, attempt="b")
    assert again == first
    assert ledger.test(study.id, study.data.val.digest, first.run).matches == first.matches


def test_nan_is_recorded_as_diverged_and_spares_the_cohort(tiny_data, tmp_path):
    study, diverges = own_study(tiny_data, "Diverges", epochs=2)
    report, records = train(study, [diverges, BASELINE], tmp_path, test=True)
    assert not report.failures
    assert [(record.status, len(record.curve)) for record in records] == [("diverged", 0), ("done", 2)]
    assert (records[0].map50_95, records[0].weights_sha256) == (0, None)


def test_an_exception_fails_one_run_and_shows_no_key(tiny_data, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "of the user's")
    study, raises = own_study(tiny_data, "Raises", epochs=1)
    report, (failed, baseline) = train(study, [raises, BASELINE], tmp_path)
    assert (failed, baseline.status) == (None, "done")
    [failure] = report.failures
    assert failure.cause == "ValueError: a bug [hidden]"
    assert "own_modules.py" in failure.log


def test_out_of_memory_stops_the_cohort_and_changes_nothing(tiny_data, tmp_path):
    study, hungry = own_study(tiny_data, "Hungry")
    report, records = train(study, [BASELINE, hungry], tmp_path)
    assert report.lost.startswith("Out of memory")
    assert records == [None, None]


def test_an_image_that_changes_under_a_sweep_stops_it(own_data, tmp_path):
    study = make_experiment(own_data, imgsz=160)
    (own_data.parent / "images/train/00003.png").write_bytes(b"other")
    report, records = train(study, [BASELINE], tmp_path / "store")
    assert "00003.png changed" in report.fatal
    assert records == [None]
