"""Content hashes, from which every key is made."""

import hashlib
import json

from pydantic_core import to_jsonable_python


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(*parts: object) -> str:
    """128 bits that identify plain data or pydantic models, whatever the order of their keys."""
    return sha256(json.dumps(parts, sort_keys=True, default=to_jsonable_python).encode())[:32]
