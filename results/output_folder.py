"""A sweep's output folder. attnsweep changes only files that it wrote, and that nobody has edited since."""

import itertools
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from results.files import write_file
from results.manifest import GROWING, Manifest, is_plain_file
from results.store.ledger import Ledger
from search_spaces.errors import InputError
from search_spaces.hashing import sha256

POINTER = "sweep.json"
LOG = "ray.log"
CLASSES = "classes.json"
EARLIER = "earlier"  # the subfolder for the files of sweeps that used this folder before
# The files that belong to one sweep. Exported models have their weights' hash in their names, so they can stay.
_OF_ONE_SWEEP = re.compile(r"[\w.]+\.(json|csv|html|tex|db|log)|tables\.md|figures/.+")
# In summary.json. It is all that differs between what `run` and `report` write.
_RUN_COUNTS = re.compile(rb'"(trained|reused|spare)": \d+')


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
        self._manifest = Manifest(self.path)

    # Which sweep the folder belongs to

    def pointer(self) -> Pointer | None:
        """None if no sweep has used this folder."""
        with suppress(OSError, ValueError, LookupError, TypeError):
            content = json.loads((self.path / POINTER).read_bytes())
            if re.fullmatch("[0-9a-f]{32}", content["sweep"]):
                return Pointer(str(content["store"]), content["sweep"])
        return None

    def may_point_at(self, pointer: Pointer) -> bool:
        """Whether this can become a sweep's folder without any loss of what the user put into sweep.json."""
        file = self.path / POINTER
        if not os.path.lexists(file) or self.pointer() == pointer:
            return True
        if self.pointer() is None or not is_plain_file(file):
            return False
        return set(json.loads(file.read_bytes())) == set(Pointer._fields)

    def point_at(self, pointer: Pointer, archive_earlier: bool = False) -> Path | None:
        """Make this the folder of a sweep.

        With `archive_earlier`, the files of the sweep that it held move into a subfolder, which is returned.
        That subfolder is an output folder of its own.
        """
        if not self.may_point_at(pointer):
            raise InputError(
                f"{self.path / POINTER} is yours or has been edited, and attnsweep needs that name. "
                "Rename the file, or choose another output folder."
            )
        earlier = self.pointer()
        archive = self._archive(earlier) if earlier and archive_earlier else None
        if earlier != pointer:
            write_file(self.path / POINTER, json.dumps(pointer._asdict(), indent=2).encode())
        return archive

    def _archive(self, pointer: Pointer) -> Path:
        places = map(OutputFolder, _paths_beside(self.subfolder(EARLIER) / pointer.sweep[:8]))
        archive = next(place for place in places if not os.path.lexists(place.path) or place.pointer() == pointer)
        archive.point_at(pointer)
        names = {entry.name for entry in self._manifest.entries() if _OF_ONE_SWEEP.fullmatch(entry.name)}
        for name in sorted(names):
            if own := self._manifest.own_files(name):
                archive.write(name, own[-1].read_bytes())
                self.remove(name)
        # Export needs this file, and the store has no copy by which to recognise one from version 0.1.
        if CLASSES not in names and (self.path / CLASSES).is_file():
            archive.write(CLASSES, (self.path / CLASSES).read_bytes())
        return archive.path

    def recognise_files(self, ledger: Ledger) -> None:
        """Make a manifest for a folder that has none, as those of version 0.1.

        A file counts as ours only if the copy in `ledger`'s store is the same.
        """
        pointer = self.pointer()
        if pointer is None or self._manifest.entries():
            return
        for name, stored in ledger.report_files(pointer.sweep).items():
            file = self.path / name
            if name != POINTER and is_plain_file(file):
                data = file.read_bytes()
                if _RUN_COUNTS.sub(b"", data) == _RUN_COUNTS.sub(b"", stored):
                    self._manifest.add(name, file, sha256(data))

    # Its files

    def write(self, name: str | Path, data: bytes) -> Path:
        """Write a file, and return the path that it got."""
        own = self._manifest.own_files(name)

        def is_free(path: Path) -> bool:
            return path in own or not os.path.lexists(path) or (is_plain_file(path) and path.read_bytes() == data)

        wanted = Path(name)
        parent = wanted.parent if wanted.is_absolute() else self.subfolder(wanted.parent)
        path = next(filter(is_free, _paths_beside(parent / wanted.name)))
        self._manifest.add(name, path, sha256(data))  # first, so that a crash cannot leave a file that we do not know
        write_file(path, data)
        for outdated in set(own) - {path}:
            outdated.unlink(missing_ok=True)
        if path.name != wanted.name:
            self.kept.append((path.with_name(wanted.name), path))
        return path

    def remove(self, name: str) -> None:
        """Delete our file of this name. A file of the user's stays."""
        for path in self._manifest.own_files(name):
            path.unlink(missing_ok=True)

    def subfolder(self, name: str | Path) -> Path:
        """The place for a subfolder. If a file of the user's has its name, that is beside the file."""
        return next(path for path in _paths_beside(self.path / name) if path.is_dir() or not os.path.lexists(path))

    def log_path(self) -> Path:
        """Where Ray's output goes. The file counts as ours, whatever it holds, until `close_log` is called."""
        own = self._manifest.own_files(LOG)
        path = next(path for path in _paths_beside(self.path / LOG) if path in own or not os.path.lexists(path))
        self._manifest.add(LOG, path, GROWING)
        return path

    def close_log(self) -> None:
        """Note what the log holds in the end, so that a later command can tell whether the user has changed it."""
        last_entries = {entry.file: entry for entry in self._manifest.entries() if entry.name == LOG}
        for entry in last_entries.values():
            if entry.sha256 == GROWING:
                file = self.path / entry.file
                self._manifest.add(LOG, file, sha256(file.read_bytes() if file.is_file() else b""))


def _paths_beside(path: Path) -> Iterator[Path]:
    """Yield a path, and then the paths to use if it is taken."""
    yield path
    yield path.with_suffix(f".attnsweep{path.suffix}")
    for number in itertools.count(2):
        yield path.with_suffix(f".attnsweep-{number}{path.suffix}")
