"""The interface of a store: named objects that appear whole or not at all."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple


class Listed(NamedTuple):
    """What a listing says of one object."""

    token: str  # changes when the content does
    size: int  # in bytes


class StoreError(Exception):
    """The store refused or could not be reached. The message is for the user."""


class StoreUnavailable(StoreError):
    """A fault that may pass, and did not while we waited."""


class LostFile(StoreError):
    """A run's weights or matches are missing or damaged."""


class Store(ABC):
    """Names are relative and separated by slashes. Every method may be called from any thread."""

    address: str
    advice: str | None = None  # something that the user should set up, once a request has shown it

    @abstractmethod
    def get(self, name: str) -> bytes | None:
        """Return an object's content, or None if there is no such object."""

    @abstractmethod
    def put(self, name: str, data: bytes) -> None:
        """Write an object, in place of any that has this name."""

    @abstractmethod
    def put_new(self, name: str, data: bytes) -> bytes:
        """Write unless the name is taken. Returns what it holds afterwards."""

    @abstractmethod
    def list(self, folder: str) -> dict[str, Listed]:
        """Return every object below `folder`, by name."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """Remove one object, if it is there."""

    def clear(self, folder: str, is_ours: Callable[[str], object] = bool) -> None:
        """Remove the objects below `folder`: all of them, or those whose names `is_ours` accepts."""
        for name in filter(is_ours, self.list(folder)):
            self.delete(name)

    def check_conditional_writes(self, name: str, content: bytes) -> None:
        """Raise StoreError if `put_new` overwrites `name`, which holds `content`. A folder never does."""
        return
