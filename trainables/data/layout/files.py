"""Listing a data set's files, and reading what their paths say."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from trainables.data.formats import LABEL_SUFFIXES
from trainables.data.images import IMAGE_SUFFIXES

SPLITS = {
    "train": ("train", "training", "训练", "训练集"),
    "val": ("val", "valid", "validation", "验证", "验证集"),
    "test": ("test", "testing", "测试", "测试集"),
}
IMAGE_WORDS = {"image", "images", "jpegimages", "img", "imgs", "jpeg", "jpg", "photos", "pictures"}
LABEL_WORDS = {"label", "labels", "annotation", "annotations", "annots", "ann", "anno", "xml", "xmls", "txt", "json"}
DATA_SUFFIXES = IMAGE_SUFFIXES | LABEL_SUFFIXES | {".names"}

_SPLIT_BY_WORD = {word: split for split, words in SPLITS.items() for word in words}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+")
# A folder with one of these holds a program's output or environment. Its pictures and text files are not data.
_NOT_DATA = {"pyvenv.cfg", "sweep.json", "format.json", "args.yaml"}


def as_path(text: str) -> Path:
    """Read a path that may have been written on Windows."""
    return Path(os.path.expanduser(text.strip().replace("\\", "/")))  # noqa: PTH111 - leaves an unknown ~user alone


@lru_cache(maxsize=100_000)
def words(path: Path) -> tuple[str, ...]:
    """The words and numbers of a path in lower case, with each spelling of a split made `train`, `val` or `test`."""
    lowered = (word.lower() for word in _WORD.findall(str(path)))
    return tuple(_SPLIT_BY_WORD.get(word, word) for word in lowered)


def split_named(path: Path) -> str | None:
    """The first split that a relative path names, as `valid/images` and `instances_val2017` name val."""
    return next((word for word in words(path) if word in SPLITS), None)


def is_visible(name: str) -> bool:
    """Whether a file or folder is the user's own, and not a hidden one that a system or an archiver left."""
    return not name.startswith(".") and name != "__MACOSX"


def walk(top: Path) -> Iterator[Path]:
    """Yield every image and label file below `top`, in a fixed order. Links to folders are followed once."""
    visited = set()
    for folder_name, subfolders, files in os.walk(top, followlinks=True):
        folder = Path(folder_name)
        visited.add(folder.resolve())
        is_output = _NOT_DATA.intersection(files) or (folder.name == "runs" and "detect" in subfolders)
        if is_output and folder != top:
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if is_visible(name))
        subfolders[:] = [name for name in subfolders if (folder / name).resolve() not in visited]
        for name in sorted(filter(is_visible, files)):
            file = folder / name
            if file.suffix.lower() in DATA_SUFFIXES:
                yield file


def is_image(file: Path) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES


def surroundings(folder: Path, base: Path) -> list[Path]:
    """The folders in which the labels of this folder of images may lie. `base` is the data YAML's own folder.

    For `pcb/images/train` that is `pcb`. Outside `base`, it is only those folders of `pcb` that are named for images,
    labels or a split, because `pcb` could be someone's whole home folder.
    """

    def is_part(name: str) -> bool:
        return any(word in IMAGE_WORDS | LABEL_WORDS | SPLITS.keys() for word in words(Path(name)))

    lineage = [folder, *folder.parents]
    image_folders = [parent for parent in lineage if parent.name.lower() in ("images", "jpegimages")]
    top = image_folders[0] if image_folders else folder
    while top.parent != base and top != base and is_part(top.parent.name):
        top = top.parent
    if top == base:
        return [base]
    if top.parent.is_relative_to(base):
        return [top.parent]
    siblings = [path for path in sorted(top.parent.iterdir()) if path.is_dir() and is_part(path.name)]
    return list(dict.fromkeys([top, *siblings]))
