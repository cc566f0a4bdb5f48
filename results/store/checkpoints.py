"""A run's checkpoints in a store, as bytes that are named by their step and checksum."""

import re
from collections.abc import Iterator, Set

from results.store.base import Store
from search_spaces.hashing import sha256

FOLDER = "checkpoints"
_NAME = re.compile(rf"{FOLDER}/(?P<key>\w+)/\w+/(?P<step>\d{{9}})-[0-9a-f]{{64}}\.safetensors")


def key_of_checkpoint(name: str) -> str | None:
    """The key of the run that an object in the store is a checkpoint of. None for any other object."""
    match = _NAME.fullmatch(name)
    return match["key"] if match else None


class Checkpoints:
    """Each attempt at a run writes under its own name and reads from all, so two sweeps can train one run at once."""

    def __init__(self, store: Store, key: str, attempt: str) -> None:
        self.store = store
        self.folder = f"{FOLDER}/{key}"
        self.attempt = attempt
        self._last_sound_step = 0  # of the last checkpoint that this attempt wrote or read

    def _steps_and_names(self) -> list[tuple[int, str]]:
        """The latest first."""
        matches = filter(None, map(_NAME.fullmatch, self.store.list(self.folder)))
        return sorted(((int(match["step"]), match[0]) for match in matches), reverse=True)

    def newest_first(self) -> Iterator[bytes]:
        """Yield the checkpoints that match their checksums."""
        for step, name in self._steps_and_names():
            data = self.store.get(name)
            if data is not None and name.endswith(f"-{sha256(data)}.safetensors"):
                self._last_sound_step = step
                yield data

    def save(self, step: int, data: bytes) -> None:
        """Write a checkpoint. The one before it is kept to fall back on, and older ones are deleted."""
        self.store.put(f"{self.folder}/{self.attempt}/{step:09d}-{sha256(data)}.safetensors", data)
        for older_step, name in self._steps_and_names():
            if older_step < self._last_sound_step:
                self.store.delete(name)
        self._last_sound_step = step

    def delete_all(self) -> None:
        self.store.clear(self.folder, key_of_checkpoint)

    def delete_own(self) -> None:
        """Delete this attempt's checkpoints, and leave those of any other."""
        self.store.clear(f"{self.folder}/{self.attempt}", key_of_checkpoint)


def delete_checkpoints_of(store: Store, finished_keys: Set[str]) -> None:
    """Delete what a worker left behind when it died between writing a run's record and cleaning up."""
    for key in {key_of_checkpoint(name) for name in store.list(FOLDER)} & finished_keys:
        store.clear(f"{FOLDER}/{key}", key_of_checkpoint)
