"""A data set under an S3 prefix, kept as a copy in the cache. The bucket is only read."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

from filelock import FileLock
from pydantic import TypeAdapter

from results.files import write_file
from results.store.address import QUICK_RETRY_SECONDS, RETRY_SECONDS
from results.store.s3 import S3Store
from search_spaces.errors import InputError
from search_spaces.hashing import digest
from trainables.cache import cache_folder, recall, remember
from trainables.data.dataset import Dataset
from trainables.data.layout.files import DATA_SUFFIXES
from trainables.data.reading import read_dataset

_DESCRIPTIONS = {".yaml", ".yml", ".json", ".csv"}
_WANTED = DATA_SUFFIXES | _DESCRIPTIONS
_TOKENS = TypeAdapter(dict[str, str])


def read_s3_dataset(
    address: str, test_share: float, announce: Callable[[str], None], skip_bad_files: bool = False
) -> Dataset:
    """As `read_dataset`. `address` names a prefix, or a data YAML that has its data beside and below it."""
    names_a_file = PurePosixPath(address).suffix.lower() in _DESCRIPTIONS and address.count("/") > 2
    prefix, _, file = address.rpartition("/") if names_a_file else (address, "", "")
    bucket = S3Store(prefix, QUICK_RETRY_SECONDS, role="data set")
    key = digest(bucket.address)
    folder = cache_folder("mirrors") / key
    with FileLock(folder.with_suffix(".lock")):
        _refresh(bucket, folder, key, announce)
        try:
            return read_dataset(folder / file, test_share, announce, skip_bad_files)
        except InputError as error:
            raise InputError(str(error).replace(str(folder), bucket.address)) from None


def _refresh(bucket: S3Store, folder: Path, key: str, announce: Callable[[str], None]) -> None:
    """Make `folder` a copy of the bucket's images and labels. Only new and changed files are fetched."""
    listed = {
        name: item.token for name, item in bucket.list("").items() if PurePosixPath(name).suffix.lower() in _WANTED
    }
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
        write_file(folder / name, data)
        kept[name] = listed[name]

    if missing := listed.keys() - kept.keys():
        announce(f"Fetching {len(missing):,} files from {bucket.address}.")
        remember("mirrors", key, _TOKENS, kept)
        bucket.retry_seconds = RETRY_SECONDS
        try:
            with ThreadPoolExecutor(16) as pool:
                list(pool.map(fetch, missing))
        finally:
            remember("mirrors", key, _TOKENS, kept)
