"""Matching labels to images by name, wherever they lie.

A label belongs to the nearest image of its name. Two folders are nearest if their paths are the same apart from
words such as `images` and `labels`. So `train/labels/1.txt` goes with `train/images/1.jpg`, not `val/images/1.jpg`.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from search_spaces.errors import InputError
from trainables.data.formats import ONE_IMAGE_READERS
from trainables.data.layout.files import IMAGE_WORDS, LABEL_WORDS, as_path, holds_masks, split_named, tidy, words

_FORMAT_ORDER = list(ONE_IMAGE_READERS)


class Distance(NamedTuple):
    """How far apart two folders are. Tuples compare in order, so the first field counts most."""

    is_elsewhere: bool  # their paths differ by more than words such as `images` and `labels`
    differing_words: int
    unshared_depth: int  # how far it is up to the folder that holds both


@lru_cache(maxsize=100_000)
def _identity(folder: Path) -> tuple[str, ...]:
    return tuple(word for word in words(folder) if word not in IMAGE_WORDS and word not in LABEL_WORDS)


@lru_cache(maxsize=100_000)
def _distance(label_folder: Path, image_folder: Path) -> Distance:
    ours, theirs = _identity(label_folder), _identity(image_folder)
    unshared_depth = sum(not image_folder.is_relative_to(folder) for folder in (label_folder, *label_folder.parents))
    return Distance(ours != theirs, len(set(ours) ^ set(theirs)), unshared_depth)


def _nearest(folder: Path, images: Sequence[Path]) -> list[Path]:
    least = min((_distance(folder, image.parent) for image in images), default=None)
    return [image for image in images if _distance(folder, image.parent) == least]


def _folded(name: str) -> str:
    """A name as Windows and macOS compare it: without regard to case, or to how accents are encoded."""
    return unicodedata.normalize("NFC", name).casefold()


def _prefer(images: list[Path], is_better: Callable[[Path], bool]) -> list[Path]:
    """Those of several images that pass a test, or all of them if none does."""
    if len(images) < 2:
        return images
    return list(filter(is_better, images)) or images


def _spelt_as(name: str, images: list[Path]) -> list[Path]:
    return _prefer(images, lambda image: name in (image.stem, image.name))


class ImageIndex:
    """All images of a data set, to be looked up by name. A name is a file's name with or without its ending."""

    def __init__(self, images: Iterable[Path], root: Path) -> None:
        self._root = root
        self._images = dict.fromkeys(images)
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_identity: dict[tuple[tuple[str, ...], str], list[Path]] = defaultdict(list)
        self._by_folder_name: dict[tuple[str, str], list[Path]] = defaultdict(list)
        self._split_of_folder: dict[Path, str | None] = {}
        for image in self._images:
            folder = image.parent
            if folder not in self._split_of_folder:
                self._split_of_folder[folder] = self._split_of(folder)
            for name in (_folded(image.stem), _folded(image.name)):
                self._by_name[name].append(image)
                self._by_identity[_identity(folder), name].append(image)
                self._by_folder_name[folder.name, name].append(image)
        self._splits = set(self._split_of_folder.values())

    def _split_of(self, path: Path) -> str | None:
        return split_named(path.relative_to(self._root)) if path.is_relative_to(self._root) else None

    def has(self, name: str) -> bool:
        return _folded(name) in self._by_name

    def images_for(self, label: Path) -> list[Path]:
        """The images that a label file is for. There are none if two folders have an equal claim on it."""
        folder, name = label.parent, _folded(label.stem)
        if twins := self._by_identity.get((_identity(folder), name)):
            # A picture in a folder such as `labels` is a mask or a preview, if it has a twin in another folder.
            twins = _prefer(twins, lambda image: LABEL_WORDS.isdisjoint(words(Path(*image.parts[-3:-1]))))
            return _nearest(folder, _spelt_as(label.stem, twins))
        namesakes = _prefer(self._by_name.get(name, []), lambda image: not holds_masks(image.parent, self._root))
        nearest = _nearest(folder, _spelt_as(label.stem, namesakes))
        return nearest if len({image.parent for image in nearest}) == 1 else []

    def find(self, entry: str, file: Path) -> Path:
        """The image that a list or a COCO file means by `entry`, which may be a path on another machine.

        Raises InputError if there is none, or if there are two that fit equally well.
        """
        written = as_path(entry)
        if (beside := tidy(file.parent / written)) in self._images:
            return beside
        candidates = self._by_folder_name.get((written.parent.name, _folded(written.name)))
        if not candidates:
            candidates = self._by_name.get(_folded(written.name), [])
            own_split = self._split_of(file.with_suffix(""))
            if own_split and own_split in self._splits:  # then an image of that name in another split is another image
                candidates = [image for image in candidates if self._split_of_folder[image.parent] in (own_split, None)]
        if not candidates:
            raise InputError(f"{file}: cannot find the image {entry}. Put it into the data set's folder.")
        written_folders = [part for part in written.parent.parts if part != written.anchor]
        candidates = _prefer(candidates, lambda image: not holds_masks(image.parent, self._root))
        candidates = _spelt_as(written.name, candidates)
        nearest = _nearest(file.with_suffix("").joinpath(*written_folders), candidates)
        if len({image.parent for image in nearest}) > 1:
            raise InputError(f"{file}: {entry} could be {nearest[0]} or {nearest[-1]}. Write its folder too.")
        return nearest[-1]


def is_elsewhere(label: Path, image: Path) -> bool:
    """Whether only their names, and not their folders, say that a label file and an image belong together."""
    return _distance(label.parent, image.parent).is_elsewhere


def match_label_files(labels: Iterable[Path], index: ImageIndex) -> dict[Path, Path]:
    """Return each labelled image's label file."""
    # By folder of images, and then by folder and format of labels: each image's label file there.
    offers: dict[Path, dict[tuple[Path, str], dict[Path, Path]]] = defaultdict(lambda: defaultdict(dict))
    stems: dict[Path, set[str]] = defaultdict(set)
    for label in labels:
        stems[label.parent].add(label.stem)
        for image in index.images_for(label):
            offers[image.parent][label.parent, label.suffix.lower()][image] = label

    matched: dict[Path, Path] = {}
    for image_folder, sources in offers.items():
        matched |= _choose_labels(image_folder, sources, stems)
    return matched


def _choose_labels(
    image_folder: Path, sources: dict[tuple[Path, str], dict[Path, Path]], stems: dict[Path, set[str]]
) -> dict[Path, Path]:
    """Choose among the folders that offer labels for one folder of images.

    A folder elsewhere is not used if it also names images that already have labels.
    It then holds another split's labels, an older version or a model's predictions.
    """

    def rank(source: tuple[Path, str]) -> tuple[int, ...]:
        label_folder, suffix = source
        distance = _distance(label_folder, image_folder)
        is_usual = "labels" in words(Path(*label_folder.parts[-distance.unshared_depth :])) and distance.unshared_depth
        return distance.is_elsewhere, _FORMAT_ORDER.index(suffix), distance.differing_words, not is_usual

    chosen: dict[Path, Path] = {}
    for source in sorted(sources, key=rank):
        label_folder, _ = source
        if _distance(label_folder, image_folder).is_elsewhere:
            rivals = [(image, label) for image, label in chosen.items() if image.stem in stems[label_folder]]
            for image, rival in rivals:
                is_tie = rank((rival.parent, rival.suffix.lower())) == rank(source) and image in sources[source]
                if is_tie and rival.read_bytes() != sources[source][image].read_bytes():
                    raise InputError(
                        f"Both {rival} and {sources[source][image]} could be the labels of {image}. "
                        "Move the folder that you do not want out of the data set."
                    )
            if any(label.parent != label_folder for _, label in rivals):
                continue
        chosen = sources[source] | chosen
    return chosen
