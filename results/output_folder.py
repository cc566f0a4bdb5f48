"""A sweep's output folder. attnsweep changes only files that it wrote, and that nobody has edited since."""

import itertools
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from results.files import write_file
from results.store.base import StoreError
from results.store.ledger import Ledger
from search_spaces.errors import InputError
from search_spaces.hashing import sha256

POINTER = "sweep.json"
LOG = "ray.log"
CLASSES = "classes.json"
MANIFEST = ".attnsweep-written"  # a line for each file that we wrote here: its SHA-256, or for a log its name
EARLIER = "earlier"  # the subfolder for the files of sweeps that used this folder before
_FOR_PROGRAMS = ("summary.json", "runs.csv", "report.html", "optuna.db", CLASSES)
_FOR_PAPERS = ("tables.md", "tables.tex")


class Pointer(NamedTuple):
    """The content of sweep.json: where the sweep's state is."""

    store: str
    sweep: str  # its id


def file_name(name: str) -> str:
    """Make a name fit for any file system."""
    return re.sub(r"[^\w.+-]", "_", name)


class OutputFolder:
    """Names are relative to the folder, or absolute for an export to another place.

    If a file of the user's has the name that we want, ours is written beside it: `tables.attnsweep.tex`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.expanduser().absolute()
        self.kept: list[tuple[Path, Path]] = []  # each such file of the user's, and ours beside it

    def pointer(self) -> Pointer | None:
        """None if no sweep has used this folder."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            content = json.loads((self.path / POINTER).read_bytes())
            return Pointer(str(content["store"]), str(content["sweep"]))
        return None

    def point_at(self, pointer: Pointer, ledger: Ledger) -> Path | None:
        """Make this the folder of a sweep in `ledger`.

        If it held another sweep, that one's files move into a subfolder that is an output folder of its own.
        Returns that subfolder.
        """
        earlier, archive = self.pointer(), None
        if earlier is None and (self.path / POINTER).exists() and not self._manifest():
            raise InputError(f"{self.path / POINTER} is not attnsweep's file. Choose another --out.")
        self.recognise_files(ledger)
        if earlier and earlier.sweep != pointer.sweep:
            archive = self._archive(earlier)
        self._write_pointer(pointer)
        return archive

    def _write_pointer(self, pointer: Pointer) -> None:
        self._record(POINTER)
        write_file(self.path / POINTER, json.dumps(pointer._asdict(), indent=2).encode())

    def _archive(self, pointer: Pointer) -> Path:
        archive = OutputFolder(self.path / EARLIER / file_name(pointer.sweep[:8]))
        archive._write_pointer(pointer)
        for name in self._result_names():
            if (data := self.read_own(name)) is not None:
                archive.write(name, data)
                self.remove(name)
        if (log := self.log_path()).exists():
            log.replace(archive.log_path())
        return archive.path

    def _result_names(self) -> list[str]:
        figures = {re.sub(r"\.attnsweep(-\d+)?", "", file.name) for file in self.path.glob("figures/*")}
        return [*_FOR_PROGRAMS, *_FOR_PAPERS, *(f"figures/{name}" for name in sorted(figures))]

    def recognise_files(self, ledger: Ledger) -> None:
        """Give a folder from version 0.1, which kept no manifest, a manifest of the files that are ours.

        People edit tables and figures, so those count as ours only if the store's copy is the same.
        """
        pointer = self.pointer()
        if pointer is None or self._manifest():
            return
        entries = [POINTER, LOG]
        for name in self._result_names():
            with suppress(OSError, StoreError):
                data = (self.path / name).read_bytes()
                if name in _FOR_PROGRAMS or data == ledger.report_file(pointer.sweep, name):
                    entries.append(sha256(data))
        self._record(*entries)

    def write(self, name: str | Path, data: bytes) -> Path:
        """Write a file, and return the path that it got."""
        own = self._manifest() | {sha256(data)}
        path = next(path for path in self._paths_for(name) if not path.exists() or self._is_among(path, own))
        self._record(sha256(data))  # first, so that a crash cannot leave a file of ours that we would not recognise
        write_file(path, data)
        if path != self.path / name:
            self.kept.append((self.path / name, path))
        return path

    def read_own(self, name: str) -> bytes | None:
        """The content that we last wrote under this name, if it is still there unchanged."""
        path = self.find_own(name)
        return path.read_bytes() if path else None

    def find_own(self, name: str) -> Path | None:
        own = self._manifest()
        taken = itertools.takewhile(Path.exists, self._paths_for(name))
        return next((path for path in taken if self._is_among(path, own)), None)

    def remove(self, name: str) -> None:
        """Delete our file of this name. A file of the user's stays."""
        if path := self.find_own(name):
            path.unlink()

    def log_path(self) -> Path:
        """Where Ray's output goes. A log grows, so the manifest knows it by its name."""
        own = self._manifest()
        path = next(path for path in self._paths_for(LOG) if not path.exists() or path.name in own)
        self._record(path.name)
        return path

    def _paths_for(self, name: str | Path) -> Iterator[Path]:
        path = self.path / name
        yield path
        yield path.with_suffix(f".attnsweep{path.suffix}")
        for number in itertools.count(2):
            yield path.with_suffix(f".attnsweep-{number}{path.suffix}")

    @staticmethod
    def _is_among(path: Path, hashes: set[str]) -> bool:
        return path.is_file() and not path.is_symlink() and sha256(path.read_bytes()) in hashes

    def _manifest(self) -> set[str]:
        with suppress(FileNotFoundError):
            return set((self.path / MANIFEST).read_text("ascii", "replace").split())
        return set()

    def _record(self, *entries: str) -> None:
        if new := set(entries) - self._manifest():
            self.path.mkdir(parents=True, exist_ok=True)
            with (self.path / MANIFEST).open("a") as manifest:
                manifest.writelines(f"{entry}\n" for entry in sorted(new))
