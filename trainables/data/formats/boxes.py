"""Labelled objects as files give them, and the checks that every format shares."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from search_spaces.errors import InputError

MAX_LABEL_BYTES = 64 * 2**20
SLACK = 0.01  # labelling tools round a little past the image's edge


class Box(NamedTuple):
    kind: int | str  # a class's number, or its name
    x: float  # the centre and the size, from 0 to 1
    y: float
    width: float
    height: float
    source: str  # the file and place, for errors
    crowd: bool = False


Labeller = Callable[[int, int], list[Box]]  # reads an image's objects, given its height and width


@dataclass
class Listing:
    """A split's images, before any is opened."""

    images: dict[Path, Labeller | None] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)  # the classes, if the files put them in an order


def from_corners(kind: str, corners: list[float], height: int, width: int, source: str, crowd: bool = False) -> Box:
    """From x1, y1, x2, y2 in pixels. What hangs over the image's edge is cut off."""
    x1, y1, x2, y2 = corners
    if not all(map(math.isfinite, corners)) or x2 < x1 or y2 < y1:
        raise InputError(f"{source}: the corners {corners} are not those of a box. Correct or delete it.")
    if x1 > width or y1 > height or x2 < 0 or y2 < 0:
        raise InputError(f"{source}: the box lies outside the {width} × {height} image. Correct or delete it.")
    if x1 < x2 <= 1 and y1 < y2 <= 1 and not float(x2).is_integer():
        raise InputError(f"{source}: the box is smaller than a pixel. This format takes pixels, not fractions.")
    x1, y1, x2, y2 = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
    shares = ((x1 + x2) / 2 / width, (y1 + y2) / 2 / height, (x2 - x1) / width, (y2 - y1) / height)
    # Six places, as converters to YOLO write, so that a converted copy is the same data set.
    x, y, across, down = (round(share, 6) for share in shares)
    return Box(kind, x, y, across, down, source, crowd)


def check_size(stated: tuple[float, float], height: int, width: int, source: str) -> None:
    """`stated` is the height and width that the labels assume, or zeros if they do not say."""
    if all(stated) and stated != (height, width):
        turned = "Its EXIF tag may turn it. " * (stated == (width, height))
        raise InputError(
            f"{source} is for an image of {stated[1]:g} × {stated[0]:g}, but the image is {width} × {height}. "
            f"{turned}Use the image as it was labelled."
        )
