"""Text files with an object on each line: YOLO's boxes, polygons and poses, and DOTA's quadrilaterals."""

import math
import re
from pathlib import Path

from search_spaces.errors import InputError
from search_spaces.text import read_text
from trainables.data.formats.boxes import MAX_LABEL_BYTES, Box, from_points

SLACK = 0.01  # labelling tools round a little past the image's edge
_NUMBER = r"-?[\d.]+"
_DOTA_ROW = re.compile(rf"((?:{_NUMBER}\s+){{8}})([^\d\s.-]\S*)(\s+\d)?")
_DOTA_HEADER = re.compile("(imagesource|gsd|acquisition dates):")
_UNREAD_FORMS = {
    "VisDrone": re.compile(r"(-?\d+,){7}\d+,?"),
    "KITTI": re.compile(rf"[A-Za-z]\S*(\s+{_NUMBER}){{14,15}}"),
}


def read_yolo(path: Path, height: int, width: int, keypoint_values: int = 0) -> list[Box]:
    """Read the objects of one image, which has this height and width in pixels.

    `keypoint_values` is how many numbers follow each box in pose labels. They are passed over.
    """
    boxes = []
    for number, whole_line in enumerate(read_text(path, MAX_LABEL_BYTES).splitlines(), 1):
        line = whole_line.partition("#")[0].strip()
        if not line or _DOTA_HEADER.match(line):
            continue
        source = f"{path}, line {number}"
        if dota := _DOTA_ROW.fullmatch(line):
            values = _numbers(dota[1].strip(), source)
            boxes.append(
                from_points(dota[2], list(zip(values[0::2], values[1::2], strict=True)), height, width, source)
            )
        else:
            boxes.append(_yolo_box(line, keypoint_values, source))
    return boxes


def _numbers(line: str, source: str) -> list[float]:
    if "," in line and re.search(r"[^,\s]\s+[^,\s]|;", line) and re.search(r"\d,\d", line):
        raise InputError(f"{source}: the numbers have decimal commas. Write 0.5, not 0,5.")
    try:
        return [float(field) for field in re.split(r"\s*[,;]\s*|\s+", line.rstrip(",;"))]
    except ValueError:
        raise InputError(f"{source}: expected the numbers 'class x y width height', not {line!r:.60}.") from None


def _yolo_box(line: str, keypoint_values: int, source: str) -> Box:
    for form, pattern in _UNREAD_FORMS.items():
        if pattern.fullmatch(line):
            raise InputError(f"{source}: this is in {form}'s form, which is not read. Convert it to YOLO or COCO.")
    kind, *values = _numbers(line, source)
    if len(values) == 4 + keypoint_values or _has_visibility_flags(values):
        values = values[:4]
    elif keypoint_values and len(values) != 4:
        raise InputError(
            f"{source}: the YAML's kpt_shape asks for {4 + keypoint_values} numbers after the class, not {len(values)}."
        )

    if not all(map(math.isfinite, values)):
        raise InputError(f"{source}: a coordinate is not a finite number. Correct or delete the line.")
    if not kind.is_integer():
        raise InputError(f"{source}: the class must be a whole number, not {kind:g}.")
    is_polygon = len(values) >= 6 and len(values) % 2 == 0
    if len(values) != 4 and not is_polygon:
        raise InputError(
            f"{source}: a class must be followed by 4 numbers or a polygon's points, not by {len(values)}."
        )
    if max(values) > 1 + SLACK:
        raise InputError(
            f"{source}: {max(values):g} is past 1. Divide pixel coordinates by the image's width and height."
        )
    if min(values) < -SLACK or (not is_polygon and min(values[2:]) < 0):
        raise InputError(f"{source}: {min(values):g} is negative. Coordinates and sizes run from 0 to 1.")

    if is_polygon:
        xs, ys = values[0::2], values[1::2]
        values = [(min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2, max(xs) - min(xs), max(ys) - min(ys)]
    x, y, width, height = values
    return Box(int(kind), x, y, width, height, source)


def _has_visibility_flags(values: list[float]) -> bool:
    """Whether these numbers are a box and (x, y, visibility) keypoints, and cannot be a polygon."""
    flags = values[6::3]
    is_pose = len(values) >= 7 and len(values) % 3 == 1 and set(flags) <= {0, 1, 2}
    return is_pose and (2 in flags or len(values) % 2 == 1)
