"""Pascal VOC's XML files. Objects marked as difficult count like any other."""

from pathlib import Path
from xml.etree import ElementTree

from search_spaces.errors import InputError
from search_spaces.text import read_text
from trainables.data.formats.boxes import MAX_LABEL_BYTES, Box, check_size, from_corners


def read_voc(path: Path, height: int, width: int) -> list[Box]:
    text = read_text(path, MAX_LABEL_BYTES).lstrip()
    if "<!ENTITY" in text:
        raise InputError(f"{path} declares XML entities, which a label file has no use for. Remove them.")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise InputError(f"{path}, line {error.position[0]}: not valid XML. Correct it, or save it again.") from None
    if root.tag != "annotation":
        raise InputError(f"{path} is not a Pascal VOC file: its root is <{root.tag}>, not <annotation>.")

    def number(parent: ElementTree.Element, name: str, source: str, default: str = "") -> float:
        given = (parent.findtext(name) or "").strip() or default
        try:
            return float(given)
        except ValueError:
            raise InputError(f"{source}: <{name}> must be a number such as 12.5, not {given!r:.40}.") from None

    stated = number(root, "size/height", str(path), "0"), number(root, "size/width", str(path), "0")
    check_size(stated, height, width, str(path))
    boxes = []
    for place, item in enumerate(root.findall("object"), 1):
        source = f"{path}, object {place}"
        if not (name := (item.findtext("name") or "").strip()):
            raise InputError(f"{source}: there is no <name>. Add its class.")
        corners = [number(item, f"bndbox/{corner}", source) for corner in ("xmin", "ymin", "xmax", "ymax")]
        boxes.append(from_corners(name, corners, height, width, source))
    return boxes
