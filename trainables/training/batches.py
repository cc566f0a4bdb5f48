"""Batches from Ultralytics' own augmentation. Each is a pure function of the data, recipe, seed and step."""

import math
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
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
from trainables.training.devices import memory_format
from trainables.ultralytics_internals import seeded_augmentation

Batch = dict[str, Any]
SHARED_MEMORY = Path("/dev/shm")
_BATCHES_PER_LOADER = 4  # in shared memory at once: two made ahead, one being made, and one in use


def ultralytics_settings(recipe: Recipe) -> Any:
    """Return the recipe as the namespace that Ultralytics' parts read."""
    settings = get_cfg()
    vars(settings).update(recipe.hyperparameters())
    return settings


def to_device(batch: Batch, device: torch.device, recipe: Recipe) -> Batch:
    """Move a batch to the device. Pixels travel as bytes, and become numbers from 0 to 1 there."""
    moved = {
        name: value.to(device, non_blocking=True) if isinstance(value, torch.Tensor) else value
        for name, value in batch.items()
    }
    pixels = moved["img"].contiguous(memory_format=memory_format(recipe, device))
    return moved | {"img": pixels.float().div_(255)}


class CachedImages(YOLODataset):
    """Ultralytics' data set, fed from our checked samples in place of the user's folders."""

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
        self.cache = "ram"  # so that mosaic draws its partners from all images, not from those loaded lately
        steps = super().build_transforms(hyp).transforms
        # Ultralytics adds blurs if Albumentations happens to be installed, which would change the recipe.
        return augment.Compose([step for step in steps if not isinstance(step, augment.Albumentations)])


class TrainingBatches(torch.utils.data.Dataset[Batch]):
    """All the batches of a run, indexed by step. Steps are counted across epochs."""

    def __init__(self, images: ImageCache, recipe: Recipe, seed: int) -> None:
        self.recipe = recipe
        self.seed = seed
        self.steps_per_epoch = math.ceil(len(images.split) / recipe.batch)
        self.dataset = CachedImages(images, recipe, train=True)
        self._with_mosaic = self.dataset.transforms
        self.dataset.close_mosaic(ultralytics_settings(recipe))
        self._without_mosaic = self.dataset.transforms
        self._shuffled_epoch = -1
        self._order = np.empty(0, np.int64)

    def __len__(self) -> int:
        return self.steps_per_epoch * self.recipe.epochs

    def __getitem__(self, step: int) -> Batch:
        recipe = self.recipe
        epoch, position = divmod(step, self.steps_per_epoch)
        if epoch != self._shuffled_epoch:
            self._order = np.random.default_rng(derive_seed("order", self.seed, epoch)).permutation(len(self.dataset))
            self._shuffled_epoch = epoch
        indices = self._order[position * recipe.batch : (position + 1) * recipe.batch]
        has_mosaic = epoch < recipe.epochs - recipe.close_mosaic
        self.dataset.transforms = self._with_mosaic if has_mosaic else self._without_mosaic

        seed = derive_seed("batch", self.seed, step)
        seed_everything(seed)
        with seeded_augmentation(seed):
            batch = YOLODataset.collate_fn([self.dataset[index] for index in indices])
        return {name: batch[name] for name in ("img", "cls", "bboxes", "batch_idx")}

    def stream(self, start: int, loaders: int, pinned: bool) -> Iterator[Batch]:
        """Yield the batches from step `start` on. They are made ahead by `loaders` processes, if there are any."""
        steps = range(start, len(self))
        if not loaders or self._fits_shared_memory():
            return iter(DataLoader(self, batch_size=None, sampler=steps, num_workers=loaders, pin_memory=pinned))
        # Tensors travel through shared memory, and hang when it is full, as Docker's 64 MB soon is. Arrays use a pipe.
        arrays = DataLoader(self, batch_size=None, sampler=steps, num_workers=loaders, collate_fn=_as_arrays)
        return ({name: torch.from_numpy(array) for name, array in batch.items()} for batch in arrays)

    def _fits_shared_memory(self) -> bool:
        """Whether there is room even if every core of this machine is a loader, for this trial or another."""
        if not SHARED_MEMORY.is_dir():
            return True
        batch_bytes = self.recipe.batch * 3 * self.recipe.imgsz**2
        return shutil.disk_usage(SHARED_MEMORY).free >= cv2.getNumberOfCPUs() * _BATCHES_PER_LOADER * batch_bytes


def _as_arrays(batch: Any) -> dict[str, np.ndarray]:
    return {name: tensor.numpy() for name, tensor in batch.items()}


def scoring_batches(images: ImageCache, recipe: Recipe, stride: int) -> Iterator[Batch]:
    """Yield the padded, rectangular batches of `yolo val`."""
    dataset = CachedImages(images, recipe, train=False, stride=stride)
    for start in range(0, len(dataset), recipe.batch):
        end = min(start + recipe.batch, len(dataset))
        yield YOLODataset.collate_fn([dataset[index] for index in range(start, end)])
