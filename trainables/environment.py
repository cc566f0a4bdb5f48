"""This machine's cache, and the switches that keep Ultralytics quiet and off the network."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import platformdirs
from pydantic import TypeAdapter, ValidationError

from results.files import replacing

T = TypeVar("T")
# For a process that trains. By default glibc hands every large tensor back to the system, and the next step pays to
# fault it in again, a small page at a time.
ALLOCATOR = {
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


def cache_folder(name: str) -> Path:
    """A folder of things that can be made again."""
    root = os.environ.get("ATTNSWEEP_CACHE") or platformdirs.user_cache_dir("attnsweep")
    folder = Path(root).absolute() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def recall(kind: str, key: str, shape: TypeAdapter[T]) -> T | None:
    try:
        return shape.validate_json((cache_folder(kind) / f"{key}.json").read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def remember(kind: str, key: str, shape: TypeAdapter[T], value: T) -> T:
    with replacing(cache_folder(kind) / f"{key}.json") as scratch:
        scratch.write_bytes(shape.dump_json(value))
    return value


def cached(kind: str, key: str, shape: TypeAdapter[T], make: Callable[[], T]) -> T:
    """What `make` returned before on this machine for `key`, or else what it returns now."""
    known = recall(kind, key, shape)
    return remember(kind, key, shape, make()) if known is None else known


def ultralytics_switches() -> Mapping[str, str]:
    """To be set before Ultralytics is imported."""
    return {
        "YOLO_OFFLINE": "1",  # no connectivity probe, analytics or update check
        "YOLO_AUTOINSTALL": "0",  # no `pip install` of whatever a .pt file names
        "YOLO_VERBOSE": "0",
        "YOLO_CONFIG_DIR": str(cache_folder("settings")),  # neither reads nor rewrites the user's own
        "NO_ALBUMENTATIONS_UPDATE": "1",
        "CUBLAS_WORKSPACE_CONFIG": ":4096:8",
    }
