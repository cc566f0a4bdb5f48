"""From a data set in any of the supported forms to a checked one. Nothing is written into it."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from search_spaces.errors import InputError, suggest
from trainables.data import published
from trainables.data.dataset import Dataset, Sample, Split
from trainables.data.formats.boxes import Box, Listing
from trainables.data.images import ImageFacts, check_images
from trainables.data.layouts import MAX_CLASSES, Layout, find_layout

_Read = list[tuple[Path, ImageFacts, list[Box]]]


def read_dataset(given: Path, test_share: float = 0, announce: Callable[[str], None] = print) -> Dataset:
    """From a data YAML, a folder, or the name of a data set that Ultralytics bundles."""
    path = Path(os.path.abspath(given.expanduser()))  # noqa: PTH100 - links are kept, `..` is not
    layout = (None if path.exists() else published.find(str(given), announce)) or find_layout(path)
    read = {split: _read(listing) for split, listing in layout.splits.items()}
    names = _class_names(layout, (box for images in read.values() for *_, boxes in images for box in boxes))
    notes = list(layout.notes)
    train, val, test = (_checked(split, images, names, notes) for split, images in read.items())
    found = {split: (len(images), sum(len(boxes) for *_, boxes in images)) for split, images in read.items()}
    return Dataset(names, train, val, test, tuple(notes), found).separated(test_share)


def _read(listing: Listing) -> _Read:
    images = list(listing.images)
    return [
        (image, facts, label(facts.height, facts.width) if label else [])
        for (image, label), facts in zip(listing.images.items(), check_images(images) if images else [], strict=True)
    ]


def _class_names(layout: Layout, boxes: Iterable[Box]) -> tuple[str, ...]:
    """As listed; else in COCO's order; else VOC's names in alphabetical order; else as many as YOLO's numbers need."""
    if listed := layout.names or list(dict.fromkeys(name for each in layout.splits.values() for name in each.names)):
        return tuple(listed)
    kinds = {box.kind for box in boxes}
    numbers = [kind for kind in kinds if isinstance(kind, int)]
    if numbers and len(numbers) < len(kinds):
        raise InputError("Some labels number their classes and others name them. List the names in a data YAML.")
    count = min(max(numbers, default=-1) + 1, MAX_CLASSES)
    return tuple(f"class_{index}" for index in range(count)) or tuple(sorted(map(str, kinds)))


def _checked(split: str, images: _Read, names: tuple[str, ...], notes: list[str]) -> Split:
    numbers: dict[int | str, int] = {kind: index for index, name in enumerate(names) for kind in (index, name)}
    dropped: Counter[str] = Counter()
    samples = []
    for image, facts, boxes in images:
        rows = set()
        for box in boxes:
            if box.kind not in numbers:
                hint = (
                    suggest(box.kind, names) if isinstance(box.kind, str) else f"They run from 0 to {len(names) - 1}."
                )
                raise InputError(f"{box.source}: class {box.kind!r} is not in the data's names. {hint}")
            row = (numbers[box.kind], box.x, box.y, box.width, box.height)
            if box.crowd:
                dropped["that mark a crowd"] += 1
            elif not box.width or not box.height:
                dropped["with no area"] += 1
            elif row in rows:
                dropped["that repeat another"] += 1
            else:
                rows.add(row)
        table = np.array(sorted(rows), np.float32).reshape(-1, 5)
        samples.append(Sample(str(image), facts.sha256, facts.height, facts.width, table))
    notes.extend(f"{split}: left out {count} boxes {reason}." for reason, count in dropped.items())
    if unlabelled := sum(not len(sample.boxes) for sample in samples):
        notes.append(f"{split}: {unlabelled} of {len(samples)} images have no labels, and count as background.")
    return Split.of(samples)
