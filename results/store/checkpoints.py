"""A run's checkpoints in a store, as checksummed bytes."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from results.store.base import Store
from search_spaces.hashing import sha256

_FOLDER = "checkpoints"


class Checkpoints:
    """Each attempt writes under its own name and reads from all, so two sweeps can train one run at once."""

    def __init__(self, store: Store, key: str, attempt: str) -> None:
        self.store, self.folder, self.attempt = store, f"{_FOLDER}/{key}", attempt
        self._last_sound = 0  # the step of the last one that we wrote or read

    def _steps(self) -> list[tuple[int, str]]:
        names = [name for name in self.store.list(self.folder) if name.endswith(".safetensors")]
        return sorted(((int(PurePosixPath(name).name.partition("-")[0]), name) for name in names), reverse=True)

    def newest_first(self) -> Iterator[bytes]:
        """Those that match their checksums."""
        for step, name in self._steps():
            data = self.store.get(name)
            if data is not None and name.endswith(f"-{sha256(data)}.safetensors"):
                self._last_sound = step
                yield data

    def save(self, step: int, data: bytes) -> None:
        """Keeps the one before, to fall back on, and deletes those that are older."""
        self.store.put(f"{self.folder}/{self.attempt}/{step:09d}-{sha256(data)}.safetensors", data)
        for older, name in self._steps():
            if older < self._last_sound:
                self.store.delete(name)
        self._last_sound = step

    def clear(self) -> None:
        self.store.clear(self.folder)

    def withdraw(self) -> None:
        """Delete this attempt's own, and leave any other's."""
        self.store.clear(f"{self.folder}/{self.attempt}")


def clear_finished(store: Store, keys: set[str]) -> None:
    """Delete what workers left of these finished runs when they died between the record and the clean-up."""
    for key in {name.split("/")[1] for name in store.list(_FOLDER)} & keys:
        store.clear(f"{_FOLDER}/{key}")
