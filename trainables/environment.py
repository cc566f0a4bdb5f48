"""Environment variables for a process that trains."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from trainables.cache import cache_folder

# By default glibc hands every large tensor back to the system, and the next step pays to fault it in again.
ALLOCATOR = {
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**32),
    "MALLOC_ARENA_MAX": "1",
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
}


def ultralytics_switches() -> Mapping[str, str]:
    """The variables that keep Ultralytics quiet and off the network. Set them before it is imported."""
    return {
        "YOLO_OFFLINE": "1",  # no connectivity probe, analytics or update check
        "YOLO_AUTOINSTALL": "0",  # no `pip install` of whatever a .pt file names
        "YOLO_VERBOSE": "0",
        "YOLO_CONFIG_DIR": str(cache_folder("settings")),  # it neither reads nor rewrites the user's own settings
        "NO_ALBUMENTATIONS_UPDATE": "1",
        "CUBLAS_WORKSPACE_CONFIG": ":4096:8",  # which deterministic training on a GPU needs
    }


@contextmanager
def changed_environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """Set variables for the length of a block. None removes a variable."""

    def apply(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in changes}
    apply(changes)
    try:
        yield
    finally:
        apply(before)
