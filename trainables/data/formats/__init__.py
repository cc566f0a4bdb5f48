"""One reader for each format of label file. A new format is a file here, and a line in one of the two tables."""

from collections.abc import Callable
from pathlib import Path

from trainables.data.formats.boxes import Box, LabelledSet
from trainables.data.formats.coco import read_coco
from trainables.data.formats.cvat import read_cvat
from trainables.data.formats.labelme import read_labelme
from trainables.data.formats.table import read_table
from trainables.data.formats.voc import read_voc
from trainables.data.formats.yolo import read_yolo

# Formats with one file for each image, by the file's ending. If an image has two such files, the earlier format wins.
# A reader takes the file and the image's height and width.
ONE_IMAGE_READERS: dict[str, Callable[[Path, int, int], list[Box]]] = {
    ".txt": read_yolo,
    ".xml": read_voc,
    ".json": read_labelme,
}

# Formats with one file for many images, by the file's ending. A reader returns None for a file of another kind.
MANY_IMAGE_READERS: dict[str, Callable[[Path], LabelledSet | None]] = {
    ".json": read_coco,
    ".xml": read_cvat,
    ".csv": read_table,
}

LABEL_SUFFIXES = ONE_IMAGE_READERS.keys() | MANY_IMAGE_READERS.keys()
