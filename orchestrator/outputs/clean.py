"""Showing what takes the space in a store and in the cache, and freeing what no sweep needs."""

import re
import shutil
import uuid
from collections import Counter
from collections.abc import Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from filelock import FileLock, Timeout

from results.store.address import QUICK_RETRY_SECONDS
from results.store.checkpoints import key_of_checkpoint
from results.store.ledger import THREADS, BlobKind, Ledger, files_of
from results.store.records import Score
from trainables.cache import cache_folder, cache_root


class _CacheFolder(NamedTuple):
    kind: str
    names: str  # a pattern for what we put there, because the cache may lie in a folder of the user's
    is_needed: bool = False


_CACHE_FOLDERS = {
    "images": _CacheFolder("decoded images", r"[0-9a-f]{32}-\d+\.bgr"),
    "mirrors": _CacheFolder("copies of data in S3", r"[0-9a-f]{32}(\.json)?"),
    "inputs": _CacheFolder("images fetched as a node", r"[0-9a-f]{64}\.\w+"),
    "weights": _CacheFolder("copies of starting weights", r"[0-9a-f]{64}\.pt"),
    "image-facts": _CacheFolder("checks of images", r"[0-9a-f]{32}\.json"),
    "near-copies": _CacheFolder("checks of images", r"[0-9a-f]{32}\.json"),
    "checked": _CacheFolder("checks of images", r"[0-9a-f]{32}\.json"),  # from version 0.1
    "downloads": _CacheFolder("downloaded weights", r".+\.pt", is_needed=True),  # the user may be offline next time
}
_BLOB_KINDS: dict[BlobKind, str] = {
    "weights": "trained weights",
    "matches": "detections of runs",
    "inputs": "images for a cluster's nodes",
}
_RECORD_FOLDERS = ("runs", "tests", "halves")
_STORE_KINDS = {
    **_BLOB_KINDS,
    "checkpoints": "checkpoints",
    "reports": "copies of reports",
    **dict.fromkeys(_RECORD_FOLDERS, "records"),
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
    ledger = Ledger.open(store, QUICK_RETRY_SECONDS)
    usage = _clean_store(ledger, dry_run, notes) + _clean_cache(dry_run, notes)
    return Cleaning([entry for entry in usage if entry.bytes], notes)


def _clean_store(ledger: Ledger, dry_run: bool, notes: list[str]) -> list[Usage]:
    store = ledger.store
    if store.get("format.json") is None and not ledger.list_records("sweeps"):
        notes.append(f"There is no store at {store.address}. Name one with --store.")
        return []
    # In this order: a file that is listed, and whose trial has ended since, is named by a record by now.
    sizes = _sizes_of_own_objects(ledger)
    if ledger.live_heartbeats():
        notes.append("A sweep is using the store, so nothing in it is freed now.")
        unneeded = set()
    else:
        unneeded = _unneeded_results(ledger, sizes.keys()) | _unneeded_inputs(ledger, sizes.keys(), notes)
    if not dry_run:
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(store.delete, unneeded))
    if store.advice:
        notes.append(store.advice)

    total: Counter[str] = Counter()
    freed: Counter[str] = Counter()
    for name, size in sizes.items():
        kind = _STORE_KINDS[name.partition("/")[0]]
        total[kind] += size
        if name in unneeded:
            freed[kind] += size
    return [Usage(store.address, kind, total[kind], freed[kind]) for kind in total]


def _sizes_of_own_objects(ledger: Ledger) -> dict[str, int]:
    """In bytes, by name. The user's own files in the store are left out."""
    sizes = {f"{kind}/{name}": size for kind in _BLOB_KINDS for name, size in ledger.blobs(kind).items()}
    listing = {name: listed for name, listed in ledger.store.list("checkpoints").items() if key_of_checkpoint(name)}
    for name, listed in ledger.store.list("reports").items():
        if re.match("reports/[0-9a-f]{32}/", name):
            listing[name] = listed
    for folder in _RECORD_FOLDERS:
        listing |= ledger.list_records(folder)
    return sizes | {name: listed.size for name, listed in listing.items()}


def _unneeded_results(ledger: Ledger, names: Set[str]) -> set[str]:
    """Of these objects, the weights and matches that no record names, and the checkpoints of finished runs."""
    # A listing does not follow symbolic links, so the sweeps may know of experiments that it does not show.
    experiments = {sweep.experiment for sweep in ledger.sweeps()}
    experiments |= {
        PurePosixPath(name).parts[1] for folder in ("runs", "tests") for name in ledger.list_records(folder)
    }
    needed, finished_keys = set(), set()
    for experiment in experiments:
        runs = ledger.runs(experiment)
        needed |= files_of([*runs.values(), *ledger.read_folder(f"tests/{experiment}", Score)])
        for run_id, record in runs.items():
            if files_of([record]) <= names and not record.may_have_only_overflowed:  # else it may be trained again
                finished_keys.add(run_id.key(experiment))
    blobs = {name for name in names if name.startswith(("weights/", "matches/"))}
    checkpoints = {name for name in names if key_of_checkpoint(name) in finished_keys}
    return (blobs - needed) | checkpoints


def _unneeded_inputs(ledger: Ledger, names: Set[str], notes: list[str]) -> set[str]:
    """A driver keeps a probe in the store for as long as new nodes may fetch its inputs."""
    inputs = {name for name in names if name.startswith("inputs/")}
    if inputs and ledger.probes():
        notes.append(
            "The images for a cluster's nodes are kept, because a sweep may be waiting for nodes. "
            f"If no sweep is running, delete {ledger.store.address}/probes and repeat this command."
        )
        return set()
    return inputs


def _clean_cache(dry_run: bool, notes: list[str]) -> list[Usage]:
    is_in_use = any(map(_is_locked, _own_paths("running", r"[0-9a-f]{32}\.lock")))
    if is_in_use:
        notes.append("A sweep is running on this machine, so nothing in the cache is freed now.")
    total: Counter[str] = Counter()
    freed: Counter[str] = Counter()
    for folder, (kind, names, is_needed) in _CACHE_FOLDERS.items():
        for path in _own_paths(folder, names):
            size = sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())
            total[kind] += size
            if is_needed or is_in_use:
                continue
            freed[kind] += size
            if not dry_run:
                _delete(path)
    return [Usage(str(cache_root()), kind, total[kind], freed[kind]) for kind in total]


def _own_paths(folder: str, names: str) -> list[Path]:
    paths = (cache_root() / folder).glob("*")
    return [path for path in paths if re.fullmatch(names, path.name) and not path.is_symlink()]


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def _is_locked(file: Path) -> bool:
    try:
        with FileLock(file, blocking=False):
            return False
    except Timeout:
        return True
