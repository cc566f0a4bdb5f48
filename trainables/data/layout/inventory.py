"""Every image and label file of a data set, and which labels each image has."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from search_spaces.errors import InputError
from search_spaces.text import counted, read_text
from trainables.data.formats import MANY_IMAGE_READERS, ONE_IMAGE_READERS
from trainables.data.formats.boxes import MAX_LABEL_BYTES, BoxReader, LabelledSet
from trainables.data.formats.yolo import read_yolo
from trainables.data.layout.files import is_image, split_named, walk
from trainables.data.layout.matching import ImageIndex, match_label_files

_CLASS_LIST = re.compile(r"classes\.txt|.*\.names", re.IGNORECASE)
_PAPERWORK = re.compile(r"readme|licen[cs]e|requirements|notes", re.IGNORECASE)


class Inventory:
    """The files below some folders. It remembers which were used, so that it can say what is left over."""

    def __init__(self, root: Path, folders: Iterable[Path], more_images: Iterable[Path] = ()) -> None:
        """`root` is where the names of splits start to count. `more_images` may lie outside the folders."""
        self.root = root
        files = list(dict.fromkeys([*(file for folder in folders for file in walk(folder)), *more_images]))
        self.images = [file for file in files if is_image(file)]
        self.index = ImageIndex(self.images, root)
        self.faults: list[str] = []  # entries of label files whose image cannot be found
        self.used: set[Path] = set()  # label files and lists

        others = [file for file in files if not is_image(file)]
        self._class_lists = [file for file in others if _CLASS_LIST.fullmatch(file.name)]
        self._labels = [file for file in others if not _CLASS_LIST.fullmatch(file.name)]
        named_as_images = [file for file in self._labels if self.index.has(file.stem)]
        one_image_files = [file for file in named_as_images if file.suffix.lower() in ONE_IMAGE_READERS]
        self.label_file_of = match_label_files(one_image_files, self.index)

    def unmatched(self, suffix: str) -> list[Path]:
        """The files with this ending that have no image's name."""
        return [file for file in self._labels if file.suffix.lower() == suffix and not self.index.has(file.stem)]

    def split_of(self, path: Path) -> str | None:
        """The split that a file's or folder's path names."""
        return split_named(path.relative_to(self.root)) if path.is_relative_to(self.root) else None

    def reader_of(self, image: Path, keypoint_values: int) -> BoxReader | None:
        """The reader of the image's own label file, if it has one."""
        file = self.label_file_of.get(image)
        if file is None:
            return None
        self.used.add(file)
        if keypoint_values and file.suffix.lower() == ".txt":
            return partial(read_yolo, file, keypoint_values=keypoint_values)
        return partial(ONE_IMAGE_READERS[file.suffix.lower()], file)

    def labelled_sets(self, suffix: str) -> list[LabelledSet]:
        """Read the files with this ending that label many images."""
        read = MANY_IMAGE_READERS[suffix]
        return [labelled for file in self.unmatched(suffix) if (labelled := read(file))]

    def locate(self, labelled: LabelledSet) -> tuple[dict[Path, BoxReader], list[str]]:
        """Find the images of such a file. Returns their readers, and a fault for each image that is not there."""
        readers, faults = {}, []
        for entry, reader in labelled.images.items():
            try:
                readers[self.index.find(entry, labelled.path)] = reader
            except InputError as error:
                faults.append(str(error))
        return readers, faults

    def listed_class_names(self) -> list[str]:
        """The names in the `classes.txt` or `.names` file that is nearest to the top."""
        if not self._class_lists:
            return []
        file = min(self._class_lists, key=lambda path: len(path.parts))
        return [line.strip() for line in read_text(file, MAX_LABEL_BYTES).strip().splitlines()]

    def left_over(self, used_images: set[Path]) -> list[str]:
        """Describe the images and label files that are not used."""
        images = [image for image in self.images if image not in used_images]
        of_those_images = {self.label_file_of.get(image) for image in images}
        labelled = sum(image in self.label_file_of for image in images)
        notes = []
        if images:
            with_labels = f" {labelled:,} of them have labels." if labelled else ""
            notes.append(f"Not used, because they are in no split: {self._some(images, 'image')}.{with_labels}")

        unused = [file for file in self._labels if file not in self.used and file not in of_those_images]
        unused = [file for file in unused if not _PAPERWORK.match(file.name) and "ImageSets" not in file.parts]
        if others := [file for file in unused if self.index.has(file.stem)]:
            notes.append(
                f"Not used, because other labels are nearer to the images: {self._some(others, 'label file')}."
            )
        if strays := [file for file in unused if not self.index.has(file.stem)]:
            notes.append(f"Not used, because they label no image here in a known form: {self._some(strays, 'file')}.")
        return notes

    def _some(self, files: Sequence[Path], noun: str) -> str:
        """Count files, and name one from each of the first few folders that they are in."""
        examples = {file.parent: file for file in reversed(files)}
        shown = [file.relative_to(self.root) if file.is_relative_to(self.root) else file for file in examples.values()]
        return f"{counted(len(files), noun)}, such as {', '.join(map(str, sorted(shown)[:3]))}"
