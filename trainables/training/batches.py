"""Batches from Ultralytics' own augmentation, each a pure function of the data, recipe, seed and step."""

import math
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader
from ultralytics.cfg import get_cfg
from ultralytics.data import augment
from ultralytics.data.dataset import YOLODataset

from search_spaces.recipe import Recipe
from trainables.data.image_cache import ImageCache
from trainables.data.images import Pixels
from trainables.models.build import derive_seed, seed_everything

Batch = dict[str, Any]


def ultralytics_settings(recipe: Recipe) -> Any:
    """The recipe as the namespace that Ultralytics' parts read."""
    settings = get_cfg()
    vars(settings).update(recipe.hyperparameters())
    return settings


class CachedImages(YOLODataset):
    """Ultralytics' data set, fed from checked samples instead of the user's folders."""

    def __init__(self, images: ImageCache, recipe: Recipe, train: bool, stride: int = 32) -> None:
        self.images = images
        super().__init__(
            img_path="",
            data={},
            imgsz=recipe.imgsz,
            batch_size=recipe.batch,
            hyp=ultralytics_settings(recipe),
            augment=train,
            rect=not train,
            stride=stride,
        )

    def get_img_files(self, img_path: str) -> list[str]:
        return [sample.path for sample in self.images.split.samples]

    def get_labels(self) -> list[dict[str, Any]]:
        return [
            {
                "im_file": sample.path,
                "index": index,
                "shape": (sample.height, sample.width),
                "cls": sample.boxes[:, :1],
                "bboxes": sample.boxes[:, 1:],
                "normalized": True,
                "bbox_format": "xywh",
            }
            for index, sample in enumerate(self.images.split.samples)
        ]

    def load_image(self, i: int) -> tuple[Pixels, tuple[int, int], tuple[int, ...]]:
        index = self.labels[i]["index"]
        sample, pixels = self.images.split.samples[index], self.images[index]
        return pixels, (sample.height, sample.width), pixels.shape[:2]

    def build_transforms(self, hyp: Any) -> Any:
        self.cache = "ram"  # so that mosaic draws partners from all images, not from those loaded lately
        steps = super().build_transforms(hyp).transforms
        # Ultralytics adds blurs if Albumentations happens to be installed, which would change the recipe.
        return augment.Compose([step for step in steps if not isinstance(step, augment.Albumentations)])


class TrainingBatches(torch.utils.data.Dataset[Batch]):
    """Indexed by step, counted across epochs."""

    def __init__(self, images: ImageCache, recipe: Recipe, seed: int) -> None:
        self.recipe, self.seed = recipe, seed
        self.per_epoch = math.ceil(len(images.split) / recipe.batch)
        self.dataset = CachedImages(images, recipe, train=True)
        self.mixed = self.dataset.transforms
        self.dataset.close_mosaic(ultralytics_settings(recipe))
        self.plain = self.dataset.transforms
        self._order = (-1, np.empty(0, np.int64))

    def __len__(self) -> int:
        return self.per_epoch * self.recipe.epochs

    def __getitem__(self, step: int) -> Batch:
        epoch, position = divmod(step, self.per_epoch)
        if self._order[0] != epoch:
            shuffle = np.random.default_rng(derive_seed("order", self.seed, epoch))
            self._order = (epoch, shuffle.permutation(len(self.dataset)))
        indices = self._order[1][position * self.recipe.batch :][: self.recipe.batch]
        self.dataset.transforms = self.mixed if epoch < self.recipe.epochs - self.recipe.close_mosaic else self.plain
        seed = derive_seed("batch", self.seed, step)
        seed_everything(seed)
        # Other threads draw from `random` too (boto3 does, to space out retries), so augmentation gets its own.
        augment.random = random.Random(seed)
        try:
            batch = YOLODataset.collate_fn([self.dataset[index] for index in indices])
        finally:
            augment.random = random
        return {name: batch[name] for name in ("img", "cls", "bboxes", "batch_idx")}

    def stream(self, start: int, workers: int, pinned: bool) -> Iterator[Batch]:
        steps = range(start, len(self))
        return iter(DataLoader(self, batch_size=None, sampler=steps, num_workers=workers, pin_memory=pinned))


def scoring_batches(images: ImageCache, recipe: Recipe, stride: int) -> Iterator[Batch]:
    """The padded, rectangular batches of `yolo val`."""
    dataset = CachedImages(images, recipe, train=False, stride=stride)
    for start in range(0, len(dataset), recipe.batch):
        yield YOLODataset.collate_fn([dataset[i] for i in range(start, min(start + recipe.batch, len(dataset)))])
