"""The list of files that attnsweep wrote from one output folder, by which it tells them from the user's."""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from search_spaces.hashing import sha256

MANIFEST = ".attnsweep-written"
GROWING = "growing"  # in place of the hash of a log that is still being written


class Entry(NamedTuple):
    """One writing of one file. Paths are relative to the output folder, unless the file lies outside it."""

    name: str  # the path that we wanted
    file: str  # the path that it got
    sha256: str


class Manifest:
    """A file with one entry a line. It only grows, so two commands can add to it at once."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def entries(self) -> list[Entry]:
        """The oldest first."""
        entries = []
        with suppress(FileNotFoundError):
            for line in (self.folder / MANIFEST).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a crash may have cut it short
                    entries.append(Entry(*json.loads(line)))
        return entries

    def add(self, name: str | Path, file: Path, checksum: str) -> None:
        """Note that `file` is ours for as long as its content has this SHA-256."""
        entry = Entry(self._relative(name), self._relative(file), checksum)
        earlier = [other for other in self.entries() if other.file == entry.file]
        if earlier[-1:] == [entry]:
            return
        # A folder that is read-only can still export to another place. A file without an entry counts as the user's.
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            with (self.folder / MANIFEST).open("a") as manifest:
                manifest.write(f"{json.dumps(entry)}\n")

    def own_files(self, name: str | Path) -> list[Path]:
        """The files that we wrote for this name and that nobody has changed since, the oldest first."""
        name = self._relative(name)
        checksums: dict[Path, list[str]] = {}
        for entry in self.entries():
            if entry.name == name:
                checksums.setdefault(self.folder / entry.file, []).append(entry.sha256)
        return [
            file
            for file, known in checksums.items()
            if is_plain_file(file) and (known[-1] == GROWING or sha256(file.read_bytes()) in known)
        ]

    def _relative(self, name: str | Path) -> str:
        path = self.folder / name
        return (path.relative_to(self.folder) if path.is_relative_to(self.folder) else path).as_posix()


def is_plain_file(path: Path) -> bool:
    """attnsweep makes no symbolic links, so a link is always the user's."""
    return path.is_file() and not path.is_symlink()
