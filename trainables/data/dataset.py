"""A checked data set: what training needs of it, whatever form it was read from."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from search_spaces.errors import InputError


@dataclass(frozen=True, eq=False)
class Sample:
    path: str
    sha256: str
    height: int
    width: int
    boxes: NDArray[np.float32]  # B × 5, rows sorted: class, then centre x, centre y, width and height from 0 to 1


@dataclass(frozen=True)
class Split:
    samples: tuple[Sample, ...]

    @classmethod
    def of(cls, samples: Iterable[Sample]) -> "Split":
        """Ordered by content, so that moving or renaming files changes no batch."""
        return cls(tuple(sorted(samples, key=lambda sample: (sample.sha256, sample.boxes.tobytes()))))

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def boxes(self) -> int:
        return sum(len(sample.boxes) for sample in self.samples)

    @cached_property
    def digest(self) -> str:
        hasher = hashlib.sha256()
        for sample in self.samples:
            hasher.update(f"{sample.sha256}{len(sample.boxes):09d}".encode() + sample.boxes.astype("<f4").tobytes())
        return hasher.hexdigest()[:32]

    def without(self, other: "Split") -> "Split":
        taken = {sample.sha256 for sample in other.samples}
        return Split(tuple(sample for sample in self.samples if sample.sha256 not in taken))


@dataclass(frozen=True)
class Dataset:
    names: tuple[str, ...]
    train: Split
    val: Split
    test: Split  # may be empty
    notes: tuple[str, ...] = field(default=())  # all that was left out or changed on the way in

    def separated(self) -> "Dataset":
        """With no image in two splits. Validation keeps its images, so its score stays that of `yolo val`."""
        test = self.test.without(self.val)
        train = self.train.without(self.val).without(test)
        notes = list(self.notes)
        if len(test) < len(self.test):
            notes.append(f"test: left out {len(self.test) - len(test)} images that are also in val.")
        if len(train) < len(self.train):
            notes.append(f"train: left out {len(self.train) - len(train)} images that are also in val or test.")
        if not train:
            raise InputError(
                "Every training image is also in val or test. Scores need images that training never sees."
            )
        if test and not test.boxes:
            notes.append("test: not used, because it has no labelled objects.")
            test = Split(())
        for name, split in (("train", train), ("val", self.val)):
            if not split.boxes:
                raise InputError(f"The {name} split has no labelled objects. Labels go in labels/, beside images/.")
        return replace(self, train=train, test=test, notes=tuple(notes))

    def fraction(self, share: float) -> "Dataset":
        """A share of the training images. Their order is by hash, so it is a fair sample, and the same every time."""
        return replace(self, train=Split(self.train.samples[: max(1, round(len(self.train) * share))]))
