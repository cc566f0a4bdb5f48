"""Our training and scoring against Ultralytics' own."""

import cv2
import numpy as np
import pytest
import torch
from ultralytics import YOLO
from ultralytics.cfg import DEFAULT_CFG_DICT
from ultralytics.data import build_yolo_dataset
from ultralytics.data.augment import Mosaic
from ultralytics.models.yolo.detect import DetectionTrainer

from benchmarks.peer import go_offline
from search_spaces.candidates import BASELINE
from search_spaces.recipe import Recipe
from tests.support import TINY, make_experiment
from trainables.data import demo
from trainables.data.image_cache import ImageCache
from trainables.models.build import derive_seed, seed_everything
from trainables.tasks.detect import score
from trainables.training.batches import TrainingBatches, to_device, ultralytics_settings
from trainables.training.trainer import Trainer

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def _offline():
    go_offline()


def batches_of(experiment, seed=0):
    return TrainingBatches(ImageCache(experiment.data.train, experiment.recipe.imgsz, 0.8), experiment.recipe, seed)


def learn(experiment, fused=True):
    torch.set_num_threads(1)
    trainer = Trainer(experiment, BASELINE, 0, CPU, fused)
    for batch in batches_of(experiment).stream(0, 0, False):
        trainer.step(to_device(batch, CPU, experiment.recipe))
    return trainer


def test_recipe_defaults_are_ultralytics():
    ours = Recipe().hyperparameters()
    spelt_differently = {"freeze": [], "amp": "auto", "channels_last": True, "conf": 0.001, "nms": True}
    assert ours == {name: DEFAULT_CFG_DICT[name] for name in ours} | spelt_differently


CASES = [(model, {"optimizer": name}) for model in ("yolo11n", "yolo26n") for name in ("SGD", "AdamW", "MuSGD")]
CASES += [("yolov8n", {"cos_lr": True, "freeze": 3, "cls_pw": 0.5, "warmup_epochs": 0})]


@pytest.mark.parametrize(("model", "settings"), CASES, ids=str)
def test_weights_and_ema_match_the_stock_trainer(own_data, tmp_path, model, settings):
    settings = TINY | {"model": f"{model}.yaml", "channels_last": False} | settings
    experiment = make_experiment(own_data, **settings)
    batches, final = batches_of(experiment), {}

    class Stock(DetectionTrainer):
        def preprocess_batch(self, _):
            torch.set_num_threads(1)
            self.fed = getattr(self, "fed", -1) + 1
            return super().preprocess_batch(batches[self.fed])

        def validate(self):
            final.update(live=self.model.state_dict(), ema=self.ema.ema.state_dict(), updates=self.ema.updates)
            return {}, 0.0

        def save_model(self):
            return False

    overrides = {"data": str(own_data), "project": str(tmp_path), "device": "cpu", "plots": False, "val": False}
    Stock(overrides=settings | overrides).train()
    trainer = learn(experiment, fused=False)
    assert 1 < trainer.ema.updates == final["updates"] < trainer.total_steps
    torch.testing.assert_close(trainer.model.state_dict(), final["live"], atol=1e-6, rtol=0)
    torch.testing.assert_close(trainer.ema.ema.state_dict(), final["ema"], atol=1e-6, rtol=0)


@pytest.mark.parametrize("optimizer", ["SGD", "AdamW"])
def test_the_fused_optimizer_takes_the_same_steps(tiny_data, optimizer):
    experiment = make_experiment(tiny_data, optimizer=optimizer, warmup_epochs=0)
    trainers = [Trainer(experiment, BASELINE, 0, CPU, fused) for fused in (True, False)]
    for trainer in trainers:
        torch.manual_seed(0)
        for _ in range(3):
            for parameter in trainer.trained:
                parameter.grad = torch.empty_like(parameter).copy_(torch.randn(parameter.shape))
            trainer.optimizer.step()
    assert trainers[0].optimizer.param_groups[0]["fused"]
    torch.testing.assert_close(trainers[0].model.state_dict(), trainers[1].model.state_dict(), atol=1e-6, rtol=0)


def test_augmentation_is_stocks_and_mosaic_closes_on_time(own_data, monkeypatch):
    experiment = make_experiment(own_data, mixup=0.5, degrees=10, flipud=0.5)
    batches, settings = batches_of(experiment), ultralytics_settings(experiment.recipe)
    stock = build_yolo_dataset(settings, str(own_data.parent / "images/train"), 4, {"names": dict.fromkeys(range(4))})
    by_file = {label["im_file"]: label for label in stock.labels}
    stock.im_files = [sample.path for sample in experiment.data.train.samples]
    stock.labels = [by_file[file] for file in stock.im_files]
    for label in stock.labels:  # we sort each image's boxes
        order = np.lexsort(np.hstack([label["cls"], label["bboxes"]]).T[::-1])
        label["cls"], label["bboxes"] = label["cls"][order], label["bboxes"][order]
    monkeypatch.setattr(Mosaic, "buffer_enabled", property(lambda _: False, lambda *_: None), raising=False)
    for step in (0, 9, 10):
        if step == 10:
            stock.close_mosaic(settings)
        ours = batches[step]
        order = np.random.default_rng(derive_seed("order", 0, step // 5)).permutation(18)
        seed_everything(derive_seed("batch", 0, step))
        theirs = stock.collate_fn([stock[index] for index in order[step % 5 * 4 :][:4]])
        assert all(torch.equal(ours[name], theirs[name]) for name in ours)


@pytest.mark.parametrize(("model", "heads"), [("yolo11n", [True]), ("yolo26n", [True, False])])
def test_map_is_that_of_yolo_val(tmp_path, model, heads):
    data = demo.generate(tmp_path / "data", {"train": 128, "val": 30})
    for index, path in enumerate(sorted((data.parent / "images/val").iterdir())):  # so that batches are oblong
        cv2.imwrite(str(path), cv2.resize(cv2.imread(str(path)), (100 + index, 140 - 2 * index)))
    settings = {"model": f"{model}.yaml", "batch": 8, "nbs": 8, "epochs": 14, "mosaic": 0, "scale": 0.1}
    experiment = make_experiment(data, **settings)
    weights = learn(experiment).ema.ema
    torch.save({"model": weights}, tmp_path / "weights.pt")
    for nms in heads:
        ours = score(
            weights, ImageCache(experiment.data.val, 64, 0.2), experiment.recipe.model_copy(update={"nms": nms}), CPU
        )
        options = {"imgsz": 64, "batch": 8, "device": "cpu", "plots": False, "nms": nms and None}
        theirs = YOLO(tmp_path / "weights.pt").val(data=str(data), project=str(tmp_path), **options).box
        assert theirs.map50 > 0.05
        assert (ours.map50, ours.map50_95) == pytest.approx((theirs.map50, theirs.map), abs=1e-4)
        again = ours.matches.mean_average_precision(np.ones((1, 30)))
        assert again.mean() == pytest.approx(theirs.map, abs=2e-3)
