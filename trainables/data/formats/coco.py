"""COCO's JSON files. Classes keep their names and their order, whatever their ids."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import NotRequired

from pydantic import ConfigDict, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from search_spaces.errors import InputError
from search_spaces.text import read_text
from trainables.data.formats.boxes import MAX_SET_BYTES, Box, LabelledSet, check_size, from_corners, malformed_json

# COCO's own download holds these beside the files for detection.
_OTHER_TASKS = re.compile("captions|person_keypoints|image_info|panoptic|stuff")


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
    if _OTHER_TASKS.match(path.name):
        return None
    text = read_text(path, MAX_SET_BYTES, errors="replace")
    if '"images"' not in text or '"file_name"' not in text:
        return None
    try:
        content = TypeAdapter(_File).validate_json(text)
    except ValidationError as errors:
        raise malformed_json(path, "COCO", errors) from None

    names = {category["id"]: category["name"].strip() for category in content["categories"]}
    image_ids = {image["id"] for image in content["images"]}
    if len(names) < len(content["categories"]) or len(image_ids) < len(content["images"]):
        raise InputError(f"{path} gives two images or two categories the same id. Make the ids unique.")
    annotations = content.get("annotations", [])
    indices_by_image: dict[str, list[int]] = defaultdict(list)
    for index, annotation in enumerate(annotations):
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
            is_crowd = bool(annotation.get("iscrowd"))
            boxes.append(from_corners(names[annotation["category_id"]], corners, height, width, source, is_crowd))
        return boxes

    labelled = LabelledSet(path, class_names=_class_names(content, names))
    for image in content["images"]:
        if image["file_name"] in labelled.images:
            raise InputError(f"{path} lists the image {image['file_name']} twice. Keep one entry.")
        labelled.images[image["file_name"]] = partial(read_boxes, image)
    for image_id in indices_by_image.keys() - image_ids:  # each is then reported as an image that cannot be found
        labelled.images[f"with the id {image_id}"] = lambda height, width: []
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
