"""LabelMe's JSON files, which AnyLabeling writes too. Every shape that has an area counts as its box."""

import math
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from search_spaces.text import read_text
from trainables.data.formats.boxes import MAX_LABEL_BYTES, Box, check_size, from_points, malformed_json, without_area

_WITHOUT_AREA = ("point", "points", "line", "linestrip")


class _Shape(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None


class _File(BaseModel):
    shapes: list[_Shape]
    height: float | None = Field(None, alias="imageHeight")
    width: float | None = Field(None, alias="imageWidth")


def read_labelme(path: Path, height: int, width: int) -> list[Box]:
    """Read the objects of one image, which has this height and width in pixels."""
    try:
        content = _File.model_validate_json(read_text(path, MAX_LABEL_BYTES, errors="replace"))
    except ValidationError as errors:
        raise malformed_json(path, "LabelMe", errors) from None
    check_size((content.height, content.width), height, width, str(path))

    boxes = []
    for number, shape in enumerate(content.shapes, 1):
        name, points, source = shape.label.strip(), shape.points, f"{path}, shape {number}"
        if shape.shape_type in _WITHOUT_AREA:
            boxes.append(without_area(name, source))
            continue
        if shape.shape_type == "circle" and len(points) == 2:
            (x, y), radius = points[0], math.dist(*points)
            points = [(x - radius, y - radius), (x + radius, y + radius)]
        boxes.append(from_points(name, points, height, width, source))
    return boxes
