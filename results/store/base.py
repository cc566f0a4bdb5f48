"""The interface of a store: named objects that appear whole or not at all."""

from abc import ABC, abstractmethod


class StoreError(Exception):
    """The store refused or could not be reached. The message is for the user."""


class StoreUnavailable(StoreError):
    """A fault that may pass, and did not while we waited."""


class Store(ABC):
    """Names are relative and separated by slashes. Every method may be called from any thread."""

    address: str

    @abstractmethod
    def get(self, name: str) -> bytes | None: ...

    @abstractmethod
    def put(self, name: str, data: bytes) -> None: ...

    @abstractmethod
    def put_new(self, name: str, data: bytes) -> bytes:
        """Write unless the name is taken. Returns what it holds afterwards."""

    @abstractmethod
    def list(self, folder: str) -> dict[str, str]:
        """Every name below `folder`, with a token that changes when its content does."""

    @abstractmethod
    def delete(self, name: str) -> None:
        """Remove one object, if it is there."""

    def clear(self, folder: str) -> None:
        """Remove everything below `folder`."""
        for name in self.list(folder):
            self.delete(name)
