"""Content hashes, from which every key is made."""

import hashlib
import json
from collections.abc import Collection
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(*parts: object) -> str:
    """Return 32 hexadecimal digits that identify plain data, whatever the order of its keys."""
    text = json.dumps(parts, sort_keys=True, default=to_jsonable_python)
    return sha256(text.encode())[:32]


def key_fields(model: BaseModel, always: Collection[str], never: Collection[str] = ()) -> dict[str, Any]:
    """Return the fields of `model` that go into a key.

    Args:
        model: Settings, such as a recipe.
        always: The fields that keys held in store format 1. This list must never change.
        never: Fields that do not decide a result.

    Any other field counts only when it differs from its default. So adding a setting changes no stored key.
    """
    changed = model.model_dump(exclude_defaults=True).keys()
    return model.model_dump(mode="json", include={*always, *changed}.difference(never))
