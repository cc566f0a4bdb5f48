"""A data set under an S3 prefix, kept as a copy in the cache. The bucket is only read."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

from filelock import FileLock
from pydantic import TypeAdapter

from results.files import replacing
from results.store.ledger import QUICK_RETRY_SECONDS, RETRY_SECONDS
from results.store.s3 import S3Store
from search_spaces.errors import InputError
from search_spaces.hashing import digest
from trainables.data.dataset import Dataset
from trainables.data.images import SUFFIXES
from trainables.data.layouts import UNDECODABLE
from trainables.data.reading import read_dataset
from trainables.environment import cache_folder, recall, remember

_DESCRIPTIONS = {".yaml", ".yml", ".json"}
_WANTED = SUFFIXES | UNDECODABLE | _DESCRIPTIONS | {".txt", ".xml", ".names"}
_TOKENS = TypeAdapter(dict[str, str])


def read_s3_dataset(address: str, test_share: float, announce: Callable[[str], None]) -> Dataset:
    """`address` names a prefix, or a data YAML with the data beside and below it."""
    named = PurePosixPath(address).suffix.lower() in _DESCRIPTIONS and address.count("/") > 2
    prefix, _, file = address.rpartition("/") if named else (address, "", "")
    bucket = S3Store(prefix, QUICK_RETRY_SECONDS, role="data set")
    key = digest(bucket.address)
    folder = cache_folder("mirrors") / key
    with FileLock(folder.with_suffix(".lock")):
        _refresh(bucket, folder, key, announce)
        try:
            return read_dataset(folder / file, test_share, announce)
        except InputError as error:
            raise InputError(str(error).replace(str(folder), bucket.address)) from None


def _refresh(bucket: S3Store, folder: Path, key: str, announce: Callable[[str], None]) -> None:
    listed = {name: token for name, token in bucket.list("").items() if PurePosixPath(name).suffix.lower() in _WANTED}
    if not listed:
        raise InputError(f"There are no images or labels under {bucket.address}/. An archive must be unpacked.")
    if odd := [name for name in listed if {"", ".", ".."} & set(name.replace("\\", "/").split("/"))]:
        raise InputError(f"{bucket.address}/{odd[0]} cannot be a file's name. Rename or remove it.")
    known, kept = recall("mirrors", key, _TOKENS) or {}, {}
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        name = path.relative_to(folder).as_posix()
        if name in listed and known.get(name) == listed[name]:
            kept[name] = listed[name]
        else:
            path.unlink()
    for path in sorted(folder.rglob("*/"), reverse=True):  # an empty `val` would still be taken for a split
        if not any(path.iterdir()):
            path.rmdir()

    def fetch(name: str) -> None:
        if (data := bucket.get(name)) is None:
            raise InputError(f"{bucket.address}/{name} was removed while it was being read. Repeat the command.")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(folder / name) as scratch:
            scratch.write_bytes(data)
        kept[name] = listed[name]

    if missing := listed.keys() - kept.keys():
        announce(f"Fetching {len(missing):,} files from {bucket.address}.")
        remember("mirrors", key, _TOKENS, kept)
        bucket.patience = RETRY_SECONDS
        try:
            with ThreadPoolExecutor(16) as pool:
                list(pool.map(fetch, missing))
        finally:
            remember("mirrors", key, _TOKENS, kept)
