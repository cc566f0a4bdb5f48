"""Reading the text and YAML files that users write."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from search_spaces.errors import InputError

MAX_YAML_BYTES = 2**20
MAX_YAML_DEPTH = 20
MAX_YAML_VALUES = 200_000
UNREADABLE = "\N{REPLACEMENT CHARACTER}"
_HINTS = {
    "\t": " Indent with spaces, not tabs.",
    "\N{NO-BREAK SPACE}": " Replace the no-break spaces with plain ones.",
    "```": " Remove the ``` lines.",
}
_NULLS = {"", "~", "null", "Null", "NULL"}
# Control characters other than tab and newline, and the stand-ins for bytes of a file name that is not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Return `text` with a mark in place of each character that a terminal, JSON, SVG or LaTeX cannot hold."""
    return _UNPRINTABLE.sub(UNREADABLE, text)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Return a count with its noun, such as "1 image" or "2,000 images"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {plural or noun + 's'}"


def read_bytes(path: Path, limit: int) -> bytes:
    """Return the content of a file. Raises InputError if it cannot be read or is longer than `limit` bytes."""
    try:
        with path.open("rb") as file:
            known_to_fit = path.is_file() and path.stat().st_size <= limit
            data = file.read() if known_to_fit else file.read(limit + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit / 2**20:g} MiB.")
    return data


def read_text(path: Path, limit: int, errors: str = "strict") -> str:
    """Return the text of a UTF-8 or UTF-16 file of at most `limit` bytes. `errors` is as for `bytes.decode`."""
    data = read_bytes(path, limit)
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise _not_utf8(str(path), line) from None


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a YAML file whose top level is a map. Its comments may be in any encoding. See `parse_yaml`."""
    content = parse_yaml(read_text(path, MAX_YAML_BYTES, errors="replace"), str(path))
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold lines of the form 'key: value'.")
    return content


def parse_yaml(text: str, source: str) -> Any:
    """Parse YAML into lists, maps, strings and None. `source` names the text in error messages.

    Every scalar stays the string that was typed, so a class named `no` or `007` keeps its name.
    The schema that uses a value converts it.
    """
    try:
        _check_depth(text, source)
        root = yaml.compose(text, yaml.CBaseLoader)
    except yaml.YAMLError as error:
        raise InputError(_explain(error, text, source)) from None
    values = 0

    def convert(node: yaml.Node, depth: int) -> Any:
        nonlocal values
        values += 1
        if values > MAX_YAML_VALUES or depth > MAX_YAML_DEPTH:
            raise InputError(f"{source} expands past {MAX_YAML_VALUES:,} values or {MAX_YAML_DEPTH} levels.")
        if isinstance(node, yaml.ScalarNode):
            return _scalar(node, source)
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, depth + 1) for item in node.value]
        mapping = {}
        for key, value in node.value:
            where = f"{source}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{where}: a key must be a plain word.")
            if key.value in mapping:
                raise InputError(f"{where}: '{key.value}' is given twice. Keep one.")
            mapping[key.value] = convert(value, depth + 1)
        return mapping

    return None if root is None else convert(root, 0)


def _scalar(node: yaml.ScalarNode, source: str) -> str | None:
    if UNREADABLE in node.value:
        raise _not_utf8(source, node.start_mark.line + 1)
    is_quoted = bool(node.style)
    return None if node.value in _NULLS and not is_quoted else str(node.value)


def _not_utf8(source: str, line: int) -> InputError:
    return InputError(f"{source}, line {line}: the text is not UTF-8. Save the file as UTF-8.")


def _check_depth(text: str, source: str) -> None:
    """Refuse deep nesting before libyaml meets it, because libyaml builds its tree by recursion."""
    depth = 0
    for event in yaml.parse(text, yaml.CBaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_YAML_DEPTH:
            raise InputError(f"{source} is nested deeper than the limit of {MAX_YAML_DEPTH} levels.")


def _explain(error: yaml.YAMLError, text: str, source: str) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return f"{source} is not a text file in YAML."
    number = error.problem_mark.line
    nearby = "".join(text.split("\n")[max(number - 1, 0) : number + 1])
    hint = "".join(advice for sign, advice in _HINTS.items() if sign in nearby)
    return f"{source}, line {number + 1}: this is not valid YAML ({error.problem}).{hint}"
