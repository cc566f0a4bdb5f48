"""Writing a file so that no reader, and no crash, ever finds part of it."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SCRATCH_NAME = re.compile(r"\.[0-9a-f]{32}(\.\w+)?")  # a writer that is killed leaves such a file behind


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to. It takes the place of `path` if the block ends without an error."""
    scratch = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, data: bytes) -> None:
    """Write a whole file, and any folder that it needs."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch:
        scratch.write_bytes(data)
