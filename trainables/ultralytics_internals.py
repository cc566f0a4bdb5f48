"""Every use of Ultralytics' private parts, and every patch to it. Check each when the pinned version changes.

The one exception is in `_attnsweep.py`, which must work wherever an exported model is loaded.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim import Optimizer
from ultralytics.data import augment
from ultralytics.data import utils as data_utils
from ultralytics.models.yolo.detect import DetectionTrainer, DetectionValidator
from ultralytics.nn import modules, tasks
from ultralytics.utils import downloads

from trainables.cache import cache_folder


@contextmanager
def _replaced(owner: Any, **values: Any) -> Iterator[None]:
    before = {name: getattr(owner, name, None) for name in values}
    for name, value in values.items():
        setattr(owner, name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            setattr(owner, name, value)


@contextmanager
def seeded_augmentation(seed: int) -> Iterator[None]:
    """Give augmentation a generator of its own, because other threads draw from `random` too (boto3 does)."""
    with _replaced(augment, random=random.Random(seed)):
        yield


@contextmanager
def building_without_eval() -> Iterator[None]:
    """Make `parse_model` refuse code in a model's `activation`, and layers that are not torch modules."""
    with _replaced(tasks._SafeLoad._local, active=True):
        yield


def class_branch(input_channels: list[int], width: int, is_legacy: bool) -> Any:
    """Build the class branch of a detection head with `width` hidden channels.

    Ultralytics takes that width from the number of classes, and the branch's form from a class attribute.
    """
    with _replaced(modules.Detect, legacy=is_legacy):
        return modules.Detect(nc=width, ch=input_channels).cv3


def build_optimizer(settings: Any, classes: int, model: nn.Module, decay: float, iterations: int) -> Optimizer:
    """Call the trainer's own method, which needs only these two attributes of a trainer."""
    trainer = SimpleNamespace(args=settings, data={"nc": classes})
    name, rate, momentum = settings.optimizer, settings.lr0, settings.momentum
    optimizer: Optimizer = DetectionTrainer.build_optimizer(trainer, model, name, rate, momentum, decay, iterations)
    return optimizer


def class_weights(settings: Any, objects_per_class: NDArray[np.float32]) -> NDArray[np.float32]:
    """Call the trainer's own method, which needs only the settings of a trainer."""
    return np.asarray(DetectionTrainer.compute_class_weights(SimpleNamespace(args=settings), objects_per_class))


def set_loss_epoch(criterion: Any, epoch: int) -> None:
    """YOLO26's loss shifts weight between its two heads by counting epochs. Set that count, so a resume is exact."""
    if hasattr(criterion, "update"):
        criterion.updates = epoch - 1
        criterion.update()


class Matcher:
    """Matches detections to labels with the validator's own methods, so that scores equal those of `yolo val`."""

    def __init__(self, device: torch.device) -> None:
        self._validator = DetectionValidator(save_dir=cache_folder("settings"))
        self._validator.device = device

    def labels_of(self, batch: dict[str, Any], place: int) -> dict[str, Any]:
        """The labels of the image at `place` in a batch, with its original shape and padding."""
        return dict(self._validator._prepare_batch(place, batch))

    def correct(self, detections: Tensor, labels: dict[str, Any]) -> NDArray[np.bool_]:
        """For P × 6 detections, return P × 10 booleans: whether each is a hit at each IoU threshold."""
        predictions = {"bboxes": detections[:, :4], "cls": detections[:, 5]}
        return np.asarray(self._validator._process_batch(predictions, labels)["tp"])


@contextmanager
def _retrying_downloads() -> Iterator[None]:
    """Our offline switch stops Ultralytics' connectivity probe, and without that it never retries a download."""
    with _replaced(downloads, is_online=lambda: True):
        yield


def download_file(url: str, file: Path) -> None:
    """Fetch a file with Ultralytics' downloader, which resumes and retries."""
    with _retrying_downloads():
        downloads.safe_download(url, file=file, unzip=False, progress=False)


def download_dataset(yaml_file: Path, home: Path) -> None:
    """Run the download step of a YAML that Ultralytics bundles, into `home`, without fetching its font too."""
    with _retrying_downloads(), _replaced(data_utils, DATASETS_DIR=home, check_font=lambda *_: None):
        data_utils.check_det_dataset(str(yaml_file))
