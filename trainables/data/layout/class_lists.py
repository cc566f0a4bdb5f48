"""Text files with the name of a class on each line."""

import re
from collections.abc import Sequence
from pathlib import Path

from search_spaces.errors import InputError
from search_spaces.text import read_text
from trainables.data.formats.boxes import MAX_LABEL_BYTES

_USUAL = re.compile(r"classes\.txt|obj\.names|classes\.names", re.IGNORECASE)
_OTHER = re.compile(r".+\.(names|labels)|(labels|label_list|class_names|class_list|names)\.txt", re.IGNORECASE)


def is_class_list(file: Path) -> bool:
    return bool(_USUAL.fullmatch(file.name) or _OTHER.fullmatch(file.name))


def listed_class_names(files: Sequence[Path], labels_are_numbered: bool) -> list[str]:
    """The names in the list that is nearest to the top. Empty if there is none.

    Labels that name their classes need no list, so only one with a usual name decides their order.
    """
    files = [file for file in files if _USUAL.fullmatch(file.name)] or (files if labels_are_numbered else [])
    if not files:
        return []
    least_depth = min(len(file.parts) for file in files)
    lists = {file: _read_names(file) for file in files if len(file.parts) == least_depth}
    longest = max(lists, key=lambda file: len(lists[file]))
    for file, names in lists.items():
        if labels_are_numbered and names != lists[longest][: len(names)]:
            raise InputError(
                f"{file} and {longest} number the classes differently. "
                "Make the numbers in the labels agree, and keep one list."
            )
    return lists[longest]


def _read_names(file: Path) -> list[str]:
    return [line.strip() for line in read_text(file, MAX_LABEL_BYTES).splitlines() if line.strip()]
