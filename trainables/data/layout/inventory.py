"""Every image and label file of a data set, and which labels each image has."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from search_spaces.errors import InputError
from search_spaces.text import counted
from trainables.data.formats import MANY_IMAGE_READERS, ONE_IMAGE_READERS
from trainables.data.formats.boxes import Box, BoxReader, LabelledSet
from trainables.data.formats.yolo import read_yolo
from trainables.data.layout.class_lists import is_class_list
from trainables.data.layout.files import is_image, split_named, walk
from trainables.data.layout.matching import ImageIndex, is_elsewhere, match_label_files

_PAPERWORK = re.compile(r"readme|licen[cs]e|requirements|notes", re.IGNORECASE)
_OTHER_COCO_TASKS = re.compile("captions|person_keypoints|image_info|panoptic|stuff")
_KNOWN_FORMS = {
    ".csv": "A CSV file needs the columns filename, class, xmin, ymin, xmax and ymax, in pixels.",
    ".json": "A JSON file must be COCO's, or LabelMe's with its image's name. Other tools can export COCO.",
    ".xml": "An XML file must be CVAT's, or Pascal VOC's with its image's name.",
}


class Inventory:
    """The files below some folders. It remembers which were used, so that it can say what is left over."""

    def __init__(self, root: Path, folders: Iterable[Path], more_images: Iterable[Path] = ()) -> None:
        """`root` is where the names of splits start to count. `more_images` may lie outside the folders."""
        self.root = root
        self.notes: list[str] = []
        walked = [file for folder in folders for file in walk(folder, on_error=self._note_unreadable)]
        files = list(dict.fromkeys([*walked, *more_images]))
        self.images = [file for file in files if is_image(file)]
        self.index = ImageIndex(self.images, root)
        self.used: set[Path] = set()  # label files and lists

        others = [file for file in files if not is_image(file)]
        self.class_lists = [file for file in others if is_class_list(file) and not self.index.has(file.stem)]
        self._labels = [file for file in others if file not in self.class_lists]
        named_as_images = [file for file in self._labels if self.index.has(file.stem)]
        one_image_files = [file for file in named_as_images if file.suffix.lower() in ONE_IMAGE_READERS]
        self.label_file_of = match_label_files(one_image_files, self.index)

    def _note_unreadable(self, error: OSError) -> None:
        self.notes.append(f"Not used, because it cannot be opened: {error.filename} ({error.strerror}).")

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
        files = self.unmatched(suffix)
        if any(file.name.startswith("instances") for file in files):  # COCO's own download holds other tasks too
            files = [file for file in files if not _OTHER_COCO_TASKS.match(file.name)]
        return [labelled for file in files if (labelled := read(file))]

    def locate(self, labelled: LabelledSet) -> tuple[dict[Path, BoxReader], list[str]]:
        """Find the images of such a file. Returns their readers, and a fault for each image that is not there."""
        entries_by_image: dict[Path, list[str]] = defaultdict(list)
        readers: dict[Path, BoxReader] = {}
        faults = list(labelled.faults)
        for entry in labelled.images:
            try:
                entries_by_image[self.index.find(entry, labelled.path)].append(entry)
            except InputError as error:
                faults.append(str(error))
        for image, entries in entries_by_image.items():
            if len(entries) > 1:
                fault = f"{labelled.path}: both {entries[0]} and {entries[1]} could be {image}. Correct their paths."
                readers[image] = partial(_refuse, fault)
            else:
                readers[image] = labelled.images[entries[0]]
        return readers, faults

    def left_over(self, used_images: set[Path]) -> list[str]:
        """Describe the images and label files that are not used."""
        images = [image for image in self.images if image not in used_images]
        of_those_images = {self.label_file_of.get(image) for image in images}
        labelled = sum(image in self.label_file_of for image in images)
        notes = list(self.notes)
        distant = [file for image, file in self.label_file_of.items() if is_elsewhere(file, image)]
        if distant := [file for file in distant if file in self.used]:
            notes.append(f"Matched to images in other folders by name alone: {self._some(distant, 'label file')}.")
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
            suffixes = {file.suffix.lower() for file in strays}
            forms = [form for suffix, form in _KNOWN_FORMS.items() if suffix in suffixes]
            note = f"Not used, because they label no image here in a known form: {self._some(strays, 'file')}."
            notes.append(" ".join([note, *forms]))
        return notes

    def _some(self, files: Sequence[Path], noun: str) -> str:
        """Count files, and name one from each of the first few folders that they are in."""
        examples = {file.parent: file for file in reversed(files)}
        shown = [file.relative_to(self.root) if file.is_relative_to(self.root) else file for file in examples.values()]
        return f"{counted(len(files), noun)}, such as {', '.join(map(str, sorted(shown)[:3]))}"


def _refuse(fault: str, _height: int, _width: int) -> list[Box]:
    raise InputError(fault)
