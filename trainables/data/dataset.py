"""A checked data set: what training needs of it, whatever form it was read from."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from search_spaces.errors import InputError

VAL_SHARE = 0.2  # of the training images, where there is no val split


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

    def last(self, share: float) -> "Split":
        """The order is by hash, so this is a fair sample, and the same every time."""
        return Split(self.samples[-max(1, round(len(self) * share)) :])

    def without(self, other: "Split") -> "Split":
        taken = {sample.sha256 for sample in other.samples}
        return Split(tuple(sample for sample in self.samples if sample.sha256 not in taken))


@dataclass(frozen=True)
class Dataset:
    names: tuple[str, ...]
    train: Split
    val: Split
    test: Split  # may be empty
    notes: tuple[str, ...] = ()  # all that was left out or changed on the way in
    found: dict[str, tuple[int, int]] = field(default_factory=dict)  # images and boxes in the files, by split

    def separated(self, test_share: float = 0) -> "Dataset":
        """With a val split, and no image in two splits. A given val keeps its images, as `yolo val` would."""
        notes, train, val, test = list(self.notes), self.train, self.val, self.test.without(self.val)
        if len(test) < len(self.test):
            notes.append(f"test: left out {len(self.test) - len(test)} images that are also in val.")
        if test and not test.boxes:
            notes.append("test: not used, because it has no labelled objects.")
            test = Split(())
        if test_share and test:
            raise InputError("The data has a test split, so --test-share would be ignored. Drop it.")
        if not val or not train.without(val):
            why = "it held all the training images" if val else "there was none"
            val = train.last(VAL_SHARE).without(test)
            notes.append(f"val: made from {len(val)} of the training images, because {why}.")
        elif shared := len(train) - len(train.without(val)):
            notes.append(f"train: left out {shared} images that are also in val.")
        train = train.without(val)
        if test_share:
            test = train.last(test_share)
            notes.append(f"test: made from {len(test)} of the training images.")
        elif shared := len(train) - len(train.without(test)):
            notes.append(f"train: left out {shared} images that are also in test.")
        train = train.without(test)
        if not train:
            raise InputError("No training image is left that is not in val or test. Scores need unseen images.")
        for name, split in (("train", train), ("val", val), *[("test", test)] * bool(test_share)):
            if not split.boxes:
                raise InputError(f"The {name} split has no labelled objects. Labels go in labels/, beside images/.")
        return replace(self, train=train, val=val, test=test, notes=tuple(notes))

    def fraction(self, share: float) -> "Dataset":
        """A share of the training images. Their order is by hash, so it is a fair sample, and the same every time."""
        return replace(self, train=Split(self.train.samples[: max(1, round(len(self.train) * share))]))
