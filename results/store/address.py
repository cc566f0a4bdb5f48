"""From a store's address to the store."""

from pathlib import Path

from results.store.base import Store
from results.store.folder import FolderStore
from search_spaces.errors import InputError

RETRY_SECONDS = 300.0  # for which a sweep under way outlasts a store's faults
QUICK_RETRY_SECONDS = 8.0  # while a person waits, as for a store that has never answered


def open_store(address: str, retry_seconds: float = RETRY_SECONDS) -> Store:
    """Open a folder or `s3://bucket/prefix`. Nothing is read or written yet."""
    if address.lower().startswith("s3:"):
        from results.store.s3 import S3Store  # boto3 is slow to import

        return S3Store(address, retry_seconds)
    if "://" in address:
        raise InputError(f"A store is a folder or s3://bucket/prefix, not a {address.partition(':')[0]}:// address.")
    return FolderStore(Path(address))
