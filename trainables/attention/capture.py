"""Finding a user's class, and all the code of theirs that it imports. None of that code is run here."""

import ast
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from search_spaces.errors import InputError
from search_spaces.hashing import digest
from trainables import edits
from trainables.attention.user_class import ClassSource

# These are always the installed ones, even if a clone lies beside the user's file. Edits to Ultralytics count anyway.
_LIBRARIES = {"ultralytics", "torch", "torchvision", "numpy"}
_OWN_PACKAGES = {"trainables", "results", "search_spaces"}  # a user's class may build on our `Gated`
_OWN_ROOT = Path(__file__).resolve().parents[2]


def capture(variant: str, folders: Sequence[Path]) -> ClassSource:
    """Find `module:Class` in the first of `folders` that has the module, or else among the installed packages."""
    module, _, name = variant.partition(":")
    package = module.partition(".")[0]
    for folder in folders:
        if package not in _LIBRARIES and _has_module(folder, module):
            files, imports = _gather(folder, [module], other_roots=folders)
            return ClassSource(module=module, name=name, files=files, edits=_installed_edits(imports))

    location = edits.package_location(package)
    if location is None or not _has_module(location.parent, module):
        raise InputError(f"Cannot find {module}.py for {variant}. Put it beside the space file, or install it.")
    if release := edits.release_of(package):
        files, _ = _gather(location.parent, [module], follow_imports=False)
        return ClassSource(module=module, name=name, files=files, release=release, edits=_installed_edits([module]))
    files, imports = _gather(location.parent, [module])
    return ClassSource(module=module, name=name, files=files, edits=_installed_edits(imports))


def current_edits(source: ClassSource) -> dict[str, str]:
    """What `source.edits` would be if the class were captured now, on this machine."""
    if source.release:
        return _installed_edits([source.module])
    own = {Path(name).parts[0].removesuffix(".py") for name in source.files}
    imports = [module for name, text in source.files.items() for module in _imports(text, Path(name))]
    return _installed_edits([module for module in imports if module.partition(".")[0] not in own])


def _installed_edits(modules: Sequence[str]) -> dict[str, str]:
    """Hash the files that these imports reach in installed packages of the user's own, by package."""
    files_by_package: dict[str, dict[str, str]] = {}
    waiting, seen = list(modules), set()
    while waiting:
        module = waiting.pop()
        package = module.partition(".")[0]
        if module in seen or package in _LIBRARIES | _OWN_PACKAGES or package in sys.stdlib_module_names:
            continue
        seen.add(module)
        location = edits.package_location(package)
        if location and not edits.is_as_published(package):
            files, imports = _gather(location.parent, [module], only_package=package)
            files_by_package.setdefault(package, {}).update(files)
            waiting += imports
    return {package: digest(files) for package, files in files_by_package.items()}


def _has_module(root: Path, module: str) -> bool:
    base = root.joinpath(*module.split("."))
    return (base / "__init__.py").is_file() or base.with_suffix(".py").is_file()


def _files_of(root: Path, module: str) -> Iterator[Path]:
    """The files under `root` that importing `module` runs, the outermost first."""
    parts = module.split(".")
    for depth in range(1, len(parts) + 1):
        base = root.joinpath(*parts[:depth])
        yield from (path for path in (base / "__init__.py", base.with_name(f"{base.name}.py")) if path.is_file())


def _gather(
    root: Path,
    modules: Sequence[str],
    follow_imports: bool = True,
    only_package: str | None = None,
    other_roots: Sequence[Path] = (),
) -> tuple[dict[str, str], list[str]]:
    """Read the files under `root` that these modules run. `other_roots` may supply modules that are not installed.

    Returns their text by relative path, and the modules that they import from anywhere else.
    """
    files: dict[str, str] = {}
    elsewhere = []
    waiting = [(root, file) for module in modules for file in reversed(list(_files_of(root, module)))]
    for own_root, path in waiting:  # which grows as imports are found
        relative = path.relative_to(own_root)
        if relative.as_posix() in files:
            continue
        try:
            text = files[relative.as_posix()] = importlib.util.decode_source(path.read_bytes())
            imports = list(_imports(text, relative)) if follow_imports else []
        except (OSError, SyntaxError, ValueError, ImportError) as error:
            raise InputError(f"Cannot read {path} as Python: {error}") from None
        for module in imports:
            package = module.partition(".")[0]
            roots = [own_root] if package not in _LIBRARIES and only_package in (None, package) else []
            if package in _OWN_PACKAGES:  # the user may have a results.py too
                roots += [place for place in other_roots if place.resolve() != _OWN_ROOT]
            elif other_roots and edits.package_location(package) is None:
                roots += other_roots
            if found_in := next((place for place in roots if any(_files_of(place, module))), None):
                waiting += [(found_in, file) for file in _files_of(found_in, module)]
            else:
                elsewhere.append(module)
    return files, elsewhere


def _imports(text: str, relative_path: Path) -> Iterator[str]:
    """Every module that a file may import. `from a import b` gives `a.b`, whether or not `b` is a module."""
    package = ".".join(relative_path.parent.parts)
    for node in ast.walk(ast.parse(text, str(relative_path))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)
