"""YOLO label files: a box or a polygon on each line."""

import math
import re
from collections import Counter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from search_spaces.errors import InputError
from search_spaces.text import read_text

MAX_LABEL_BYTES = 64 * 2**20
_SLACK = 0.01  # labelling tools round a little past the image's edge


def read_labels(path: Path, classes: int, dropped: Counter[str]) -> NDArray[np.float32]:
    """B × 5, sorted. Rows that are left out are counted in `dropped` by reason; any other fault is an error."""
    rows = set()
    for number, line in enumerate(read_text(path, MAX_LABEL_BYTES).splitlines(), 1):
        if not (line := line.partition("#")[0].strip()):
            continue
        try:
            row = _parse(line, classes)
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        if not row[3] or not row[4]:
            dropped["with no area"] += 1
        elif row in rows:
            dropped["that repeat another"] += 1
        else:
            rows.add(row)
    return np.array(sorted(rows), np.float32).reshape(-1, 5)


def _parse(line: str, classes: int) -> tuple[float, ...]:
    if "," in line and re.search(r"[^,\s]\s+[^,\s]|;", line) and re.search(r"\d,\d", line):
        raise InputError("the numbers have decimal commas. Write 0.5, not 0,5.")
    try:
        kind, *values = map(float, re.split(r"\s*[,;]\s*|\s+", line.rstrip(",;")))
    except ValueError:
        raise InputError(f"expected the numbers 'class x y width height', not {line!r:.60}.") from None
    if not all(map(math.isfinite, values)):
        raise InputError("a coordinate is not a finite number. Correct or delete the line.")
    if not (kind.is_integer() and 0 <= kind < classes):
        raise InputError(f"class {kind:g} is not in the data's names, which run from 0 to {classes - 1}.")
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        raise InputError(f"a class must be followed by 4 numbers or a polygon's points, not by {len(values)}.")
    if max(values) > 1 + _SLACK:
        raise InputError(f"{max(values):g} is past 1. Divide pixel coordinates by the image's width and height.")
    if min(values) < -_SLACK or (len(values) == 4 and min(values[2:]) < 0):
        raise InputError(f"{min(values):g} is negative. Coordinates and sizes run from 0 to 1.")
    if len(values) > 4:
        xs, ys = values[0::2], values[1::2]
        values = [(min(xs) + max(xs)) / 2, (min(ys) + max(ys)) / 2, max(xs) - min(xs), max(ys) - min(ys)]
    return (kind, *values)
