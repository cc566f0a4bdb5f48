"""COCO's JSON files. Classes keep their names and their order, whatever their ids."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NotRequired

from pydantic import ConfigDict, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from search_spaces.errors import InputError
from search_spaces.text import UNREADABLE, read_text
from trainables.data.formats.boxes import MAX_SET_BYTES, Box, LabelledSet, check_size, from_corners, malformed_json


class _Image(TypedDict):
    id: str
    file_name: str
    height: NotRequired[float | None]
    width: NotRequired[float | None]


class _Category(TypedDict):
    id: int
    name: str
    supercategory: NotRequired[str | None]


class _Annotation(TypedDict):
    image_id: str
    category_id: int
    bbox: tuple[float, float, float, float]
    iscrowd: NotRequired[bool | None]


class _File(TypedDict):
    __pydantic_config__ = ConfigDict(coerce_numbers_to_str=True)  # type: ignore[misc]
    images: list[_Image]
    categories: list[_Category]
    annotations: NotRequired[list[_Annotation]]


def read_coco(path: Path) -> LabelledSet | None:
    """Read a COCO file. Returns None for a JSON file of another kind."""
    text = read_text(path, MAX_SET_BYTES, errors="replace")
    if '"file_name"' not in text or not ('"images"' in text or '"categories"' in text):
        return None
    try:
        content = TypeAdapter(_File).validate_json(text)
    except ValidationError as errors:
        raise malformed_json(path, "COCO", errors) from None

    names = {category["id"]: category["name"].strip() for category in content["categories"]}
    if any(UNREADABLE in name for name in names.values()):
        raise InputError(f"{path}: the name of a category is not UTF-8. Save the file as UTF-8.")
    image_ids = {image["id"] for image in content["images"]}
    if len(names) < len(content["categories"]) or len(image_ids) < len(content["images"]):
        raise InputError(f"{path} gives two images or two categories the same id. Make the ids unique.")
    annotations = content.get("annotations", [])
    indices_by_image: dict[str, list[int]] = defaultdict(list)
    faults = []
    for index, annotation in enumerate(annotations):
        if annotation["image_id"] not in image_ids:
            faults.append(f"{path}, annotations[{index}]: its image_id is not in the file. Correct or delete it.")
        indices_by_image[annotation["image_id"]].append(index)

    def read_boxes(image: _Image, height: int, width: int) -> list[Box]:
        check_size((image.get("height"), image.get("width")), height, width, f"{path}, {image['file_name']}")
        boxes = []
        for index in indices_by_image[image["id"]]:
            annotation, source = annotations[index], f"{path}, annotations[{index}]"
            if annotation["category_id"] not in names:
                raise InputError(f"{source}: its category_id is not in the file. Correct or delete it.")
            left, top, box_width, box_height = annotation["bbox"]
            corners = [left, top, left + box_width, top + box_height]
            box = from_corners(names[annotation["category_id"]], corners, height, width, source)
            boxes.append(box._replace(left_out="marked as a crowd") if annotation.get("iscrowd") else box)
        return boxes

    labelled = LabelledSet(path, class_names=_class_names(content, names), faults=faults)
    for image in content["images"]:
        if image["file_name"] in labelled.images:
            raise InputError(f"{path} lists the image {image['file_name']} twice. Keep one entry.")
        labelled.images[image["file_name"]] = partial(read_boxes, image)
    return labelled


def _class_names(content: _File, names: dict[int, str]) -> list[str]:
    """The categories in the order of their ids, without the empty parent category that Roboflow adds."""
    used = {annotation["category_id"] for annotation in content.get("annotations", [])}
    parents = {
        category.get("supercategory")
        for category in content["categories"]
        if category.get("supercategory") != category["name"]
    }
    return [names[number] for number in sorted(names) if number in used or names[number] not in parents]
