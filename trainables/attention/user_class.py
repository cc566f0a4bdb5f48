"""A user's own attention class, captured as source so that editing its file cannot change a sweep under way."""

import ast
import importlib
import importlib.machinery
import importlib.metadata
import importlib.util
import inspect
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from results.files import replacing
from search_spaces.errors import InputError
from search_spaces.hashing import digest
from search_spaces.variants import UserClass
from trainables.environment import cache_folder, cached

PASSED_AXES = ("reduction", "k", "activation")
_loaded: dict[tuple[str, str], type] = {}


class ClassSource(BaseModel, frozen=True):
    module: str
    name: str
    files: dict[str, str]  # its file and those beside it that it imports, by relative path
    release: str = ""  # for a class from an installed distribution, which is imported as it is

    @property
    def digest(self) -> str:
        return digest(self.name, self.release, list(self.files.values()))

    def describe(self) -> UserClass:
        def make() -> UserClass:
            parameters = inspect.signature(self.load()).parameters
            return UserClass(digest=self.digest, axes=tuple(axis for axis in PASSED_AXES if axis in parameters))

        return cached("classes", self.digest, TypeAdapter(UserClass), make)

    def load(self) -> type:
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
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with replacing(folder / name) as scratch:
                scratch.write_text(text, encoding="utf-8")
        # The user's names may be ours too, or those of another version of the same files.
        roots = {Path(name).parts[0].removesuffix(".py") for name in self.files}
        hidden = {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in roots}
        sys.path.insert(0, str(folder))
        importlib.invalidate_caches()
        try:
            return importlib.import_module(self.module)
        finally:
            sys.path.append(sys.path.pop(sys.path.index(str(folder))))  # for imports made inside functions
            sys.modules.update(hidden)


def capture(variant: str, folders: Sequence[Path]) -> ClassSource:
    """The source of `module:Class`, from the first of `folders` that has the module, or else from what is installed."""
    module, _, name = variant.partition(":")
    top = module.partition(".")[0]
    installed = importlib.machinery.PathFinder.find_spec(top)
    places = (installed.submodule_search_locations or [installed.origin or ""]) if installed else []
    for root in (*folders, *(Path(place).parent for place in places)):
        base = root.joinpath(*module.split("."))
        if (base / "__init__.py").is_file() or base.with_suffix(".py").is_file():
            owners = [] if root in folders else importlib.metadata.packages_distributions().get(top, [])
            release = " ".join(f"{owner} {importlib.metadata.version(owner)}" for owner in owners)
            return ClassSource(module=module, name=name, files=_gather(root, module, not release), release=release)
    raise InputError(f"Cannot find {module}.py for {variant}. Put it beside the space file, or install it.")


def _files_of(root: Path, module: str) -> Iterator[Path]:
    """The files under `root` that importing `module` runs, outermost first."""
    parts = module.split(".")
    for depth in range(1, len(parts) + 1):
        base = root.joinpath(*parts[:depth])
        yield from (path for path in (base / "__init__.py", base.with_name(f"{base.name}.py")) if path.is_file())


def _gather(root: Path, module: str, follow_imports: bool) -> dict[str, str]:
    files: dict[str, str] = {}
    queue, seen = list(_files_of(root, module))[::-1], {module}
    for path in queue:
        relative = path.relative_to(root)
        if relative.as_posix() in files:
            continue
        try:
            files[relative.as_posix()] = text = importlib.util.decode_source(path.read_bytes())
            imported = _imports(ast.parse(text, str(path)), ".".join(relative.parent.parts)) if follow_imports else ()
            for name in imported:
                queue.extend(() if name in seen else _files_of(root, name))
                seen.add(name)
        except (OSError, SyntaxError, ValueError, ImportError) as error:
            raise InputError(f"Cannot read {path} as Python: {error}") from None
    return files


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)
