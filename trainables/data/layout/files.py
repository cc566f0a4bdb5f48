"""Listing a data set's files, and reading what their paths say."""

import os
import re
from collections.abc import Callable, Container, Iterator
from functools import lru_cache
from pathlib import Path

from trainables.data.formats import LABEL_SUFFIXES
from trainables.data.images import IMAGE_SUFFIXES

SPLITS = {
    "train": ("train", "training", "trainset", "traindata", "训练", "训练集"),
    "val": ("val", "valid", "validation", "valset", "validset", "valdata", "验证", "验证集"),
    "test": ("test", "testing", "testset", "testdata", "测试", "测试集"),
}
IMAGE_WORDS = {"image", "images", "jpegimages", "img", "imgs", "jpeg", "jpg", "photos", "pictures", "图片", "图像"}
LABEL_WORDS = {"label", "labels", "annotation", "annotations", "annots", "ann", "anno", "xml", "xmls", "txt", "json"}
LABEL_WORDS |= {"标签", "标注"}
MASK_WORDS = {"mask", "masks", "segmentation", "gt", "truth", "vis", "visualization", "preview", "previews"}
DATA_SUFFIXES = IMAGE_SUFFIXES | LABEL_SUFFIXES | {".names", ".labels"}

_SPLIT_BY_WORD = {word: split for split, words in SPLITS.items() for word in words}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|(?:训练|验证|测试)集?|[^\W\d_A-Za-z]+")
# A folder with one of these holds a program's output or environment. Its pictures and text files are not data.
_NOT_DATA = {"pyvenv.cfg", "sweep.json", "format.json", "args.yaml"}


def as_path(text: str) -> Path:
    """Read a path that may have been written on Windows, where "Copy as path" adds quotes."""
    return Path(os.path.expanduser(text.strip().strip('"').replace("\\", "/")))  # noqa: PTH111 - leaves an unknown ~user alone


@lru_cache(maxsize=100_000)
def words(path: Path) -> tuple[str, ...]:
    """The words and numbers of a path in lower case, with each spelling of a split made `train`, `val` or `test`."""
    lowered = (word.lower() for word in _WORD.findall(str(path)))
    return tuple(_SPLIT_BY_WORD.get(word, word) for word in lowered)


@lru_cache(maxsize=100_000)
def split_named(path: Path) -> str | None:
    """The split that a relative path names, as `valid/images` and `instances_val2017` name val.

    A part that says nothing else counts most, so `training_data/val` names val. `train_val` names none.
    """
    named = []
    for part in path.parts:
        telling = [word for word in words(Path(part)) if word not in IMAGE_WORDS | LABEL_WORDS and not word.isdigit()]
        splits = SPLITS.keys() & telling
        if len(splits) == 1:
            named.append((len(telling) > 1, splits.pop()))
    return min(named, key=lambda choice: choice[0])[1] if named else None


def tidy(path: Path) -> Path:
    """Remove `..` from a path, without following links."""
    return Path(os.path.normpath(path))


def exists(path: Path) -> bool:
    """Unlike `Path.exists`, this is also False for text that cannot be a path, such as a very long line."""
    return os.path.exists(path)  # noqa: PTH110


def is_visible(name: str) -> bool:
    """Whether a file or folder is the user's own, and not a hidden one that a system or an archiver left."""
    return not name.startswith(".") and name != "__MACOSX"


def walk(
    top: Path, suffixes: Container[str] = DATA_SUFFIXES, on_error: Callable[[OSError], None] | None = None
) -> Iterator[Path]:
    """Yield every image and label file below `top`, in a fixed order. Links lead to a folder once for each split."""
    visited: set[tuple[Path, str | None]] = set()

    def is_new(folder: Path) -> bool:
        target = folder.resolve()
        visit = (target, split_named(folder.relative_to(top)))
        if visit in visited or folder.parent.resolve().is_relative_to(target):
            return False
        visited.add(visit)
        return True

    for folder_name, subfolders, files in os.walk(top, onerror=on_error, followlinks=True):
        folder = Path(folder_name)
        is_output = _NOT_DATA.intersection(files) or (folder.name == "runs" and "detect" in subfolders)
        if is_output and folder != top:
            subfolders.clear()
            continue
        subfolders[:] = [name for name in sorted(subfolders) if is_visible(name) and is_new(folder / name)]
        for name in sorted(filter(is_visible, files)):
            file = folder / name
            if file.suffix.lower() in suffixes:
                yield file


def is_image(file: Path) -> bool:
    return file.suffix.lower() in IMAGE_SUFFIXES


def holds_masks(folder: Path, root: Path) -> bool:
    """Whether a folder below `root` is named for masks or previews, which are pictures of labels."""
    return folder.is_relative_to(root) and not MASK_WORDS.isdisjoint(words(folder.relative_to(root)))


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
