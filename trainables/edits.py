"""Noticing that the user has edited an installed package, so that runs of other code are never reused.

Nothing here imports the package that it looks at.
"""

import base64
import hashlib
import importlib.metadata
import importlib.util
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from search_spaces.hashing import digest, sha256

ULTRALYTICS_VERSION = importlib.metadata.version("ultralytics")
# The hash of the published release's files. It changes with the version that pyproject.toml pins.
_PUBLISHED_ULTRALYTICS = "b81cd90cb78721d10f1d2dbd3facc952"


def package_location(name: str) -> Path | None:
    """The folder of a top-level package, or the file of a module, as `import` would find it."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    places = spec.submodule_search_locations or [spec.origin or ""]
    return next((Path(place) for place in places if place and Path(place).exists()), None)


def ultralytics_folder() -> Path:
    folder = package_location("ultralytics")
    assert folder, "Ultralytics is a dependency"
    return folder


def digest_files(folder: Path, files: Iterable[Path]) -> str:
    """Hash text files by their names within `folder` and their content. Line endings do not count."""
    hashes = {}
    for file in files:
        name = file.relative_to(folder).as_posix()
        if "/." not in f"/{name}":  # such as an editor's .ipynb_checkpoints
            hashes[name] = sha256(file.read_bytes().replace(b"\r\n", b"\n"))
    return digest(hashes)


def ultralytics_edits_in(folder: Path) -> str:
    """Return a hash of the code and default settings of the Ultralytics in `folder`, or "" if it is as published.

    Model YAML files are not included, because a run's key holds the architecture itself.
    """
    found = digest_files(folder, [*folder.rglob("*.py"), *folder.glob("cfg/default.yaml")])
    return "" if found == _PUBLISHED_ULTRALYTICS else found


@cache
def ultralytics_edits() -> str:
    """The same for the Ultralytics that this process imports, as it was at the first call."""
    return ultralytics_edits_in(ultralytics_folder())


@cache
def _distributions_by_package() -> dict[str, list[str]]:
    return dict(importlib.metadata.packages_distributions())


def release_of(package: str) -> str:
    """The names and versions of the distributions that installed a top-level package. Empty if none did."""
    owners = _distributions_by_package().get(package, [])
    return " ".join(f"{owner} {importlib.metadata.version(owner)}" for owner in owners)


@cache
def is_as_published(package: str) -> bool:
    """Whether a top-level package came from a package index, and its Python files are unchanged since.

    A package that was installed from a folder or from Git is the user's own: it can change and keep its version.
    """
    location = package_location(package)
    distributions = [importlib.metadata.distribution(owner) for owner in _distributions_by_package().get(package, [])]
    if not location or not distributions or any(owner.read_text("direct_url.json") for owner in distributions):
        return False
    recorded = {file.as_posix(): file.hash for owner in distributions for file in owner.files or ()}
    for file in location.rglob("*.py") if location.is_dir() else [location]:
        expected = recorded.get(file.relative_to(location.parent).as_posix())
        if expected is None:
            return False
        actual = base64.urlsafe_b64encode(hashlib.new(expected.mode, file.read_bytes()).digest())
        if actual.decode().rstrip("=") != expected.value:
            return False
    return True
