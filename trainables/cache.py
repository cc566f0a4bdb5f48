"""This machine's cache, which holds only things that can be made again."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import platformdirs
from pydantic import TypeAdapter, ValidationError

from results.files import write_file

T = TypeVar("T")


def cache_root() -> Path:
    return Path(os.environ.get("ATTNSWEEP_CACHE") or platformdirs.user_cache_dir("attnsweep")).absolute()


def cache_folder(name: str) -> Path:
    """Return a folder in the cache, after making it if need be."""
    folder = cache_root() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def recall(kind: str, key: str, shape: TypeAdapter[T]) -> T | None:
    """Return the value that `remember` stored under this kind and key, or None."""
    try:
        return shape.validate_json((cache_folder(kind) / f"{key}.json").read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def remember(kind: str, key: str, shape: TypeAdapter[T], value: T) -> None:
    write_file(cache_folder(kind) / f"{key}.json", shape.dump_json(value))


def cached(kind: str, key: str, shape: TypeAdapter[T], make: Callable[[], T]) -> T:
    """Return what `make` returned on this machine for this key before. If it never has, call it now."""
    value = recall(kind, key, shape)
    if value is None:
        value = make()
        remember(kind, key, shape, value)
    return value
