"""A store in a folder."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from results.files import SCRATCH_NAME, replacing
from results.store.base import Listed, Store, StoreError


class FolderStore(Store):
    """Each object is a file. Sweeps on several machines may share it, if all of them mount the folder."""

    def __init__(self, root: Path) -> None:
        self.root = root.expanduser().absolute()
        self.address = str(self.root)

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"Cannot {verb} the store {self.address}: {error.strerror}.") from error

    def get(self, name: str) -> bytes | None:
        with self._explained("read"), suppress(FileNotFoundError):
            return (self.root / name).read_bytes()
        return None

    def put(self, name: str, data: bytes) -> None:
        path = self.root / name
        with self._explained("write to"):
            for tries_left in (2, 1, 0):
                try:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with replacing(path) as scratch, scratch.open("wb") as file:
                        file.write(data)
                        file.flush()
                        os.fsync(file.fileno())
                    return
                except FileNotFoundError:  # another sweep cleared the folder meanwhile
                    if not tries_left:
                        raise

    def put_new(self, name: str, data: bytes) -> bytes:
        with self._explained("write to"), FileLock(self.root / ".lock"):
            if (held := self.get(name)) is not None:
                return held
            self.put(name, data)
            return data

    def list(self, folder: str) -> dict[str, Listed]:
        def unless_absent(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        found = {}
        with self._explained("read"):
            for parent, _, files in os.walk(self.root / folder, onerror=unless_absent):
                subfolder = Path(parent).relative_to(self.root)
                for file in files:
                    if file.startswith("."):  # not yet whole
                        continue
                    with suppress(FileNotFoundError):
                        status = Path(parent, file).stat()
                        name = (subfolder / file).as_posix()
                        found[name] = Listed(f"{status.st_size} {status.st_mtime_ns}", status.st_size)
        return found

    def delete(self, name: str) -> None:
        with self._explained("write to"):
            (self.root / name).unlink(missing_ok=True)

    def clear(self, folder: str, is_ours: Callable[[str], object] = bool) -> None:
        """This also removes what killed writers have left, and folders that are then empty."""
        super().clear(folder, is_ours)
        for parent, _, files in os.walk(self.root / folder, topdown=False):
            with suppress(OSError):
                for file in filter(SCRATCH_NAME.fullmatch, files):
                    Path(parent, file).unlink()
                Path(parent).rmdir()
