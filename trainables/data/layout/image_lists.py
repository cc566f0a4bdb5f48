"""Text files that list a split's images, as Darknet, CVAT and Pascal VOC write them."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from search_spaces.errors import InputError
from search_spaces.text import read_text
from trainables.data.layout.files import as_path, exists, split_named, tidy, words
from trainables.data.layout.matching import ImageIndex

MAX_LIST_BYTES = 256 * 2**20
_WITH_LABEL_FILE = re.compile(r"(\S+\.\w+)\s+\S+\.xml", re.IGNORECASE)  # as PaddleDetection lists them
_WITH_BOXES = re.compile(r".+\.\w+(\s+([\d.]+,){4}\d+)+")
_LABEL_ROW = re.compile(r"\s*([-\d.]+[ \t,;]+){4}")


def find_lists(text_files: Sequence[Path]) -> dict[str, list[Path]]:
    """Pick the lists of images out of text files that label no image, by split. Empty if none is for train."""
    files = [file for file in text_files if file.parent.as_posix().lower().endswith("/imagesets/main")]
    if files:
        # VOC also has a list for each class, such as cat_train.txt.
        files = [file for file in files if file.stem.isalpha() and _is_list(file)]
    else:
        files = [file for file in text_files if _split_of_list(file) and _is_list(file)]
        least_depth = min((len(file.parts) for file in files), default=0)
        files = [file for file in files if len(file.parts) == least_depth]

    lists: dict[str, list[Path]] = {}
    for file in files:
        if split := _split_of_list(file):
            lists.setdefault(split, []).append(file)
    whole = lists.pop("trainval", None)
    if whole and "train" not in lists:
        lists["train"] = whole
    return lists if "train" in lists else {}


def _split_of_list(file: Path) -> str | None:
    return "trainval" if words(Path(file.stem)) in (("trainval",), ("train", "val")) else split_named(Path(file.stem))


def _is_list(file: Path) -> bool:
    text = read_text(file, MAX_LIST_BYTES, errors="replace")
    return bool(text.strip()) and not _LABEL_ROW.match(text)


def read_list(file: Path, get_index: Callable[[], ImageIndex], faults: list[str]) -> Iterator[Path]:
    """Yield the images that `file` lists. One that cannot be found is added to `faults`.

    `get_index` is called only if a line is not a path that works from here.
    """
    for whole_line in read_text(file, MAX_LIST_BYTES, errors="surrogateescape").splitlines():
        line = whole_line.strip()
        if not line or line.startswith("#"):
            continue
        if _WITH_BOXES.fullmatch(line):
            raise InputError(f"{file} is in the form of Keras YOLO, which is not read. Convert it to YOLO or COCO.")
        if pair := _WITH_LABEL_FILE.fullmatch(line):
            line = pair[1]
        image = tidy(file.parent / as_path(line))
        try:
            yield image if exists(image) and image.is_file() else get_index().find(line, file)
        except InputError as error:
            faults.append(str(error))
