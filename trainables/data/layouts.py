"""Finding a data set's images and label files on disk, from a YAML or from the usual names of folders."""

import os
import re
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from search_spaces.errors import InputError
from search_spaces.text import read_text, read_yaml
from trainables.data.formats.boxes import MAX_LABEL_BYTES, Labeller, Listing
from trainables.data.formats.coco import read_coco
from trainables.data.formats.voc import read_voc
from trainables.data.formats.yolo import read_labels
from trainables.data.images import SUFFIXES

MAX_LIST_BYTES = 256 * 2**20
MAX_CLASSES = 100_000
SPLITS = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
UNDECODABLE = {".heic", ".heif", ".dng", ".gif"}
_NAME_FILES = ("classes.txt", "obj.names", "classes.names")


class Layout(NamedTuple):
    splits: dict[str, Listing]  # train, val and test, any of which may be empty
    names: list[str]  # empty if no file lists the classes
    notes: list[str]


def find_layout(path: Path, home: Path | None = None) -> Layout:
    """`path` is a data YAML or a folder. `home` is where Ultralytics keeps the data of a YAML that it bundles."""
    if not path.exists():
        raise InputError(f"The data set {path} does not exist. Give a data YAML or its folder.")
    finder = _Finder(path if path.is_dir() else path.parent)
    files = [path] if path.is_file() else [file for file in _children(path) if file.suffix.lower() in (".yaml", ".yml")]
    files = [file for file in files if file.stem.lower() in ("data", "dataset")] or files
    if len(files) > 1:
        raise InputError(f"{path} holds {len(files)} YAML files. Name the one that describes the data.")
    if not files or files[0].suffix.lower() == ".json":
        places, names = ({"train": files} if files else finder.usual_places()), []
    else:
        config = {key.lower(): value for key, value in read_yaml(files[0]).items()}
        places, names = _named_places(config, files[0], home or finder.root, finder.notes), _names(config, files[0])
    if home and any(place.is_file() for place in places.get("test", [])):
        places["test"] = []  # COCO lists test images that have no public labels and may not have been fetched
    splits = {split: finder.listing(places.get(split, [])) for split in SPLITS}
    if not splits["train"].images:
        raise InputError(f"Found no training images for {path}. Give a YAML with a line such as 'train: images/train'.")
    return Layout(splits, names or finder.listed_names(), finder.notes + finder.orphans())


def _children(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if _visible(path.name)) if folder.is_dir() else []


def _visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text.strip().replace("\\", "/")))  # noqa: PTH111 - leaves an unknown ~user alone


def _split_of(name: str) -> str | None:
    """From a name such as `valid`, `train2017` or `instances_val2017`."""
    words = re.findall(r"[a-z]+", name.lower())
    return next((split for split, spellings in SPLITS.items() if set(spellings) & set(words)), None)


def _names(config: dict[str, Any], file: Path) -> list[str]:
    names, count = config.get("names"), str(config.get("nc") or "")
    if config.get("channels", "3") not in ("1", "3"):
        raise InputError(f"{file}: only grey and colour images are supported, not channels: {config['channels']}.")
    if names is None:
        known = count.isdecimal() and int(count) <= MAX_CLASSES
        return [f"class_{index}" for index in range(int(count))] if known else []
    if isinstance(names, dict):
        numbers = [str(index) for index in range(len(names))]
        if set(names) != set(numbers):
            raise InputError(f"{file}: the keys of names must be the numbers from 0 to {len(names) - 1}.")
        names = [names[number] for number in numbers]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{file} must give every class a name, as in 'names: [scratch, dent]'.")
    if count and count != str(len(names)):
        raise InputError(f"{file} has nc: {count} but {len(names)} names.")
    return [str(name) for name in names]


def _named_places(config: dict[str, Any], file: Path, home: Path, notes: list[str]) -> dict[str, list[Path]]:
    """Under `path:` if that exists, else beside the YAML, as for a data set that has been moved."""
    named = home / _path(str(config.get("path") or "."))
    base = named if named.is_dir() else home
    places: dict[str, list[Path]] = {}
    for split, keys in SPLITS.items():
        entries: Any = next((config[key] for key in keys if config.get(key)), [])
        for entry in entries if isinstance(entries, list) else [entries]:
            relative = _path(str(entry))
            # Roboflow writes ../train/images for a folder that lies beside the YAML.
            options = [base.joinpath(*relative.parts[1:])] * (relative.parts[:1] == ("..",)) + [base / relative]
            if place := next((option for option in options if option.exists()), None):
                places.setdefault(split, []).append(Path(os.path.normpath(place)))
            elif split == "test":  # exports often name a test split that they leave out
                notes.append(f"test: there is nothing at {entry}.")
            else:
                raise InputError(f"{file}: cannot find {split}: {entry}. Give it relative to this file.")
    return places


class _Finder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.notes: list[str] = []
        self._label_files = cache(self._scan_labels)
        self._label_folders: dict[Path, dict[str, Path]] = {}  # by the folder of images that they label

    def _near(self, *names: str) -> list[Path]:
        return [path for path in _children(self.root) if path.name.lower() in names]

    def usual_places(self) -> dict[str, list[Path]]:
        root = self.root
        folders = [path for path in _children(root) if path.is_dir()]
        lists = [path for path in _children(root / "ImageSets" / "Main") if re.fullmatch(r"[a-z]+\.txt", path.name)]
        lists += [path for path in _children(root) if path.suffix.lower() == ".txt" and _split_of(path.stem)]
        jsons = [path for each in (root, *self._near("annotations")) for path in _children(each) if _is_coco(path)]
        pictures = self._near("images", "jpegimages")
        parts = [path for each in pictures for path in _children(each) if path.is_dir()] + folders
        for options in (lists, jsons, parts):
            places: dict[str, list[Path]] = {}
            for path in options:
                if split := _split_of(path.stem):
                    places.setdefault(split, []).append(path)
            if whole := [path for path in options if path.stem == "trainval" and "train" not in places]:
                places["train"] = whole
            if "train" in places:
                return places
        return {"train": jsons or pictures or [root]}

    def listing(self, places: list[Path]) -> Listing:
        listing = Listing()
        for place in places:
            jsons = [
                path
                for path in _children(place) or [place]
                if _is_coco(path) or (path == place and path.suffix.lower() == ".json")
            ]
            if len(jsons) > 1:
                raise InputError(f"{place} holds several COCO files. Name one for each split in a data YAML.")
            if jsons:
                found = read_coco(jsons[0], self._coco_folders(jsons[0]))
                listing.images |= found.images
                listing.names += found.names
            else:
                images = self._listed(place) if place.is_file() else _walk(place)
                listing.images |= {image: self._labeller(image) for image in images}
        return listing

    def _coco_folders(self, file: Path) -> list[Path]:
        bases = dict.fromkeys([file.parent, self.root, file.parent.parent])
        bases |= {path: None for base in bases for path in _children(base) if path.name.lower() in ("images", "data")}
        split = _split_of(file.stem)
        own = [
            path
            for base in bases
            for path in _children(base)
            if split and _split_of(path.name) == split and path.is_dir()
        ]
        return [*own, *(path / "images" for path in own), *bases]

    def _listed(self, file: Path) -> Iterator[Path]:
        """A list of paths or, in VOC's ImageSets, of names without their endings."""
        by_stem = {}
        if file.parent.parent.name == "ImageSets":
            by_stem = {image.stem: image for image in _walk(file.parents[2] / "JPEGImages")}
        for number, line in enumerate(read_text(file, MAX_LIST_BYTES).splitlines(), 1):
            if (line := line.strip()) and not line.startswith("#"):
                if not (image := by_stem.get(line, file.parent / _path(line))).is_file():
                    raise InputError(f"{file}, line {number}: cannot find {line}. Give it relative to this file.")
                yield image

    def _labeller(self, image: Path) -> Labeller | None:
        files = self._label_files(image.parent)
        file = files.get(image.stem) or files.get(image.name)
        return partial(read_voc if file.suffix.lower() == ".xml" else read_labels, file) if file else None

    def _scan_labels(self, folder: Path) -> dict[str, Path]:
        """By stem. Those under `labels` come before those under `Annotations` or beside the images, and text first."""
        places = [folder]
        for parent in (folder, *folder.parents):
            if parent.name.lower() in ("images", "jpegimages"):
                twins = [twin for twin in _children(parent.parent) if twin.name.lower() in ("annotations", "labels")]
                places += [
                    twin / folder.relative_to(parent) for twin in sorted(twins, key=lambda twin: twin.name.lower())
                ]
                break
        files = [file for place in places for file in _children(place) if file.name.lower() not in _NAME_FILES]
        found = {file.stem: file for suffix in (".xml", ".txt") for file in files if file.suffix.lower() == suffix}
        self._label_folders[folder] = found
        return found

    def orphans(self) -> list[str]:
        """Label files that belong to no image, whose objects would otherwise go unnoticed."""
        lost = []
        for folder, files in self._label_folders.items():
            images = {
                name for path in _children(folder) if path.suffix.lower() in SUFFIXES for name in (path.stem, path.name)
            }
            lost += [file for stem, file in files.items() if stem not in images]
        return [f"{len(lost)} label files match no image and are not used, such as {lost[0].name}."] if lost else []

    def listed_names(self) -> list[str]:
        folders = [
            self.root,
            *self._near("labels"),
            *(file.parent for files in self._label_folders.values() for file in list(files.values())[:1]),
        ]
        file = next((folder / name for folder in folders for name in _NAME_FILES if (folder / name).is_file()), None)
        return [line.strip() for line in read_text(file, MAX_LABEL_BYTES).strip().splitlines()] if file else []


def _is_coco(path: Path) -> bool:
    """By its name. COCO's own folder also holds captions and keypoints, and LabelMe writes a JSON for each image."""
    if path.suffix.lower() != ".json" or re.match("captions|person_keypoints|image_info", path.name):
        return False
    return bool(re.search("annotation|instances|coco|^labels$|^result$", path.stem.lower())) or (
        _split_of(path.stem) is not None and not any(path.with_suffix(suffix).exists() for suffix in SUFFIXES)
    )


def _walk(place: Path) -> Iterator[Path]:
    seen = set()
    for folder, folders, files in os.walk(place, followlinks=True):
        seen.add(Path(folder).resolve())  # a link back to a folder would list its images again
        folders[:] = sorted(name for name in folders if _visible(name) and Path(folder, name).resolve() not in seen)
        for image in (Path(folder, name) for name in sorted(filter(_visible, files))):
            if image.suffix.lower() in UNDECODABLE:
                raise InputError(f"{image} is in a format that cannot be read. Convert it to JPEG or PNG.")
            if image.suffix.lower() in SUFFIXES:
                yield image
