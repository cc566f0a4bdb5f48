"""A user's own attention class, held as source so that editing its file cannot change a sweep under way."""

import importlib
import inspect
import sys
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from results.files import write_file
from search_spaces.errors import InputError
from search_spaces.hashing import digest
from search_spaces.variants import UserClass
from trainables.cache import cache_folder, cached

PASSED_AXES = ("reduction", "k", "activation")  # a class gets these if its constructor names them
_loaded: dict[tuple[str, str], type] = {}


class ClassSource(BaseModel, frozen=True):
    """Where a class comes from. `capture.py` makes one."""

    module: str
    name: str
    files: dict[str, str]  # the text of its file and of those beside it that it imports, by relative path
    release: str = ""  # for a class from an installed distribution, which is imported from where it is
    edits: dict[str, str] = {}  # a hash of each installed package of the user's own that it imports

    @property
    def digest(self) -> str:
        """A hash of all the user's code that the class may run. It is part of each run's key."""
        parts = [self.name, self.release, list(self.files.values())]
        return digest(*parts, self.edits) if self.edits else digest(*parts)

    def describe(self) -> UserClass:
        def inspect_constructor() -> UserClass:
            parameters = inspect.signature(self.load()).parameters
            return UserClass(digest=self.digest, axes=tuple(axis for axis in PASSED_AXES if axis in parameters))

        return cached("classes", self.digest, TypeAdapter(UserClass), inspect_constructor)

    def load(self) -> type:
        """Import the class. That runs the user's code."""
        key = (self.module, self.digest)
        if key not in _loaded:
            try:
                found = getattr(self._import(), self.name)
            except Exception as error:
                raise InputError(f"Cannot load {self.module}:{self.name}: {type(error).__name__}: {error}") from error
            if not isinstance(found, type):
                raise InputError(f"{self.module}:{self.name} is not a class.")
            _loaded[key] = found
        return _loaded[key]

    def _import(self) -> object:
        if self.release:
            return importlib.import_module(self.module)
        folder = cache_folder("sources") / digest(self.files)
        for name, text in self.files.items():
            write_file(folder / name, text.encode())
        # The user's names may be ours too, or those of another version of the same files.
        top_names = {Path(name).parts[0].removesuffix(".py") for name in self.files}
        hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in top_names}
        sys.path.insert(0, str(folder))
        importlib.invalidate_caches()
        try:
            return importlib.import_module(self.module)
        finally:
            sys.path.remove(str(folder))
            sys.path.append(str(folder))  # for imports that the user's code makes inside its functions
            sys.modules.update(hidden)
