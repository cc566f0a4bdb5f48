"""COCO's JSON files. Classes keep their names and their order, whatever their ids."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NotRequired

from pydantic import ConfigDict, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from search_spaces.errors import InputError
from search_spaces.text import read_text
from trainables.data.formats.boxes import Box, Listing, check_size, from_corners

MAX_COCO_BYTES = 2 * 2**30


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


def read_coco(path: Path, folders: Sequence[Path]) -> Listing:
    """Each image is looked for in `folders`, in order."""
    try:
        content = TypeAdapter(_File).validate_json(read_text(path, MAX_COCO_BYTES))
    except ValidationError as errors:
        error = errors.errors()[0]
        where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"]).lstrip(".")
        raise InputError(f"{path} is not in COCO's form: {where}{': ' * bool(where)}{error['msg']}.") from None
    names = {category["id"]: category["name"].strip() for category in content["categories"]}
    ids = Counter(image["id"] for image in content["images"])
    if len(names) < len(content["categories"]) or len(ids) < len(content["images"]):
        raise InputError(f"{path} gives two images or two categories the same id. Make the ids unique.")
    objects: dict[str, list[tuple[str, _Annotation]]] = defaultdict(list)
    for index, annotation in enumerate(content.get("annotations", [])):
        source = f"{path}, annotations[{index}]"
        if annotation["image_id"] not in ids or annotation["category_id"] not in names:
            raise InputError(f"{source}: its image_id or category_id is not in the file. Correct or delete it.")
        objects[annotation["image_id"]].append((source, annotation))

    def label(image: _Image, height: int, width: int) -> list[Box]:
        check_size((image.get("height") or 0, image.get("width") or 0), height, width, f"{path}, {image['file_name']}")
        boxes = []
        for source, each in objects[image["id"]]:
            x, y, across, down = each["bbox"]
            name, crowd = names[each["category_id"]], bool(each.get("iscrowd"))
            boxes.append(from_corners(name, [x, y, x + across, y + down], height, width, source, crowd))
        return boxes

    # Roboflow adds a parent category that no object has.
    used = {each["category_id"] for each in content.get("annotations", [])}
    parents = {each.get("supercategory") for each in content["categories"] if each.get("supercategory") != each["name"]}
    listing = Listing(names=[names[id_] for id_ in sorted(names) if id_ in used or names[id_] not in parents])
    for image in content["images"]:
        relative = Path(image["file_name"].replace("\\", "/"))
        places = (folder / name for name in (relative, relative.name) for folder in folders)
        found = next((place for place in places if place.is_file()), None)
        if found is None:
            raise InputError(f"{path}: cannot find the image {relative}. Put it beside this file, or in images/.")
        if found in listing.images:
            raise InputError(f"{path} lists the image {relative} twice. Keep one entry.")
        listing.images[found] = partial(label, image)
    return listing
