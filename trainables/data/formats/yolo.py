"""YOLO label files: a box or a polygon on each line."""

import math
import re
from pathlib import Path

from search_spaces.errors import InputError
from search_spaces.text import read_text
from trainables.data.formats.boxes import MAX_LABEL_BYTES, SLACK, Box


def read_labels(path: Path, _height: int, _width: int) -> list[Box]:
    boxes = []
    for number, line in enumerate(read_text(path, MAX_LABEL_BYTES).splitlines(), 1):
        if line := line.partition("#")[0].strip():
            source = f"{path}, line {number}"
            try:
                kind, x, y, width, height = _parse(line)
            except InputError as error:
                raise InputError(f"{source}: {error}") from None
            boxes.append(Box(int(kind), x, y, width, height, source))
    return boxes


def _parse(line: str) -> tuple[float, ...]:
    if "," in line and re.search(r"[^,\s]\s+[^,\s]|;", line) and re.search(r"\d,\d", line):
        raise InputError("the numbers have decimal commas. Write 0.5, not 0,5.")
    try:
        kind, *values = map(float, re.split(r"\s*[,;]\s*|\s+", line.rstrip(",;")))
    except ValueError:
        raise InputError(f"expected the numbers 'class x y width height', not {line!r:.60}.") from None
    if not all(map(math.isfinite, values)):
        raise InputError("a coordinate is not a finite number. Correct or delete the line.")
    if not kind.is_integer():
        raise InputError(f"the class must be a whole number, not {kind:g}.")
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        raise InputError(f"a class must be followed by 4 numbers or a polygon's points, not by {len(values)}.")
    if max(values) > 1 + SLACK:
        raise InputError(f"{max(values):g} is past 1. Divide pixel coordinates by the image's width and height.")
    if min(values) < -SLACK or (len(values) == 4 and min(values[2:]) < 0):
        raise InputError(f"{min(values):g} is negative. Coordinates and sizes run from 0 to 1.")
    if len(values) > 4:
        xs, ys = values[0::2], values[1::2]
        values = [(min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2, max(xs) - min(xs), max(ys) - min(ys)]
    return (kind, *values)
