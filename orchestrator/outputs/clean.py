"""Showing what takes the space in a store and in the cache, and freeing what no sweep needs."""

import re
import shutil
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from results.store.checkpoints import key_of_checkpoint
from results.store.ledger import THREADS, BlobKind, Ledger
from results.store.records import Score
from trainables.cache import cache_folder, cache_root

# What may be deleted from the cache, by folder. Fetched weights stay, because the user may be offline next time.
_CACHE_KINDS = {
    "images": "decoded images",
    "mirrors": "copies of data in S3",
    "inputs": "images fetched as a node",
    "weights": "copies of starting weights",
    "image-facts": "checks of images",
    "checked": "checks of images",
}
_OUR_NAME = re.compile(r"[0-9a-f]{32}([0-9a-f]{32})?(-\d+)?(\.\w+)?")  # the cache may be in a folder of the user's
_STORE_KINDS = {
    "weights": "trained weights",
    "matches": "detections of runs",
    "checkpoints": "checkpoints",
    "inputs": "images for a cluster's nodes",
    "reports": "copies of reports",
    "runs": "records",
    "tests": "records",
    "halves": "records",
}


@dataclass(frozen=True)
class Usage:
    """One kind of file."""

    place: str
    kind: str
    bytes: int
    unneeded_bytes: int


@dataclass(frozen=True)
class Cleaning:
    usage: list[Usage]
    notes: list[str]


class _RunFiles(Score, frozen=True):
    """The files that a record of a run or of a test names."""

    weights_sha256: str | None = None


@contextmanager
def cache_in_use() -> Iterator[None]:
    """Keep `clean` from deleting anything in this machine's cache until the block ends."""
    file = cache_folder("running") / f"{uuid.uuid4().hex}.lock"
    try:
        with FileLock(file):
            yield
    finally:
        file.unlink(missing_ok=True)


def clean(store: str, dry_run: bool) -> Cleaning:
    """Measure the store and the cache. Unless `dry_run`, delete what is not needed. No result is ever deleted."""
    notes: list[str] = []
    usage = _clean_store(Ledger.open(store), dry_run, notes) + _clean_cache(dry_run, notes)
    return Cleaning([entry for entry in usage if entry.bytes], notes)


def _clean_store(ledger: Ledger, dry_run: bool, notes: list[str]) -> list[Usage]:
    store = ledger.store
    if store.get("format.json") is None:
        notes.append(f"There is no store at {store.address}. Name one with --store.")
        return []
    # In this order: a file that is listed, and whose trial has ended since, is named by a record by now.
    sizes = {name: listed.size for folder in _STORE_KINDS for name, listed in store.list(folder).items()}
    if ledger.live_heartbeats():
        notes.append("A sweep is using the store, so nothing in it is freed now.")
        unneeded = set()
    else:
        unneeded = _unneeded_objects(ledger, set(sizes))
    if not dry_run:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(store.delete, unneeded))

    total: Counter[str] = Counter()
    freed: Counter[str] = Counter()
    for name, size in sizes.items():
        kind = _STORE_KINDS[name.partition("/")[0]]
        total[kind] += size
        freed[kind] += size if name in unneeded else 0
    return [Usage(store.address, kind, total[kind], freed[kind]) for kind in total]


def _unneeded_objects(ledger: Ledger, names: set[str]) -> set[str]:
    records = ledger.read_folder("runs", _RunFiles) + ledger.read_folder("tests", _RunFiles)
    needed = {f"weights/{record.weights_sha256}" for record in records}
    needed |= {f"matches/{record.matches}" for record in records}
    kinds: list[BlobKind] = ["weights", "matches"]
    if not ledger.store.list("probes"):  # a driver keeps a probe there for as long as new nodes may fetch its inputs
        kinds.append("inputs")
    blobs = {f"{kind}/{name}" for kind in kinds for name in ledger.blobs(kind)}
    finished_keys = {Path(name).stem for name in names if name.startswith("runs/")}
    checkpoints = {name for name in names if key_of_checkpoint(name) in finished_keys}
    return ((names & blobs) - needed) | checkpoints


def _clean_cache(dry_run: bool, notes: list[str]) -> list[Usage]:
    is_in_use = any(map(_is_locked, cache_root().glob("running/*.lock")))
    if is_in_use:
        notes.append("A sweep is running on this machine, so nothing in the cache is freed now.")
    total: Counter[str] = Counter()
    for folder, kind in _CACHE_KINDS.items():
        for path in (cache_root() / folder).glob("*"):
            if not _OUR_NAME.fullmatch(path.name):
                continue
            total[kind] += sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
            if dry_run or is_in_use:
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
    return [Usage(str(cache_root()), kind, size, 0 if is_in_use else size) for kind, size in total.items()]


def _is_locked(file: Path) -> bool:
    try:
        with FileLock(file, blocking=False):
            return False
    except Timeout:
        return True
