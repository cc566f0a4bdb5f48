"""Labelled objects as files give them, and the checks that every format shares."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from search_spaces.errors import InputError
from search_spaces.text import UNREADABLE

MAX_LABEL_BYTES = 64 * 2**20  # for a file that labels one image
MAX_SET_BYTES = 2 * 2**30  # for a file that labels many


class Box(NamedTuple):
    """One object. The centre and the size are shares of the image's sides, from 0 to 1."""

    kind: int | str  # the number of its class, or the name
    x: float
    y: float
    width: float
    height: float
    source: str  # the file and the place in it, for error messages
    left_out: str = ""  # why it cannot be trained on, if it cannot. It completes "left out 2 boxes ...".


# Returns one image's objects, given its height and width in pixels. Raises InputError if they are faulty.
BoxReader = Callable[[int, int], list[Box]]


@dataclass
class LabelledSet:
    """The content of a file that labels many images."""

    path: Path
    images: dict[str, BoxReader] = field(default_factory=dict)  # by the image's name or path, as the file writes it
    class_names: list[str] = field(default_factory=list)  # in the file's order, if it has one
    faults: list[str] = field(default_factory=list)  # of entries that belong to no image
    lists_backgrounds: bool = True  # whether it also names the images that have no object


def from_corners(kind: str, corners: Sequence[float], height: int, width: int, source: str) -> Box:
    """Make a box from left, top, right and bottom in pixels. What hangs over the image's edge is cut off."""
    if not kind or UNREADABLE in kind:
        raise InputError(f"{source}: the class has no name, or it is not UTF-8. Add it, or save the file as UTF-8.")
    left, top, right, bottom = corners
    if not all(map(math.isfinite, corners)) or right < left or bottom < top:
        raise InputError(f"{source}: the corners {list(corners)} are not those of a box. Correct or delete it.")
    if left > width or top > height or right < 0 or bottom < 0:
        raise InputError(f"{source}: the box lies outside the {width} × {height} image. Correct or delete it.")
    if left < right <= 1 and top < bottom <= 1 and not float(right).is_integer():
        raise InputError(f"{source}: the box is smaller than a pixel. This format takes pixels, not fractions.")
    left, top = max(left, 0), max(top, 0)
    right, bottom = min(right, width), min(bottom, height)
    # Converters to YOLO write six places. Rounding alike makes a converted copy the same data set.
    return Box(
        kind=kind,
        x=round((left + right) / 2 / width, 6),
        y=round((top + bottom) / 2 / height, 6),
        width=round((right - left) / width, 6),
        height=round((bottom - top) / height, 6),
        source=source,
    )


def from_points(kind: str, points: Sequence[Sequence[float]], height: int, width: int, source: str) -> Box:
    """Make the box that encloses these (x, y) points in pixels."""
    if not points:
        raise InputError(f"{source}: the shape has no points. Correct or delete it.")
    xs = [point[0] for point in points]
    ys = [point[1] for point in points]
    return from_corners(kind, [min(xs), min(ys), max(xs), max(ys)], height, width, source)


def without_area(kind: str, source: str) -> Box:
    """Stand for a point or a line, so that it is counted."""
    return Box(kind, 0, 0, 0, 0, source, left_out="drawn as a point or a line")


def to_number(text: str | None, what: str, source: str) -> float:
    """Convert a field of a label file. `what` names the field in the error message."""
    try:
        return float(text or "")
    except ValueError:
        raise InputError(f"{source}: {what} must be a number such as 12.5, not {text or ''!r:.40}.") from None


def check_size(stated: tuple[float | None, float | None], height: int, width: int, source: str) -> None:
    """Refuse labels made for another size. `stated` is their height and width, or zeros or None if they give none."""
    stated_height, stated_width = stated
    if not stated_height or not stated_width or stated == (height, width):
        return
    hint = "Its EXIF tag may turn it. " if stated == (width, height) else ""
    raise InputError(
        f"{source} is for an image of {stated_width:g} × {stated_height:g}, but the image is {width} × {height}. "
        f"{hint}Use the image as it was labelled."
    )


def malformed_json(path: Path, format_name: str, errors: ValidationError) -> InputError:
    """Explain the first place where a JSON file differs from its format."""
    error = errors.errors()[0]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
    cause = f"{place}: {error['msg']}" if place else error["msg"]
    return InputError(f"{path} is not in {format_name}'s form: {cause}.")
