"""The data sets that Ultralytics bundles a YAML for. Theirs are the only `download:` scripts that are ever run."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import platformdirs

from search_spaces.errors import InputError
from search_spaces.text import read_yaml
from trainables.data.layout.find import Layout, find_layout
from trainables.edits import ultralytics_folder


def _catalogue() -> dict[str, Path]:
    return {path.stem: path for path in ultralytics_folder().glob("cfg/datasets/*.yaml")}


def _home() -> Path:
    """Where the user's own Ultralytics keeps data sets, so that nothing is fetched twice."""
    with suppress(OSError, ValueError, KeyError):
        settings = Path(platformdirs.user_config_dir("Ultralytics"), "settings.json")
        return Path(json.loads(settings.read_bytes())["datasets_dir"])
    return Path("datasets").absolute()


def find(name: str, announce: Callable[[str], None]) -> Layout | None:
    """Find the files of the bundled data set of this name, and fetch them if need be. None if there is no such set."""
    file, home = _catalogue().get(name.removesuffix(".yaml")), _home()
    if file is None:
        return None
    config = read_yaml(file)
    val = config["val"][0] if isinstance(config["val"], list) else config["val"]
    config["path"] = config.get("path") or "."
    if not (home / config["path"] / val).exists():
        announce(f"Fetching {file.name} into {home}, with Ultralytics' own download step.")
        from trainables.ultralytics_internals import download_dataset  # it imports torch

        try:
            download_dataset(file, home)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"Cannot fetch {file.name} ({cause}). Put it in {home / config['path']}.") from None
    return find_layout(file, home)
