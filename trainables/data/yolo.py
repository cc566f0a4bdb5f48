"""Reading a data set in the YOLO layout. Nothing is written into it, and a `download:` script is never run."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from search_spaces.errors import InputError
from search_spaces.text import read_text, read_yaml
from trainables.data.dataset import Dataset, Sample, Split
from trainables.data.images import SUFFIXES, check_images
from trainables.data.yolo_labels import read_labels

MAX_LIST_BYTES = 256 * 2**20
MAX_CLASSES = 100_000
_KEYS = {"train": ("train",), "val": ("val", "valid", "validation"), "test": ("test",)}
_UNDECODABLE = {".heic", ".heif", ".dng", ".gif"}


def read_dataset(given: Path) -> Dataset:
    """From a data YAML, or the folder that holds one."""
    file = _find_yaml(Path(os.path.abspath(given.expanduser())))  # noqa: PTH100 - links are kept, `..` is not
    config = {key.lower(): value for key, value in read_yaml(file).items()}
    names = _names(config, file)
    if config.get("channels", "3") not in ("1", "3"):
        raise InputError(f"{file}: only grey and colour images are supported, not channels: {config['channels']}.")
    notes: list[str] = []
    splits = {}
    for split, keys in _KEYS.items():
        entries: Any = next((config[key] for key in keys if config.get(key)), [])
        images: dict[Path, None] = {}
        for entry in entries if isinstance(entries, list) else [entries]:
            place = _locate(str(entry), config.get("path"), file)
            if place is None and split != "test":
                raise InputError(f"{file}: cannot find {split}: {entry}. Give it relative to this file.")
            images.update(dict.fromkeys(_images(place) if place else []))
        if not images and split != "test":
            raise InputError(f"{file} gives no {split} images. Add '{split}: images/{split}'.")
        if entries and not images:  # exports often name a test split that they leave out
            notes.append(f"test: not used, because there are no images at {entries}.")
        splits[split] = _read_split(split, list(images), len(names), notes) if images else Split(())
    return Dataset(names, splits["train"], splits["val"], splits["test"], tuple(notes)).separated()


def _find_yaml(path: Path) -> Path:
    if path.is_file():
        return path
    if not path.is_dir():
        raise InputError(f"The data set {path} does not exist. Give a data YAML or its folder.")
    files = sorted(file for file in path.iterdir() if file.suffix.lower() in (".yaml", ".yml") and _visible(file.name))
    files = [file for file in files if file.stem.lower() in ("data", "dataset")] or files
    if len(files) != 1:
        raise InputError(f"{path} holds {len(files)} data YAML files. Name one that lists train, val and names.")
    return files[0]


def _names(config: dict[str, Any], file: Path) -> tuple[str, ...]:
    names, count = config.get("names"), str(config.get("nc") or "")
    if isinstance(names, dict):
        numbers = [str(index) for index in range(len(names))]
        if set(names) != set(numbers):
            raise InputError(f"{file}: the keys of names must be the numbers from 0 to {len(names) - 1}.")
        names = [names[number] for number in numbers]
    elif names is None and count.isdecimal() and int(count) <= MAX_CLASSES:
        names = [f"class_{index}" for index in range(int(count))]
    if not names or not isinstance(names, list) or any(isinstance(name, list | dict) for name in names):
        raise InputError(f"{file} must list the classes, as in 'names: [scratch, dent]'.")
    if count and count != str(len(names)):
        raise InputError(f"{file} has nc: {count} but {len(names)} names.")
    return tuple(str(name) for name in names)


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text.strip().replace("\\", "/")))  # noqa: PTH111 - leaves an unknown ~user alone


def _locate(entry: str, root: Any, file: Path) -> Path | None:
    """Under `path:` if that exists, else beside the YAML, as for a data set that has been moved."""
    relative = _path(entry)
    named = file.parent / _path(str(root or "."))
    base = named if named.is_dir() else file.parent
    # Roboflow writes ../train/images for a folder that lies beside the YAML.
    places = [base.joinpath(*relative.parts[1:])] if relative.parts[:1] == ("..",) else []
    return next((Path(os.path.normpath(place)) for place in [*places, base / relative] if place.exists()), None)


def _visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _images(place: Path) -> Iterator[Path]:
    if place.is_file():
        for number, line in enumerate(read_text(place, MAX_LIST_BYTES).splitlines(), 1):
            if line.strip() and not line.startswith("#"):
                if not (image := place.parent / _path(line)).is_file():
                    raise InputError(f"{place}, line {number}: cannot find {line.strip()}, relative to this file.")
                yield image
        return
    for folder, folders, files in os.walk(place, followlinks=True):
        folders[:] = sorted(filter(_visible, folders))
        for image in (Path(folder, name) for name in sorted(filter(_visible, files))):
            if image.suffix.lower() in _UNDECODABLE:
                raise InputError(f"{image} is in a format that cannot be read. Convert it to JPEG or PNG.")
            if image.suffix.lower() in SUFFIXES:
                yield image


def _read_split(split: str, images: list[Path], classes: int, notes: list[str]) -> Split:
    label_files = cache(_label_files)
    dropped: Counter[str] = Counter()
    samples = []
    for image, facts in zip(images, check_images(images), strict=True):
        files = label_files(image.parent)
        label = files.get(image.stem) or files.get(image.name)
        boxes = read_labels(label, classes, dropped) if label else np.zeros((0, 5), np.float32)
        samples.append(Sample(str(image), facts.sha256, facts.height, facts.width, boxes))
    notes.extend(f"{split}: left out {count} boxes {reason}." for reason, count in dropped.items())
    if unlabelled := sum(not len(sample.boxes) for sample in samples):
        notes.append(f"{split}: {unlabelled} of {len(samples)} images have no labels, and count as background.")
    return Split.of(samples)


def _label_files(folder: Path) -> dict[str, Path]:
    """The label files for a folder of images, by stem: those under the matching `labels`, else those beside them."""
    places = [folder]
    for parent in (folder, *folder.parents):
        if parent.name.lower() == "images":
            twins = [twin for twin in parent.parent.iterdir() if twin.name.lower() == "labels"]
            places += [twin / folder.relative_to(parent) for twin in twins]
            break
    files = [file for place in places if place.is_dir() for file in place.iterdir()]
    return {file.stem: file for file in files if file.suffix.lower() == ".txt"}
