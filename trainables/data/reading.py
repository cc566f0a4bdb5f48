"""From a data set in any of the supported forms to a checked one. Nothing is written into it."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import TypeAdapter

from search_spaces.errors import InputError, suggest
from search_spaces.hashing import digest
from search_spaces.text import counted, printable
from trainables.cache import cache_folder, cached
from trainables.data import published
from trainables.data.dataset import Dataset, Sample, Split
from trainables.data.formats.boxes import Box
from trainables.data.images import ImageFacts, check_images
from trainables.data.layout.class_lists import listed_class_names
from trainables.data.layout.data_yaml import MAX_CLASSES
from trainables.data.layout.find import Layout, Listing, find_layout
from trainables.data.near_copies.search import Picture, group_near_copies
from trainables.data.splits import Groups, separate

MOST_FAULTS_SHOWN = 200  # in an error message. A file in the cache lists them all.


class _Image(NamedTuple):
    """An image that has been opened, with its objects as the label file gives them."""

    path: Path
    facts: ImageFacts
    boxes: list[Box]


def read_dataset(
    given: Path, test_share: float = 0, announce: Callable[[str], None] = print, skip_bad_files: bool = False
) -> Dataset:
    """Read and check every image and label of a data set.

    Args:
        given: A data YAML, a folder, or the name of a data set that Ultralytics bundles.
        test_share: The share of train to hold out as a test split.
        announce: Is told of a download.
        skip_bad_files: Leave out images that are faulty or have faulty labels, in place of refusing the data.

    Raises:
        InputError: Its message names every faulty file.
    """
    path = Path(os.path.abspath(given.expanduser()))  # noqa: PTH100 - keeps links, but removes `..`
    layout = None if path.exists() else published.find(str(given), announce)
    layout = layout or find_layout(path)

    faults, notes = list(layout.faults), list(layout.notes)
    files = list(dict.fromkeys(file for listing in layout.splits.values() for file in listing))
    checked = dict(zip(files, check_images(files), strict=True))
    opened = {split: _read_labels(listing, checked, faults) for split, listing in layout.splits.items()}
    every_image = [image for images in opened.values() for image in images]
    names = tuple(map(_composed, _class_names(layout, every_image)))
    notes += _look_alike_classes(names)
    train, val, test = (_make_split(split, images, names, notes, faults) for split, images in opened.items())
    if faults:
        faults = list(dict.fromkeys(faults))
        if not skip_bad_files:
            raise InputError(_describe_faults(faults))
        notes.append(f"Left out {counted(len(faults), 'bad file')}, all named in {_save_faults(faults)}.")

    if not train.boxes:
        raise InputError(_describe_no_labels(layout, faults))

    found = {
        split: (len(layout.splits[split]), sum(len(image.boxes) for image in images))
        for split, images in opened.items()
    }
    data = Dataset(names, train, val, test, notes=tuple(notes), found=found)
    data = separate(data, _near_copy_groups(every_image), test_share)
    return replace(data, notes=tuple(map(printable, data.notes)))


def _read_labels(listing: Listing, checked: Mapping[Path, ImageFacts | InputError], faults: list[str]) -> list[_Image]:
    """Read the labels of a split's images. What is wrong with an image or its labels is added to `faults`."""
    images = []
    for path, read_boxes in listing.items():
        facts = checked[path]
        if isinstance(facts, InputError):
            faults.append(str(facts))
            continue
        try:
            images.append(_Image(path, facts, read_boxes(facts.height, facts.width) if read_boxes else []))
        except InputError as error:
            faults.append(str(error))
    return images


def _class_names(layout: Layout, images: Sequence[_Image]) -> tuple[str, ...]:
    """The classes as a YAML or a list gives them, or else as the label files name or number them."""
    if layout.class_names:
        return tuple(layout.class_names)
    kinds = {box.kind for image in images for box in image.boxes if not box.left_out}
    numbers = [kind for kind in kinds if isinstance(kind, int)]
    named = sorted({_composed(kind) for kind in kinds if isinstance(kind, str)})
    if listed := listed_class_names(layout.class_lists, labels_are_numbered=bool(numbers)):
        return tuple(listed)
    if numbers and (named or layout.ordered_names):
        raise InputError("Some labels number their classes and others name them. List the names in a data YAML.")
    if numbers:
        return tuple(f"class_{index}" for index in range(min(max(numbers) + 1, MAX_CLASSES)))
    return tuple(dict.fromkeys([*map(_composed, layout.ordered_names), *named]))


def _composed(name: str) -> str:
    """An accented letter can be encoded in two ways, which look the same. Choose one."""
    return unicodedata.normalize("NFC", name)


def _look_alike_classes(names: Sequence[str]) -> list[str]:
    """Point out classes whose names differ only in case, spaces or full stops, which is usually a slip."""
    spellings = defaultdict(list)
    for name in names:
        spellings[re.sub(r"[\s._]", "", unicodedata.normalize("NFKC", name).casefold())].append(repr(name))
    return [
        f"{' and '.join(alike)} count as different classes. If they are one class, correct the labels."
        for alike in spellings.values()
        if len(alike) > 1
    ]


def _make_split(
    split: str, images: Sequence[_Image], names: tuple[str, ...], notes: list[str], faults: list[str]
) -> Split:
    """Number each box's class, and leave out the boxes that cannot be trained on."""
    class_numbers: dict[int | str, int] = {kind: index for index, name in enumerate(names) for kind in (index, name)}
    for kind in {box.kind for image in images for box in image.boxes}:
        if isinstance(kind, str) and _composed(kind) in class_numbers:
            class_numbers[kind] = class_numbers[_composed(kind)]
    left_out: Counter[str] = Counter()
    samples = []
    for image in images:
        unknown = next((box for box in image.boxes if box.kind not in class_numbers and not box.left_out), None)
        if unknown:
            faults.append(_describe_unknown_class(unknown, names))
            continue
        rows = set()
        for box in image.boxes:
            if box.left_out:
                left_out[box.left_out] += 1
                continue
            row = (class_numbers[box.kind], box.x, box.y, box.width, box.height)
            if not box.width or not box.height:
                left_out["with no area"] += 1
            elif row in rows:
                left_out["given twice"] += 1
            else:
                rows.add(row)
        table = np.array(sorted(rows), np.float32).reshape(-1, 5)
        samples.append(Sample(str(image.path), image.facts.sha256, image.facts.height, image.facts.width, table))

    for reason, count in left_out.items():
        notes.append(f"{split}: left out {counted(count, 'box', 'boxes')} {reason}.")
    if unlabelled := sum(not len(sample.boxes) for sample in samples):
        notes.append(f"{split}: {unlabelled:,} of {len(samples):,} images have no labels, and count as background.")
    return Split.of(samples)


def _describe_unknown_class(box: Box, names: tuple[str, ...]) -> str:
    hint = suggest(box.kind, names) if isinstance(box.kind, str) else f"They run from 0 to {len(names) - 1}."
    return f"{box.source}: class {box.kind!r} is not in the data's names. {hint}"


def _describe_no_labels(layout: Layout, faults: Sequence[str]) -> str:
    lines = ["Found no labels for the training images.", *layout.notes, *faults[:1]]
    lines.append("Give each image a label file of the same name, or give a COCO, CVAT or CSV file.")
    return "\n".join(lines)


def _describe_faults(faults: Sequence[str]) -> str:
    lines = [f"The data has {counted(len(faults), 'bad file')}:"]
    lines += [f"  {fault}" for fault in map(printable, faults[:MOST_FAULTS_SHOWN])]
    if len(faults) > MOST_FAULTS_SHOWN:
        lines.append(f"  The whole list is in {_save_faults(faults)}")
    lines.append("Correct these files, or add --skip-bad-files to go on without their images.")
    return "\n".join(lines)


def _save_faults(faults: Sequence[str]) -> Path:
    file = cache_folder("bad-files") / f"{digest(faults)[:12]}.txt"
    file.write_text("\n".join(faults), encoding="utf-8", errors="surrogateescape")
    return file


def _near_copy_groups(images: Sequence[_Image]) -> Groups:
    """Search once for each set of images on this machine. Their order and their splits do not matter."""
    by_content = {image.facts.sha256: image for image in sorted(images, key=lambda image: image.path.name)}
    distinct = [by_content[sha256] for sha256 in sorted(by_content)]
    outlines = [sorted((box.x, box.y, box.width, box.height) for box in image.boxes) for image in distinct]
    pictures = [
        Picture(image.path.name, image.facts.sketch, boxes) for image, boxes in zip(distinct, outlines, strict=True)
    ]
    key = digest(sorted(by_content), [picture.file_name for picture in pictures], outlines)
    groups = cached("near-copies", key, TypeAdapter(list[int]), lambda: group_near_copies(pictures))
    return {image.facts.sha256: group for image, group in zip(distinct, groups, strict=True)}
