"""Pascal VOC's XML files. Objects marked as difficult count like any other."""

from pathlib import Path

from lxml import etree

from search_spaces.errors import InputError
from search_spaces.text import read_bytes
from trainables.data.formats.boxes import MAX_LABEL_BYTES, Box, check_size, from_corners, to_number

_CORNERS = ("bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax")


def parse_xml(path: Path, data: bytes) -> etree._Element:
    """Parse the content of `path` in the encoding that it declares, and return its root element."""
    try:
        root = etree.fromstring(data.lstrip(), etree.XMLParser(resolve_entities=False, no_network=True))
    except etree.XMLSyntaxError as error:
        raise InputError(
            f"{path}, line {error.lineno}: not valid XML ({error.msg}). Correct it, or save it again as UTF-8."
        ) from None
    if b"<!ENTITY" in data.replace(b"\0", b""):
        raise InputError(f"{path} declares XML entities, which a label file has no use for. Remove them.")
    return root


def read_voc(path: Path, height: int, width: int) -> list[Box]:
    """Read the objects of one image, which has this height and width in pixels."""
    root = parse_xml(path, read_bytes(path, MAX_LABEL_BYTES))
    if root.tag != "annotation":
        raise InputError(f"{path} is not a Pascal VOC file: its root is <{root.tag}>, not <annotation>.")
    stated_height = to_number(_text(root, "size/height") or "0", "<size/height>", str(path))
    stated_width = to_number(_text(root, "size/width") or "0", "<size/width>", str(path))
    check_size((stated_height, stated_width), height, width, str(path))

    boxes = []
    for number, item in enumerate(root.findall("object"), 1):
        source = f"{path}, object {number}"
        name = _text(item, "name")
        if not name:
            raise InputError(f"{source}: there is no <name>. Add its class.")
        corners = [to_number(_text(item, tag), f"<{tag}>", source) for tag in _CORNERS]
        boxes.append(from_corners(name, corners, height, width, source))
    return boxes


def _text(parent: etree._Element, tag: str) -> str:
    return (parent.findtext(tag) or "").strip()
