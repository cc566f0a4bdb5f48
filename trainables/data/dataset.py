"""A checked data set: what training needs of it, whatever form it was read from."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Sample:
    """One image and its objects."""

    path: str
    sha256: str
    height: int
    width: int
    boxes: NDArray[np.float32]  # B × 5, rows sorted: class, then centre x, centre y, width and height from 0 to 1


@dataclass(frozen=True)
class Split:
    """The images of train, val or test."""

    samples: tuple[Sample, ...] = ()

    @classmethod
    def of(cls, samples: Iterable[Sample]) -> "Split":
        """Make a split that is ordered by content, so that moving or renaming files changes no batch."""
        return cls(tuple(sorted(samples, key=lambda sample: (sample.sha256, sample.boxes.tobytes()))))

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def boxes(self) -> int:
        return sum(len(sample.boxes) for sample in self.samples)

    @cached_property
    def digest(self) -> str:
        """A hash of the images and their labels. It is part of every run's key."""
        hasher = hashlib.sha256()
        for sample in self.samples:
            hasher.update(f"{sample.sha256}{len(sample.boxes):09d}".encode())
            hasher.update(sample.boxes.astype("<f4").tobytes())
        return hasher.hexdigest()[:32]

    def objects_per_class(self, classes: int) -> NDArray[np.int64]:
        """Count the objects of each class. The result has the length `classes`."""
        kinds = np.concatenate([np.empty(0), *(sample.boxes[:, 0] for sample in self.samples)])
        return np.bincount(kinds.astype(int), minlength=classes)

    def without(self, other: "Split") -> "Split":
        """This split without the images that `other` has too."""
        taken = {sample.sha256 for sample in other.samples}
        return Split(tuple(sample for sample in self.samples if sample.sha256 not in taken))


@dataclass(frozen=True)
class Dataset:
    names: tuple[str, ...]  # of the classes
    train: Split
    val: Split
    test: Split  # may be empty
    held_out: tuple[int, ...] = ()  # the half of val that can confirm a choice made on the other half, as indices
    val_repeats_train: bool = False  # all images are near-copies, so val had to be made from copies of train
    notes: tuple[str, ...] = ()  # all that was left out or changed on the way in
    found: dict[str, tuple[int, int]] = field(default_factory=dict)  # images and boxes in the files, by split

    def fraction(self, share: float) -> "Dataset":
        """Keep a share of the training images. They are ordered by hash, so it is a fair and repeatable sample."""
        count = max(1, round(len(self.train) * share))
        return replace(self, train=Split(self.train.samples[:count]))
