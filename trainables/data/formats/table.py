"""CSV files with a row for each box, in pixels, as TensorFlow's tutorials, RetinaNet and Roboflow write them."""

import csv
import io
import re
from collections import defaultdict
from functools import partial
from pathlib import Path

from search_spaces.errors import InputError
from search_spaces.text import read_text
from trainables.data.formats.boxes import MAX_SET_BYTES, Box, LabelledSet, check_size, from_corners, to_number

# The headings that each column goes by, in lower case and without spaces or underscores.
_HEADINGS = {
    "image": ("filename", "file", "image", "imagename", "imageid", "imagepath", "path", "frame", "img", "id"),
    "class": ("class", "classname", "label", "labelname", "category", "categoryname", "name", "classid", "type"),
    "xmin": ("xmin", "x1", "left"),
    "ymin": ("ymin", "y1", "top"),
    "xmax": ("xmax", "x2", "right"),
    "ymax": ("ymax", "y2", "bottom"),
    "width": ("width", "imagewidth"),
    "height": ("height", "imageheight"),
}
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_PREDICTIONS = {"score", "conf", "confidence"}
_RETINANET_ROW = re.compile(r".+\.\w{3,4}(,[\d.]*){4},[^,]*")  # that form has no headings
_RETINANET_COLUMNS = {"image": 0, "xmin": 1, "ymin": 2, "xmax": 3, "ymax": 4, "class": 5}
_TITLE_LINES = 10  # that may stand above the headings
_Row = dict[str, str]


def read_table(path: Path) -> LabelledSet | None:
    """Read a CSV file of boxes. Returns None for predictions, and if it has no columns for an image and corners."""
    text = read_text(path, MAX_SET_BYTES, errors="replace")
    shape = _find_columns(text, path)
    if shape is None:
        return None
    delimiter, heading_line, columns = shape

    rows_by_image: dict[str, list[tuple[str, _Row]]] = defaultdict(list)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if reader.line_num > heading_line and any(cell.strip() for cell in cells):
                row = {name: cells[index].strip() if index < len(cells) else "" for name, index in columns.items()}
                rows_by_image[row["image"]].append((f"{path}, line {reader.line_num}", row))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: not valid CSV ({error}).") from None
    faults = [f"{source}: the row names no image. Correct or delete it." for source, _ in rows_by_image.pop("", [])]
    images = {image: partial(_read_boxes, rows) for image, rows in rows_by_image.items()}
    return LabelledSet(path, dict(images), faults=faults, lists_backgrounds=False)


def _find_columns(text: str, path: Path) -> tuple[str, int, dict[str, int]] | None:
    """Return the delimiter, the number of the heading's line (0 if there is none), and where each column is."""
    lines = text[:10_000].splitlines()[:_TITLE_LINES]
    for number, line in enumerate(lines, 1):
        delimiter = max(",;\t", key=line.count)
        headings = [re.sub(r"[\W_]", "", cell.lower()) for cell in line.split(delimiter)]
        columns = {}
        for column, spellings in _HEADINGS.items():
            found = [headings.index(spelling) for spelling in spellings if spelling in headings]
            if found:
                columns[column] = found[0]
        if not columns.keys() >= {"image", *_CORNERS}:
            continue
        if _PREDICTIONS.intersection(headings):
            return None
        unknown = [heading for index, heading in enumerate(headings) if heading and index not in columns.values()]
        if unknown and "class" not in columns:
            raise InputError(
                f"{path} has no column named class. If '{unknown[0]}' holds the classes, rename it. Else remove it."
            )
        return delimiter, number, columns
    if lines and _RETINANET_ROW.fullmatch(lines[0]):
        return ",", 0, _RETINANET_COLUMNS
    return None


def _read_boxes(rows: list[tuple[str, _Row]], height: int, width: int) -> list[Box]:
    boxes = []
    for source, row in rows:
        if not any(row[corner] for corner in _CORNERS):  # how these files name a background image
            continue
        name = row.get("class", "object")
        stated_height = to_number(row.get("height") or "0", "height", source)
        stated_width = to_number(row.get("width") or "0", "width", source)
        corners = [to_number(row[corner], corner, source) for corner in _CORNERS]
        left, top, right, bottom = corners
        is_size_of_box = abs(right - left - stated_width) <= 1 and abs(bottom - top - stated_height) <= 1
        if not is_size_of_box:
            check_size((stated_height, stated_width), height, width, source)
        boxes.append(from_corners(name, corners, height, width, source))
    return boxes
