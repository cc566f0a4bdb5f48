"""Reading the text and YAML files that users write."""

import json
from pathlib import Path
from typing import Any

import yaml

from search_spaces.errors import InputError

MAX_YAML_BYTES = 2**20
MAX_YAML_DEPTH = 20
MAX_YAML_VALUES = 200_000
_HINTS = {
    "\t": " Indent with spaces, not tabs.",
    "\N{NO-BREAK SPACE}": " Replace the no-break spaces with plain ones.",
    "```": " Remove the ``` lines.",
}
_NULLS = {"", "~", "null", "Null", "NULL"}


def read_text(path: Path, limit: int) -> str:
    """The text of a Unicode file of at most `limit` bytes."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1) if path.stat().st_size > limit or not path.is_file() else file.read()
        if len(data) > limit:
            raise InputError(f"{path} is larger than the limit of {limit / 2**20:g} MiB.")
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML file whose top level is a map. See `parse_yaml`."""
    content = parse_yaml(read_text(path, MAX_YAML_BYTES), str(path))
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold lines of the form 'key: value'.")
    return content


def parse_yaml(text: str, source: str) -> Any:
    """Lists, maps, None and strings. Scalars stay as typed, so `no` and `007` survive; the schema converts them."""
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
            return None if not node.style and node.value in _NULLS else node.value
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


def _check_depth(text: str, source: str) -> None:
    """libyaml composes by recursion, so depth is checked on the event stream first."""
    depth = 0
    for event in yaml.parse(text, yaml.CBaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_YAML_DEPTH:
            raise InputError(f"{source} is nested deeper than the limit of {MAX_YAML_DEPTH} levels.")


def _explain(error: yaml.YAMLError, text: str, source: str) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return f"{source} is not a text file in YAML."
    number = error.problem_mark.line
    nearby = "".join(text.split("\n")[max(number - 1, 0) : number + 1])
    hint = "".join(advice for sign, advice in _HINTS.items() if sign in nearby)
    return f"{source}, line {number + 1}: not valid YAML ({error.problem}).{hint}"
