"""CVAT's own XML export, "CVAT for images". Boxes, polygons, ellipses and masks each count as their box."""

import math
from functools import partial
from pathlib import Path

from lxml import etree

from search_spaces.errors import InputError
from search_spaces.text import read_bytes
from trainables.data.formats.boxes import (
    MAX_SET_BYTES,
    Box,
    LabelledSet,
    check_size,
    from_points,
    to_number,
    without_area,
)
from trainables.data.formats.voc import parse_xml

_SHAPES = ("box", "polygon", "ellipse", "mask", "cuboid")
_WITHOUT_AREA = ("points", "polyline", "skeleton")
_Points = list[tuple[float, float]]


def read_cvat(path: Path) -> LabelledSet | None:
    """Read a CVAT export. Returns None for an XML file of another kind."""
    data = read_bytes(path, MAX_SET_BYTES)
    if b"<annotations" not in data[:10_000].replace(b"\0", b""):  # UTF-16 puts a zero byte beside each letter
        return None
    root = parse_xml(path, data)
    if root.find("track") is not None:
        raise InputError(f"{path} is in the form 'CVAT for video'. Export it again as 'CVAT for images' or as COCO.")
    class_names = [(name.text or "").strip() for name in root.iterfind("meta/*/labels/label/name")]
    images = {image.get("name", ""): partial(_read_boxes, path, image) for image in root.findall("image")}
    return LabelledSet(path, dict(images), class_names)


def _read_boxes(path: Path, image: etree._Element, height: int, width: int) -> list[Box]:
    source = f"{path}, line {image.sourceline}"
    stated_height = to_number(image.get("height", "0"), "height", source)
    stated_width = to_number(image.get("width", "0"), "width", source)
    check_size((stated_height, stated_width), height, width, source)
    boxes = []
    for shape in image.iterchildren(*_SHAPES, *_WITHOUT_AREA):
        name, source = shape.get("label", "").strip(), f"{path}, line {shape.sourceline}"
        if shape.tag in _WITHOUT_AREA:
            boxes.append(without_area(name, source))
        else:
            boxes.append(from_points(name, _outline(shape, source), height, width, source))
    return boxes


def _outline(shape: etree._Element, source: str) -> _Points:
    """The points, in pixels, whose enclosing box is the shape's."""

    def numbers(*names: str) -> list[float]:
        return [to_number(shape.get(name), name, source) for name in names]

    if shape.tag == "polygon":
        pairs = [pair.partition(",") for pair in shape.get("points", "").split(";")]
        return [(to_number(x, "points", source), to_number(y, "points", source)) for x, _, y in pairs]
    if shape.tag == "cuboid":
        raise InputError(f"{source}: a cuboid is not read. Draw it as a box.")
    if shape.tag == "mask":
        left, top, mask_width, mask_height = numbers("left", "top", "width", "height")
        return [(left, top), (left + mask_width, top + mask_height)]

    angle = math.radians(to_number(shape.get("rotation", "0"), "rotation", source))
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    if shape.tag == "ellipse":
        x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
        reach_x = math.hypot(radius_x * cos, radius_y * sin)
        reach_y = math.hypot(radius_x * sin, radius_y * cos)
    else:
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        x, y = (left + right) / 2, (top + bottom) / 2
        reach_x = ((right - left) * cos + (bottom - top) * sin) / 2
        reach_y = ((right - left) * sin + (bottom - top) * cos) / 2
    return [(x - reach_x, y - reach_y), (x + reach_x, y + reach_y)]
